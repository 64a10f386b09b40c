package takeover

import (
	"math"
	"time"
)

// A zone that was running when two nodes died is a suspect. Suspects start one at a time, each when all other zones on
// the node have made progress, so that one which takes the node down does not cost the others their last chance.
const (
	// slotFor bounds a suspect's wait for the others' progress, and then theirs for its own. It outlasts the election
	// that those deaths have caused.
	slotFor = 15 * time.Second
	// maxSlotWait is how long a suspect waits for the slot before it starts without.
	maxSlotWait        = 40 * time.Second
	checkProgressEvery = 20 * time.Millisecond
	// noPlay is the time of progress of a zone that has no play to journal, and so is not waited for.
	noPlay = time.Duration(math.MaxInt64)
)

// suspects is the node's one slot for starting a suspect, and those who wait for it.
type suspects struct {
	holder  *zone
	since   time.Duration // when the holder got it
	until   time.Duration // when the holder loses it; zero until it claims
	waiting []*zone
}

func (m *Machine) awaitSlot(now time.Duration, z *zone) {
	if m.suspects.holder != nil {
		m.wait(z, awaitingSlot, now+maxSlotWait)
		m.suspects.waiting = append(m.suspects.waiting, z)
		return
	}
	m.suspects.holder, m.suspects.since = z, now
	m.checkProgress(now, z)
}

// checkProgress demands progress since the suspect got the slot: a node can take seconds to die of a stack overflow,
// and hear of a takeover meanwhile.
func (m *Machine) checkProgress(now time.Duration, suspect *zone) {
	since := m.suspects.since
	for _, z := range m.zones {
		if z.Phase == running && z.progressAt < since && now-since < slotFor {
			m.wait(suspect, awaitingProgress, now+checkProgressEvery)
			return
		}
	}
	m.suspects.until = now + slotFor
	m.claim(suspect)
}

func (m *Machine) freeSlot(now time.Duration, z *zone) {
	if m.suspects.holder != z {
		return
	}
	m.suspects.holder, m.suspects.until = nil, 0
	if len(m.suspects.waiting) > 0 {
		m.awaitSlot(now, m.suspects.waiting[0])
	}
}

// Progressed says that a running zone has stored a record with a crash count of zero, at a time. An idle zone has
// not started, or is played in turns.
func (m *Machine) Progressed(now time.Duration, key string, at time.Duration, idle bool) {
	z := m.zones[key]
	z.progressAt = at
	if idle {
		z.progressAt = noPlay
	}
	m.freeSlot(now, z)
}
