// Package zones holds the synchronization schemes: bucket, timewarp, trailing states and lockstep.
//
// A Zone decides in which tick each action is executed, and when ticks are shown and sealed. A
// Simulation executes the resulting history, in the zone and in clients alike. Both are pure: time
// comes in as an argument, always as match time.
package zones

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Zone is the authoritative simulation of one space, for one epoch.
type Zone struct {
	config Config
	scheme scheme
	sim    *Simulation

	seats   []seat
	backend seat
	queue   []queued // entries that no frame has carried yet

	shown   game.Tick
	shownAt time.Duration
	counts  Counts

	pace      Pace
	autoPace  bool
	paceAt    time.Duration
	calmSince time.Duration

	// Reused buffers.
	entries    []Entry
	waitingFor []game.Seat
	sorted     []time.Duration
}

type queued struct {
	Entry
	matters bool // it is not what the zone had guessed
}

// Action is an Input or a Command on its way into the history.
type Action struct {
	Entry
	Sent    time.Duration // the sender's claim
	Arrived time.Duration // when it really came
}

// Frame is the result of one call of Advance. Its slices are reused, so copy what you keep.
type Frame struct {
	Shown      game.Tick
	Entries    []Entry     // newly shown; each seat's in order
	Rollback   int         // ticks that were executed again
	WaitingFor []game.Seat // the players for whom a lockstep tick is waiting
}

// New makes a zone that goes on from sim's sealed tick. The config must be normalized.
func New(c Config, sim *Simulation) *Zone {
	z := &Zone{config: c, scheme: schemes[c.Mode], sim: sim, shown: sim.sealed, shownAt: c.End(sim.sealed)}
	delay := c.ticks(c.Playout)
	if c.Playout == 0 && !c.Turns {
		delay = c.ticks(z.scheme.uplink(c, []time.Duration{0}))
		z.autoPace = delay > 0
	}
	z.pace, z.calmSince = Pace{Delay: delay, Before: delay}, z.shownAt
	for _, p := range sim.engine.last().players {
		*z.seat(p.seat) = seat{seated: true, absent: p.absent, awaited: !p.absent, through: z.shownAt,
			held: Entry{Seat: p.seat, Buttons: p.buttons, Data: p.data[:p.size]}}
	}
	return z
}

// Submit places an action, and returns its entry, and whether it came late. Call it once for each
// action, in the sender's order.
func (z *Zone) Submit(a Action) (e Entry, late bool) {
	s := z.seat(a.Seat)
	if z.config.Turns {
		a.Sent = min(a.Sent, z.config.End(z.shown+1))
		a.Arrived = a.Sent
	}
	// Clamp the timestamp between the sender's previous one and the action's arrival.
	a.Sent = max(min(a.Sent, a.Arrived), s.through)
	e = a.Entry
	e.Rewind = z.config.CapRewind(e.Rewind)
	e.Tick = z.pace.Place(z.config.TickAt(a.Sent))
	late = z.scheme.late(z, a, e.Tick)
	if late {
		switch {
		case a.Seat == game.Nobody:
		case z.config.DropLate:
			e = Entry{Tick: e.Tick, Seat: e.Seat, Kind: Dropped, Reason: Late}
		case a.Arrived-a.Sent > z.config.MaxDefer:
			e = Entry{Tick: e.Tick, Seat: e.Seat, Kind: Dropped, Reason: Stale}
		}
		if e.Kind == Dropped {
			e.Tick = z.scheme.open(z) // the notice holds back neither itself nor the next action
		} else if e.Tick < z.scheme.open(z) {
			e.Tick = z.shown + 1
		}
	}
	e.Tick = max(e.Tick, s.last)
	matters := e.Kind == Command || e.Kind == Input && !e.SameAction(&s.held)
	if e.Kind == Input {
		s.held = e
	}
	if a.Seat != game.Nobody {
		z.counts.add(e, late)
	}
	z.enter(s, e, matters)
	return e, late
}

// Counts says what has become of the players' actions. A late one may also be dropped.
type Counts struct{ Actions, Late, Dropped int }

func (c *Counts) add(e Entry, late bool) {
	c.Actions++
	if late {
		c.Late++
	}
	if e.Kind == Dropped {
		c.Dropped++
	}
}

// Counts covers all that has been submitted.
func (z *Zone) Counts() Counts { return z.counts }

func (z *Zone) enter(s *seat, e Entry, matters bool) {
	s.last = e.Tick
	z.queue = append(z.queue, queued{e, matters})
}

// Advance executes the ticks that are due, executes again those that late actions have changed, and
// seals what the scheme allows. It calls each with every tick that it seals.
func (z *Zone) Advance(now time.Duration, each func(Sealed)) (Frame, error) {
	z.markAbsentees(now)
	z.followLinks(now)
	z.waitingFor = z.waitingFor[:0]
	shown, sealed := z.scheme.due(z, now)
	if shown > z.shown {
		z.shown, z.shownAt = shown, now
	}
	return z.execute(min(sealed, z.shown), each)
}

// Settle seals all shown ticks without running a new one. It is the last step before a zone moves or
// ends.
func (z *Zone) Settle(each func(Sealed)) (Frame, error) {
	z.waitingFor = z.waitingFor[:0]
	return z.execute(z.shown, each)
}

// Finish is Settle with one more tick, which tells the game that it is the last. It waits for nobody's input.
func (z *Zone) Finish(each func(Sealed)) (Frame, error) {
	z.shown++
	z.enter(&z.backend, Entry{Tick: z.shown, Seat: game.Nobody, Kind: End}, true)
	return z.Settle(each)
}

func (z *Zone) execute(seal game.Tick, each func(Sealed)) (Frame, error) {
	z.entries = z.entries[:0]
	rest := z.queue[:0]
	for _, q := range z.queue {
		if q.Tick > z.shown {
			rest = append(rest, q)
			continue
		}
		z.entries = append(z.entries, q.Entry)
		z.sim.add(q.Entry, q.matters)
	}
	z.queue = rest
	rollback, err := z.sim.Run(z.shown)
	if err == nil {
		err = z.sim.Seal(seal, each)
	}
	return Frame{Shown: z.shown, Entries: z.entries, Rollback: rollback, WaitingFor: z.waitingFor}, err
}

// Ready reports whether Advance would show a new tick. In lockstep, that can follow any call of
// Consent.
func (z *Zone) Ready(now time.Duration) bool {
	z.waitingFor = z.waitingFor[:0]
	shown, _ := z.scheme.due(z, now)
	return shown > z.shown
}

// Pace returns the playout delay.
func (z *Zone) Pace() Pace { return z.pace }

func (z *Zone) ticksOver(now time.Duration) game.Tick { return z.config.TickAt(now) - 1 }

// WorkingSet lists what every tick uses, for a caller that prefetches it and its slices.
func (z *Zone) WorkingSet(add func(pointer any)) {
	add(z)
	add(z.sim)
	add(z.sim.engine)
	add(z.sim.State())
}
