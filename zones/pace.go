package zones

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Pace is the playout delay in ticks, with its latest change.
type Pace struct {
	From   game.Tick // actions issued in this tick or later wait Delay
	Delay  game.Tick
	Before game.Tick // and earlier ones this
}

// Place returns the tick for an action that was issued in the tick given.
func (p Pace) Place(issued game.Tick) game.Tick {
	if issued < p.From {
		return issued + p.Before
	}
	return issued + p.Delay
}

const (
	paceEvery  = 250 * time.Millisecond // how often the uplinks are checked
	paceNotice = 400 * time.Millisecond // from announcing a change to its tick, for clients to hear
	paceCalm   = 3 * time.Second        // for which the links must allow a lower delay
)

// uplinks holds a peer's latest one-way delays.
type uplinks struct {
	samples [64]time.Duration
	n       int
}

func (z *Zone) noteUplink(s *seat, d time.Duration) {
	if !z.autoPace {
		return
	}
	if s.uplinks == nil {
		s.uplinks = new(uplinks)
	}
	u := s.uplinks
	u.samples[u.n%len(u.samples)] = d
	u.n++
}

func (u *uplinks) p95() time.Duration {
	all := u.samples
	sorted := all[:min(u.n, len(all))]
	slices.Sort(sorted)
	return sorted[len(sorted)*95/100]
}

// Observe records a peer's one-way delay before the match starts, when there are no action timestamps
// to measure it from.
func (z *Zone) Observe(seat game.Seat, uplink time.Duration) {
	z.noteUplink(z.seat(seat), uplink)
	if delay, ok := z.neededDelay(); ok && z.shown == 0 {
		z.pace = Pace{Delay: delay, Before: delay}
	}
}

func (z *Zone) neededDelay() (game.Tick, bool) {
	if !z.autoPace {
		return 0, false
	}
	z.sorted = z.sorted[:0]
	for i := range z.seats {
		if s := &z.seats[i]; s.seated && !s.absent && s.uplinks != nil {
			z.sorted = append(z.sorted, s.uplinks.p95())
		}
	}
	if len(z.sorted) == 0 {
		return 0, false
	}
	slices.Sort(z.sorted)
	return z.config.ticks(z.scheme.uplink(z.config, z.sorted)), true
}

// followLinks raises the playout delay as soon as the links need it, and lowers it once they have been
// faster for paceCalm. Submit keeps each peer's actions in order across the change.
func (z *Zone) followLinks(now time.Duration) {
	if now < z.paceAt || z.config.TickAt(now) <= z.pace.From {
		return
	}
	z.paceAt = now + paceEvery
	need, ok := z.neededDelay()
	if !ok || need >= z.pace.Delay {
		z.calmSince = now
	}
	if ok && (need > z.pace.Delay || now-z.calmSince >= paceCalm) {
		z.pace = Pace{From: z.config.TickAt(now + paceNotice), Delay: need, Before: z.pace.Delay}
		z.calmSince = now
	}
}
