package takeover

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

const (
	// MaxGameCall is how long a game's code may keep its zone. A starved node is nowhere near it.
	MaxGameCall = 30 * time.Second
	// checkGameEvery is what each check adds to that time. Counting checks, and not reading the clock, forgives a node
	// that was paused in mid-call.
	checkGameEvery = 250 * time.Millisecond
	// handoverTimeout is how long the old owner waits for the new one.
	handoverTimeout = time.Second
)

// A game whose call has been given up has this error, and its zone this end.
var (
	ErrStuck = fmt.Errorf("the game has not returned for %v", MaxGameCall)
	EndStuck = &End{protocol.EndPanic, ErrStuck.Error()}
)

// Create begins a new zone, whose key is not here.
func (m *Machine) Create(now time.Duration, key string) { m.callGame(now, m.add(key, New), Making) }

// Made takes the result of Making.
func (m *Machine) Made(key string, err error) {
	if err != nil {
		m.release(m.zones[key], err)
	} else {
		m.enter(m.zones[key], Creating, protocol.RequestTimeout)
	}
}

// Created takes the result of Creating.
func (m *Machine) Created(now time.Duration, key string, err error) {
	if err != nil {
		m.release(m.zones[key], err)
	} else {
		m.callGame(now, m.zones[key], Starting)
	}
}

// Loaded takes the result of Loading.
func (m *Machine) Loaded(now time.Duration, key string, err error) {
	z := m.zones[key]
	if err != nil {
		z.End, z.Err = damaged(err), err
	}
	m.callGame(now, z, Starting)
}

// Started says that a zone is running. An idle one has yet to begin its play.
func (m *Machine) Started(key string, idle bool) {
	z := m.zones[key]
	if idle {
		z.progressAt = noPlay
	}
	m.running++
	m.enter(z, running, 0)
}

func (m *Machine) callGame(now time.Duration, z *zone, p Phase) {
	z.busy = 0
	m.wait(z, p, now+checkGameEvery)
}

// checkGame gives up on a call that does not return. Go cannot stop it, so the zone is started without its game, and ends.
func (m *Machine) checkGame(now time.Duration, z *zone) {
	z.busy, z.due = z.busy+checkGameEvery, now+checkGameEvery
	if z.busy < MaxGameCall {
		return
	}
	z.End, z.Err = EndStuck, ErrStuck
	switch z.Phase {
	case Making: // its request has timed out, so only the match's end can tell the backend why
		m.Made(z.Key, nil)
	case Loading:
		m.callGame(now, z, Starting)
	default: // its journal is read again, for a state that the call does not hold
		m.resume(now, z, z.End)
	}
}

// Outcome is what is to become of a zone that has stopped.
type Outcome struct {
	Again  bool   // it goes on, in a new epoch:
	MoveTo string // on the node with this address, or else here;
	End    *End   // but only to be ended
}

// Park is the address to which a zone moves if it is to wait in its journal.
const Park = "-"

// Stopped says that a running zone's actors have stopped. It stays here until it has been handed over, so that a drain
// waits for it.
func (m *Machine) Stopped(now time.Duration, key string, o Outcome) {
	z := m.zones[key]
	m.running--
	m.freeSlot(now, z)
	switch {
	case !o.Again || o.MoveTo == Park || m.closed:
		m.release(z, nil)
	case o.MoveTo != "":
		z.To, z.given = o.MoveTo, o.End
		m.enter(z, HandingOver, handoverTimeout)
	default:
		m.resume(now, z, o.End)
	}
}

// HandedOver takes the result of HandingOver. A zone that may not have been taken goes on here, if its journal allows.
func (m *Machine) HandedOver(now time.Duration, key string, taken bool) {
	if z := m.zones[key]; taken {
		m.release(z, nil)
	} else {
		m.resume(now, z, z.given)
	}
}

func (m *Machine) resume(now time.Duration, z *zone, end *End) {
	m.freeSlot(now, z)
	*z = zone{Step: Step{Key: z.Key, Cause: Resumed}, given: end}
	m.read(now, z)
}
