package gateway

import (
	"bytes"
	"time"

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
	for len(d.rest) > 0 && p.down.stream.Backlog() < window {
		chunk := &pb.ModuleChunk{Hash: d.hash, Data: d.rest[:min(len(d.rest), moduleChunk)], Last: len(d.rest) <= moduleChunk}
		p.down.notify(&pb.Notice{Body: &pb.Notice_Module{Module: chunk}})
		if d.rest = d.rest[len(chunk.Data):]; chunk.Last {
			d.rest = nil
		}
	}
}
