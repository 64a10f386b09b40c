package gateway

import (
	"bytes"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	moduleChunk = 8 << 10
	// A chunk is written only while less than this is unacknowledged. Frames queue behind chunks, so a player who
	// can play meanwhile gets the small window.
	playingWindow, idleWindow = 12 << 10, 128 << 10
	// moduleWithin is how long a node may take to get a module that another node is running.
	moduleWithin = 30 * time.Second
)

// ModuleDriver is a Driver that has the modules that players may fetch.
type ModuleDriver interface {
	// ClientModule returns one, compressed. Nobody changes the bytes.
	ClientModule(hash []byte) ([]byte, bool)
	// OfferedModule returns the hash of this node's module for a zone of a game that is compiled in, or nil.
	OfferedModule(*pb.Spec) (hash []byte)
}

// offerModule names the node's own module in a Welcome of a game that is compiled in. The journal names none, since
// two builds of one version may have other bytes, and another gateway may have no module at all.
func (p *PlayerConn) offerModule(w *pb.Welcome) {
	if modules, ok := p.out.(ModuleDriver); ok && len(w.Spec.GameHash) == 0 {
		if hash := modules.OfferedModule(w.Spec); hash != nil {
			w.Spec = proto.CloneOf(w.Spec)
			w.Spec.ClientHash = hash
		}
	}
}

// A download is the module that the player has last asked for.
type download struct {
	hash    []byte
	askedAt time.Duration
	found   bool
	rest    []byte

	reloaded []byte // the last module for which the player has had a Welcome at once
}

// firstReload lets a player start each of its match's modules without the wait between Welcomes.
func (p *PlayerConn) firstReload(d *pb.Desync) bool {
	hash := p.client.spec.GetClientHash()
	if !d.Reload || bytes.Equal(hash, p.download.reloaded) {
		return false
	}
	p.download.reloaded = hash
	return true
}

// sendModule writes as much of the module of the player's own match as the link has room for.
func (p *PlayerConn) sendModule(now time.Duration, hash []byte) {
	modules, ok := p.out.(ModuleDriver)
	if !ok || len(hash) == 0 || !bytes.Equal(hash, p.client.spec.GetClientHash()) {
		return
	}
	d := &p.download
	if !bytes.Equal(hash, d.hash) {
		*d = download{hash: bytes.Clone(hash), askedAt: now, reloaded: d.reloaded}
	}
	if !d.found {
		d.rest, d.found = modules.ClientModule(hash)
	}
	if !d.found && now-d.askedAt > moduleWithin {
		p.Refuse(now, protocol.Refuse(protocol.Unavailable, "the node does not have the game's module"))
	}
	window := idleWindow
	if p.client.spec.StateReplication && p.client.status.GetPhase() == pb.Phase_PHASE_RUNNING {
		window = playingWindow
	}
	for len(d.rest) > 0 && p.down.stream.Backlog() < window && p.hasRoom(moduleChunk) {
		chunk := &pb.ModuleChunk{Hash: d.hash, Data: d.rest[:min(len(d.rest), moduleChunk)], Last: len(d.rest) <= moduleChunk}
		p.down.notify(&pb.Notice{Body: &pb.Notice_Module{Module: chunk}})
		p.ration.bulkEnd = p.streamEnd()
		if d.rest = d.rest[len(chunk.Data):]; chunk.Last {
			d.rest = nil
		}
	}
}
