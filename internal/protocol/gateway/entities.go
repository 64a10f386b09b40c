package gateway

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/replicate"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// MaxEntityBytes is the most that one frame's entities take, whatever the budget. It leaves the
	// stream some room in the same packet.
	MaxEntityBytes = 1000
	// minEntityBytes is the least that is worth an update. A small budget saves up for it.
	minEntityBytes = 64
	// thinEntityBytes is the most of an update while the node sheds. Nothing starves under it.
	thinEntityBytes = 400
)

// replication is the player's copy of the entities, under state replication.
type replication struct {
	sender     *replicate.Sender // for the life of the connection, as is the client's Receiver
	world      *DecodedFrame     // the newest, until it is sent
	credit     float64           // bytes
	creditedAt time.Duration
	entities   []byte
	thin       bool
	secret     bool // the player's avatar is, in the newest update of a match with a mesh
}

// Shed lightens a node that is short of CPU, or ends that. A spectator is turned away. A player gets
// entities with every second tick, and only the most urgent; dead reckoning carries the rest.
func (p *PlayerConn) Shed(now time.Duration, on bool) {
	if p.thin = on; on && p.pass.Seat == game.Nobody {
		p.Refuse(now, protocol.Refuse(protocol.Full, "the node needs its CPU for the players"))
	}
}

// EntityStats returns what state replication has sent on this connection.
func (p *PlayerConn) EntityStats() replicate.Stats {
	if p.sender == nil {
		return replicate.Stats{}
	}
	return p.sender.Stats()
}

func (p *PlayerConn) beginEntities(now time.Duration, w *pb.Welcome, moved bool) {
	p.beginSight(now, w, moved)
	if p.world = nil; p.sender != nil && moved {
		p.sender.Retime(protocol.Micros(w.Spec.Tick))
	} else if p.sender == nil && w.Spec.GetStateReplication() {
		p.sender = replicate.NewSender(protocol.ReckoningOf(w.Reckoning), protocol.Micros(w.Spec.Tick))
		p.credit, p.creditedAt = MaxEntityBytes, now
	}
}

// eyes returns the seat whose secrets the player may see. Before its Join and after its Leave they
// are another occupant's.
func (p *PlayerConn) eyes() game.Seat {
	if p.seated && p.leftAt == 0 {
		return p.seat
	}
	return game.Nobody
}

// mayHear reports whether a cosmetic event gives nothing away about an avatar that is hidden.
func (p *PlayerConn) mayHear(f *DecodedFrame, e *pb.Event) bool {
	if f.Guessing && p.pass.Seat != game.Nobody { // it gets the frame's PlayerEvents
		return false
	}
	if e.Seat == uint32(game.Nobody) {
		return true
	}
	for _, i := range f.secretAvatars {
		if avatar := &f.World[i]; uint32(avatar.Owner) == e.Seat && !avatar.VisibleTo(p.eyes()) {
			return false
		}
	}
	return f.HasWorld
}

// nextEntities lends the update for the newest frame, if there is one and the budget allows it.
func (p *PlayerConn) nextEntities(now time.Duration) []byte {
	f := p.world
	if f == nil || p.thin && f.Seq%2 == 1 {
		return nil
	}
	earned := float64(p.spec.Budget) * (now - p.creditedAt).Seconds()
	if p.spec.Budget == 0 {
		earned = MaxEntityBytes
	}
	p.world, p.credit, p.creditedAt = nil, min(p.credit+earned, MaxEntityBytes), now
	if p.thin {
		p.credit = min(p.credit, thinEntityBytes)
	}
	if p.credit < minEntityBytes {
		return nil
	}
	table, ok := p.see(now, f)
	if !ok {
		return nil
	}
	p.secret = p.spec.Mesh && slices.ContainsFunc(f.secretAvatars, func(i int) bool { return f.World[i].AvatarOf(p.eyes()) })
	p.entities = p.sender.Append(p.entities[:0], game.Tick(f.Shown), table, p.eyes(), int(p.credit))
	p.credit -= float64(len(p.entities))
	return p.entities
}
