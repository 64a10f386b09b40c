package gateway

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// moveAfter is how long a zone must have been on one other node before its player is asked to go there.
	moveAfter = time.Second
	// crossedFor takes its place in a match of many zones. A move costs about what five seconds on another node do, so a
	// player who walks to and fro over a border stays where it is.
	crossedFor = 5 * time.Second
	// Each move in a row that did not arrive makes the wait missFactor times as long, up to maxMisses times.
	missFactor, maxMisses = 8, 3
	// moveWithin is how long a player tries, before its tokens lead back to this node.
	moveWithin = 3 * time.Second
	// maxMoveSnapshot is the largest snapshot that is worth sending again. A larger one would hold the frames up.
	maxMoveSnapshot = 16 << 10
	// warmUpFor bounds the wait of a Welcome for the entities. Those of a neighbouring zone begin with its next key frame.
	warmUpFor = 1500 * time.Millisecond
	// maxWarmUpDelay is how much longer it waits for a frame to follow.
	maxWarmUpDelay = 100 * time.Millisecond
)

// MoveDriver is a Driver that can send its player to another node.
type MoveDriver interface {
	// IsLocal reports whether an address is this node's.
	IsLocal(node string) bool
	// BeginMove reports whether the player may go to a node now, and if so counts on it.
	BeginMove(node string) bool
	// FinishMoveAt has FinishMove called at a time.
	FinishMoveAt(time.Duration)
}

// A move takes a player to its zone's node, which spares the cluster two messages in every tick. The player opens a
// second connection, and plays on the first until that has its Welcome.
type move struct {
	node     string // of the zone
	since    time.Duration
	snapshot int // bytes, of the last Welcome's

	asked     bool          // a client cannot be told to stay after all
	returnAt  time.Duration // 0 if the player must leave in any case, as in a drain
	returning bool

	warmUntil time.Duration // of a connection that a player is moving to
}

// Returning reports whether the player was asked to move, and is still here, so that its tokens should lead back.
func (p *PlayerConn) Returning() bool { return p.move.returning }

// welcomeMoved takes each Welcome, before it is written.
func (p *PlayerConn) welcomeMoved(now time.Duration, w *pb.Welcome) {
	m, first := &p.move, p.client.welcomes == 0
	if w.Node != m.node {
		m.node, m.since = w.Node, now
	}
	m.snapshot = len(w.Snapshot)
	if mover, ok := p.out.(MoveDriver); ok && first && mover.IsLocal(w.Node) {
		p.pass.Misses = 0
	}
	// A connection begins with no entities, and may need several updates for them all. The client takes those in
	// without showing them, while its last connection still serves it.
	p.down.withheld = first && p.pass.Moving && w.Spec.StateReplication && p.pass.Delay == 0 && w.Status.GetPhase() == pb.Phase_PHASE_RUNNING &&
		!w.Spec.Turns && w.Visit == p.hello.Visit
	m.warmUntil = now + warmUpFor
}

// warmUp looks whether the client has all its entities: an update has had room to spare, and no zone nearby is missing
// from it. The Welcome then goes between two frames, so that each frame's events reach the player on one connection.
func (p *PlayerConn) warmUp(now time.Duration, entities []byte) {
	missing := func(n neighbour) bool { return n.zone != p.zone.name && n.frame == nil }
	whole := float64(len(entities)) <= p.entities.credit && !slices.ContainsFunc(p.interest.neighbours, missing)
	mover, ok := p.out.(MoveDriver)
	switch late := now - p.move.warmUntil; {
	case !ok || p.refused || p.zone.attaching || late > maxWarmUpDelay:
		p.down.withheld = false
	case entities != nil && (whole || late >= 0):
		mover.FinishMoveAt(now + min(protocol.Micros(p.client.spec.Tick), maxWarmUpDelay)/2)
	}
}

// FinishMove sends the Welcome that has waited for the entities.
func (p *PlayerConn) FinishMove(now time.Duration) {
	p.down.withheld = false
	p.transmit(now)
}

// considerMove is called with each ping.
func (p *PlayerConn) considerMove(now time.Duration) {
	m := &p.move
	if m.asked {
		if m.returnAt != 0 && now >= m.returnAt {
			m.returnAt, m.returning = 0, true
			p.Resupply(now, false)
		}
		return
	}
	mover, ok := p.out.(MoveDriver)
	if !ok || mover.IsLocal(m.node) || !p.mayMove(now) || !mover.BeginMove(m.node) {
		return
	}
	p.pass.Misses = min(p.pass.Misses+1, maxMisses) // until the next connection finds itself there
	p.Resupply(now, true)
	m.returnAt = now + moveWithin
}

// mayMove leaves spectators alone, who cost a node no messages of their own. It waits for calm: a player who is
// taking in something large would have to begin that again, and a zone that is silent may be moving itself.
func (p *PlayerConn) mayMove(now time.Duration) bool {
	wait := moveAfter
	if p.manyZones() {
		wait = crossedFor
	}
	for range min(p.pass.Misses, maxMisses) {
		wait *= missFactor
	}
	switch {
	case p.client.welcomes == 0 || p.pass.Seat == game.Nobody || now-p.move.since < wait || p.move.snapshot > maxMoveSnapshot:
		return false
	case p.stopped() || p.rematch.waiting || p.client.leftAt != 0 || p.zone.attaching || p.zone.switching || now-p.zone.frameAt > zoneSilence/3:
		return false
	}
	return !p.down.withheld && p.down.stream.Backlog() < protocol.MaxPayload && len(p.download.rest) == 0
}
