package client

import (
	"bytes"
	"fmt"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// maxCosmetic is the backlog of calls past which cosmetic events are skipped.
	maxCosmetic = 1 << 10
	// maxNotices is the backlog past which the client ends, as nothing else may be skipped.
	maxNotices = 1 << 14
)

// Event is a key event or a cosmetic event, emitted by the game or by tickmesh.
type Event struct {
	// Key says that the event is final. Any other is cosmetic: a rollback may undo its cause.
	Key bool
	// Seq counts the key events of the Zone from 1. A player who joins late starts further on, and
	// those that are not for it leave gaps.
	Seq    uint64
	Tick   game.Tick
	Kind   string
	Seat   game.Seat // or game.Nobody, also for a zone that the player was not in
	Player string    // of a key event that has a Seat
	Data   []byte
	// Reason and Detail are those of tickmesh's own kinds, "ended" and "cheat".
	Reason, Detail string
	// Zone is where a key event has happened, in a match of many zones.
	Zone string
	// Private says that the game has addressed the event, and Team to which team, if any.
	Private bool
	Team    string
}

// Fate says whether an action was executed.
type Fate string

// The fates.
const (
	Final   Fate = "final"   // it was executed, and that survives the loss of the node
	Dropped Fate = "dropped" // the game never saw it
	Unknown Fate = "unknown" // the client ended before it could learn which
)

// Outcome is the final result of an action.
type Outcome struct {
	Action ActionID
	Fate   Fate
	Tick   game.Tick // in which a Final action was executed
	Reason string    // for which it was Dropped: "late", "stale" or "ended"
}

// notices runs the callbacks outside the connection's lock, so that a slow callback delays no packet.
// It has a goroutine only while calls are queued.
type notices struct {
	Options
	done chan struct{}

	mu             sync.Mutex
	queue          []func()
	running, ended bool
}

func newNotices(o Options) *notices { return &notices{Options: o, done: make(chan struct{})} }

func (n *notices) hooks() (h player.Hooks) {
	if n.OnEvent != nil {
		h.Event = func(e *pb.Event) {
			event := Event{Key: e.Seq != 0, Seq: e.Seq, Tick: game.Tick(e.Tick), Kind: e.Kind, Seat: game.Seat(e.Seat),
				Player: e.Player, Data: bytes.Clone(e.Data), Reason: e.Reason, Detail: e.Detail, Zone: e.Zone, Private: e.To != nil, Team: e.To.GetTeam()}
			n.add(!event.Key, func() { n.OnEvent(event) })
		}
	}
	if n.OnOutcome != nil {
		h.Action = n.action
	}
	if n.OnRematch != nil {
		h.Rematch = func() { n.add(false, n.OnRematch) }
	}
	if n.OnDesync != nil {
		h.Desync = func(tick game.Tick) { n.add(false, func() { n.OnDesync(tick) }) }
	}
	return h
}

func (n *notices) action(_ time.Duration, p player.Progress) {
	var outcome Outcome
	switch p.Stage {
	case player.Final:
		outcome = Outcome{Fate: Final, Tick: p.Tick}
	case player.Dropped:
		outcome = Outcome{Fate: Dropped, Reason: p.Reason.String()}
	case player.Unknown:
		outcome = Outcome{Fate: Unknown}
	default:
		return
	}
	first, count := ActionID(p.ID), ActionID(p.Count)
	n.add(false, func() {
		for outcome.Action = first; outcome.Action < first+count; outcome.Action++ {
			n.OnOutcome(outcome)
		}
	})
}

func (n *notices) add(cosmetic bool, call func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ended || cosmetic && len(n.queue) >= maxCosmetic {
		return
	}
	n.queue = append(n.queue, call)
	if !n.running {
		n.running = true
		go n.run()
	}
}

func (n *notices) run() {
	for call := n.next(); call != nil; call = n.next() {
		call()
	}
}

func (n *notices) next() (call func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.running = len(n.queue) > 0; n.running {
		call, n.queue[0], n.queue = n.queue[0], nil, n.queue[1:]
	} else if n.ended {
		close(n.done)
	}
	return call
}

// check ends a session whose backlog is too long.
func (n *notices) check(m *connection.Machine, now time.Duration) {
	n.mu.Lock()
	backlog := len(n.queue)
	n.mu.Unlock()
	if backlog > maxNotices {
		m.Session.Abandon(now, protocol.Refuse(string(Overflow), fmt.Sprintf("%d events and outcomes are waiting for their On functions", backlog)))
	}
}

// end says that nothing more will be added.
func (n *notices) end() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ended = true
	if !n.running {
		close(n.done)
	}
}
