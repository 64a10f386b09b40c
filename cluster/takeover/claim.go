package takeover

import (
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
)

const (
	// maxReading bounds the takeovers that are reading at once.
	maxReading = 32
	// storeTimeout ends a read or a claim that the store does not answer. The cluster asks again if the takeover is
	// still needed, so a node that was cut off does not act on an old verdict when it comes back.
	storeTimeout = 3 * time.Second
	// maxTries bounds the reads of one takeover. Any replica may answer a read, so one can be stale.
	maxTries = 8
	// ownerGrace is how much longer an owner must stay silent before its zone becomes a suspect, or is ended. A node
	// that is short of CPU may be taken for dead again and again.
	ownerGrace = 3 * time.Second
)

// Journal is what a read shows of a zone that is not closed.
type Journal struct {
	Owner      string
	HandedOver bool // its last record gave the zone up in good order
	Ended      bool
	Crashes    uint32 // takeovers in a row without progress
	Secondary  bool   // it is not its match's main zone, and so publishes no key events
	HasGame    bool   // this node has its version of the game
	Missing    error  // records are lost
	Unreadable error  // a record cannot be followed
}

// TakeOver begins to take over a zone that is not here. It succeeds only if the journal shows no living owner, or
// shows that the owner has given the zone up.
func (m *Machine) TakeOver(now time.Duration, key string, cause Cause) {
	m.read(now, m.add(key, cause))
}

func (m *Machine) read(now time.Duration, z *zone) {
	z.End, z.Err = z.given, nil
	m.enter(z, queued, 0)
	m.queue = append(m.queue, z)
	m.startReads(now)
}

func (m *Machine) startReads(now time.Duration) {
	for ; len(m.queue) > 0 && m.readers < maxReading; m.queue = m.queue[1:] {
		m.readers++
		m.queue[0].readBy = now + storeTimeout
		m.enter(m.queue[0], Reading, storeTimeout)
	}
}

// Read takes the result of Reading.
func (m *Machine) Read(now time.Duration, key string, j Journal, err error) {
	z := m.zones[key]
	z.journal, z.Err = j, errors.Join(j.Missing, j.Unreadable)
	if err == nil {
		err = m.mayClaim(z)
	}
	if err == nil && (z.Err != nil || z.Cause != Offered && !j.Secondary) {
		m.enter(z, Comparing, max(z.readBy-now, 1))
		return
	}
	m.Compared(now, key, nil, err)
}

func (m *Machine) mayClaim(z *zone) error {
	switch j := z.journal; {
	case j.Owner != m.self && z.Cause == Resumed:
		return ErrOwned
	case j.Owner != m.self && (!j.HandedOver || j.Unreadable != nil) && m.alive(j.Owner):
		return ErrOwned
	case errors.Is(j.Unreadable, master.ErrFormat):
		return j.Unreadable
	}
	return nil
}

// Compared takes the result of Comparing, with the damage that is known by now.
func (m *Machine) Compared(now time.Duration, key string, damage, err error) {
	m.readers--
	m.startReads(now)
	z := m.zones[key]
	j := z.journal
	if err != nil {
		m.fail(now, z, err, false)
		return
	}
	if damage != nil { // it costs this match and no more, once the claim has shown that the read was not stale
		z.Crash, z.End, z.Err = !j.HandedOver, damaged(damage), damage
		m.claim(z)
		return
	}
	// A claim of this node's that was given up, and stored all the same, is no sign of a crash.
	repeated := j.Owner == m.self && z.Cause != Resumed && j.Crashes <= master.MaxCrashes
	z.Crash = !j.HandedOver && !repeated
	switch {
	case j.Ended || z.End != nil:
		m.claim(z)
	case !j.HasGame && (!z.Crash || j.Crashes < master.MaxCrashes):
		m.release(z, ErrNoGame)
	case !z.Crash || j.Crashes+1 < master.MaxCrashes:
		m.claim(z)
	case j.Owner == m.self:
		m.checkOwner(now, z)
	default:
		m.wait(z, awaitingOwner, now+ownerGrace)
	}
}

// checkOwner decides on a zone whose crash count this takeover brings to the limit, or past it.
func (m *Machine) checkOwner(now time.Duration, z *zone) {
	switch j := z.journal; {
	case j.Owner != m.self && m.alive(j.Owner):
		m.fail(now, z, ErrOwned, false)
	case j.Crashes >= master.MaxCrashes:
		z.Err = ErrCrashes
		z.End = &End{protocol.EndCrash, fmt.Sprintf("its node died after each of %d takeovers, before the match got anywhere", master.MaxCrashes)}
		m.claim(z)
	default:
		m.awaitSlot(now, z)
	}
}

func (m *Machine) claim(z *zone) { m.enter(z, Claiming, storeTimeout) }

// Claimed takes the result of Claiming. A claim is fenced if the journal has a record that the read did not show.
func (m *Machine) Claimed(now time.Duration, key string, err error, fenced bool) {
	switch z := m.zones[key]; {
	case err != nil:
		m.freeSlot(now, z)
		m.fail(now, z, err, fenced)
	case z.End != nil || z.journal.Ended:
		m.callGame(now, z, Starting)
	default: // The game runs only now that the journal has counted the crash: loading may be what kills.
		m.callGame(now, z, Loading)
	}
}

// fail reads the journal again if the last read may have been stale, and otherwise gives up.
func (m *Machine) fail(now time.Duration, z *zone, err error, fenced bool) {
	stale := fenced || z.Cause == Offered && errors.Is(err, ErrOwned)
	z.tries++
	if stale && z.tries < maxTries {
		m.wait(z, retrying, now+time.Millisecond<<(z.tries-1))
	} else {
		m.release(z, err)
	}
}

func damaged(err error) *End {
	return &End{protocol.EndJournal, "its journal cannot be followed: " + err.Error()}
}
