// Package takeover decides how a zone comes to run on a node, and what becomes of it when it stops: it is created,
// taken over from a dead node, or handed over by a living one. It is a pure state machine, which the host actor drives.
//
//	create     Making ─▶ Creating ───────────────────────────────────────────────┐
//	                                                                             ▼
//	take over  queued ─▶ Reading ─▶ Comparing ─▶ (waits) ─▶ Claiming ─▶ Loading ─▶ Starting ─▶ running
//	             ▲                                             │                                  │
//	             ├──────────────── the read was stale ─────────┘                                  ▼
//	             └──────────────── the other node did not take it ─────────────────────────── HandingOver
package takeover

import (
	"errors"
	"maps"
	"slices"
	"time"
)

// Phase is where a zone stands on this node. In each exported phase the driver has work to do, and reports the result
// to the method that is named here.
type Phase uint8

// The phases.
const (
	Making      Phase = iota // the game makes its first state; Made
	Creating                 // the journal's first record is written; Created
	Reading                  // the journal is read, without running the game; Read
	Comparing                // the journal is compared with the event stream; Compared
	Claiming                 // the first record of a new epoch is written; Claimed
	Loading                  // the game loads its checkpoint, and executes the ticks since; Loaded
	Starting                 // the zone's actors are started; Started
	HandingOver              // another node is asked to take the zone; HandedOver
	Released                 // the zone is no longer this node's concern

	queued           // for its turn to read
	retrying         // after a stale read
	awaitingOwner    // which may only be slow
	awaitingSlot     // a suspect, behind another
	awaitingProgress // a suspect that has the slot, until the running zones have made progress
	running
)

// Cause says why a zone is on this node.
type Cause uint8

// The causes.
const (
	New      Cause = iota // it is being created
	Orphaned              // no living node lists it
	Offered               // its owner is handing it over
	Resumed               // it was running here, and stopped
)

// Why a zone is released, or is started only to be ended.
var (
	ErrOwned   = errors.New("its owner is alive")
	ErrNoGame  = errors.New("this node does not have its version of the game")
	ErrClosing = errors.New("the node is closing")
	ErrCrashes = errors.New("the nodes that run it die")
)

// End is the reason for which a zone must end.
type End struct{ Reason, Detail string }

// A Step tells the driver that a zone has entered a phase. It voids the zone's earlier step, if that is still under way.
type Step struct {
	Key     string
	Phase   Phase
	Cause   Cause
	Timeout time.Duration // for work that waits for the store, or for another node
	Crash   bool          // Claiming: the claim adds to the zone's crash count
	To      string        // HandingOver: the other node's address
	End     *End          // Creating, Starting: the zone is started only to be ended
	Err     error         // Starting: what this node has found that ends it. Released: why it does not run, if it was meant to
}

type zone struct {
	Step
	due time.Duration // when it next needs Advance, while it is in Machine.timed

	given   *End // by the epoch that stopped here
	tries   int
	readBy  time.Duration
	journal Journal
	busy    time.Duration // how long the game has kept it

	progressAt time.Duration // when it last journaled play, with a crash count of zero
}

// Machine holds the zones of one node. After each call that changes it, the driver carries out what Next returns, and
// sets its timer to Deadline.
type Machine struct {
	self  string
	alive func(address string) bool

	zones   map[string]*zone
	running int
	timed   []*zone
	steps   []Step
	closed  bool

	readers  int
	queue    []*zone
	suspects suspects
}

// NewMachine takes the node's address, and what says whether another node seems alive.
func NewMachine(self string, alive func(address string) bool) *Machine {
	return &Machine{self: self, alive: alive, zones: map[string]*zone{}}
}

// Len counts the zones that are here, and those of them that are running.
func (m *Machine) Len() (all, running int) { return len(m.zones), m.running }

// Next returns the next step to carry out.
func (m *Machine) Next() (s Step, ok bool) {
	if len(m.steps) == 0 {
		return s, false
	}
	s, m.steps = m.steps[0], m.steps[1:]
	return s, true
}

// Deadline returns when Advance is due, if it is.
func (m *Machine) Deadline() (at time.Duration, ok bool) {
	at, ok = m.suspects.until, m.suspects.until > 0
	for _, z := range m.timed {
		if !ok || z.due < at {
			at, ok = z.due, true
		}
	}
	return at, ok
}

// Advance ends the waits that are over.
func (m *Machine) Advance(now time.Duration) {
	for _, z := range slices.Clone(m.timed) {
		if z.due > now {
			continue
		}
		switch z.Phase {
		case retrying:
			m.read(now, z)
		case awaitingOwner:
			m.checkOwner(now, z)
		case awaitingSlot:
			m.claim(z)
		case awaitingProgress:
			m.checkProgress(now, z)
		case Making, Loading, Starting:
			m.checkGame(now, z)
		}
	}
	if s := m.suspects; s.until > 0 && now >= s.until {
		m.freeSlot(now, s.holder)
	}
}

// Close releases the zones that are not running, and the others as they stop.
func (m *Machine) Close() {
	m.closed, m.queue, m.suspects = true, nil, suspects{}
	for _, key := range slices.Sorted(maps.Keys(m.zones)) {
		if z := m.zones[key]; z.Phase != running {
			m.release(z, ErrClosing)
		}
	}
}

// add begins a zone's stay. The key must not be here.
func (m *Machine) add(key string, cause Cause) *zone {
	m.zones[key] = &zone{Step: Step{Key: key, Cause: cause}}
	return m.zones[key]
}

// enter moves a zone to a phase, and cancels its timer.
func (m *Machine) enter(z *zone, p Phase, timeout time.Duration) {
	z.Phase, z.Timeout = p, timeout
	m.timed = without(m.timed, z)
	m.suspects.waiting = without(m.suspects.waiting, z)
	if p <= Released {
		m.steps = append(m.steps, z.Step)
	}
}

// wait moves a zone to a phase that ends at a time, or is checked then.
func (m *Machine) wait(z *zone, p Phase, until time.Duration) {
	m.enter(z, p, 0)
	z.due, m.timed = until, append(m.timed, z)
}

func (m *Machine) release(z *zone, err error) {
	z.Err = err
	delete(m.zones, z.Key)
	m.enter(z, Released, 0)
}

func without(zones []*zone, z *zone) []*zone {
	return slices.DeleteFunc(zones, func(other *zone) bool { return other == z })
}
