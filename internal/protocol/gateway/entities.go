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
	MaxEntityBytes = replicate.MaxUpdate
	// minEntityBytes is the least that is worth an update. A small budget saves up for it.
	minEntityBytes = 64
	// shedEntityBytes is the most of an update while the node sheds, unless an entity needs more.
	shedEntityBytes = 400
)

// replication is the player's copy of the entities, under state replication.
type replication struct {
	client     *clientState
	interest   *areaOfInterest
	sender     *replicate.Sender // for the life of the connection, as is the client's Receiver
	newest     *DecodedFrame     // until it is sent
	credit     float64           // bytes
	creditedAt time.Duration
	shedding   bool
	secret     bool // in a match with a mesh: the newest update hides the player's avatar from some

	// The newest update's tick, and how many of its ticks have guessed the player's input.
	tick    game.Tick
	guessed uint32
}

// Shed lightens a node that is short of CPU, or ends that. A spectator is turned away. A player gets
// entities with every second tick, and only the most urgent; dead reckoning carries the rest.
func (p *PlayerConn) Shed(now time.Duration, on bool) {
	p.entities.shedding = on
	if on && p.pass.Seat == game.Nobody {
		p.Refuse(now, protocol.RefuseFull(protocol.LimitCPU, "the node needs its CPU for the players"))
	}
}

// EntityStats returns what state replication has sent on this connection.
func (p *PlayerConn) EntityStats() replicate.Stats {
	if p.entities.sender == nil {
		return replicate.Stats{}
	}
	return p.entities.sender.Stats()
}

func (r *replication) welcome(now time.Duration, w *pb.Welcome, moved bool) {
	r.newest = nil
	if reckoning := protocol.ReckoningOf(w.Reckoning); r.sender != nil && (moved || reckoning != r.sender.Reckoning()) {
		r.sender.Retime(reckoning, protocol.Micros(w.Spec.Tick))
	} else if r.sender == nil && w.Spec.GetStateReplication() {
		r.sender = replicate.NewSender(reckoning, protocol.Micros(w.Spec.Tick))
		r.sender.Use(r.interest.work.senders)
		r.credit, r.creditedAt = MaxEntityBytes, now
		if !r.client.extras {
			r.sender.OmitExtras()
		}
	}
}

// next lends the update for the newest frame, if there is one and the budget allows it.
func (r *replication) next(now time.Duration) []byte {
	f := r.newest
	if f == nil || r.shedding && f.Seq%2 == 1 {
		return nil
	}
	earned := float64(r.client.spec.Budget) * (now - r.creditedAt).Seconds()
	if r.client.spec.Budget == 0 {
		earned = MaxEntityBytes
	}
	r.newest, r.credit, r.creditedAt = nil, min(r.credit+earned, MaxEntityBytes), now
	if r.shedding {
		r.credit = min(r.credit, float64(max(shedEntityBytes, r.sender.Need())))
	}
	if r.credit < float64(max(minEntityBytes, r.sender.Need())) {
		return nil
	}
	table, ok := r.interest.visible(now, f, r.sender, r.shedding)
	if !ok {
		return nil
	}
	r.secret = r.client.spec.Mesh && slices.ContainsFunc(f.secretAvatars, func(i int) bool { return f.World[i].AvatarOf(r.client.viewer()) })
	r.tick, r.guessed = game.Tick(f.Shown), 0
	if c := f.correctionFor(r.client.seat); c != nil {
		r.guessed = c.Guessed
	}
	r.sender.SetGlobals(f.globalsFor(r.client.seat))
	w := r.interest.work
	w.entities = r.sender.Append(w.entities[:0], game.Tick(f.Shown), table, r.client.viewer(), int(r.credit), r.interest.extrasOf(f, table)...)
	r.credit -= float64(len(w.entities))
	return w.entities
}
