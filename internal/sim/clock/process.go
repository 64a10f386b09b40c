package clock

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
)

// Clock is a machine's own idea of the time.
type Clock struct {
	Offset time.Duration // what it reads when the simulation begins
	Drift  float64       // how much too fast it runs: 200e-6 is 200 ppm
}

func (c Clock) read(at time.Duration) time.Duration {
	return c.Offset + at + time.Duration(float64(at)*c.Drift)
}

// when returns a true time at which the clock has just reached a reading.
func (c Clock) when(reading time.Duration) time.Duration {
	if c.Drift == 0 {
		return reading - c.Offset
	}
	return time.Duration(float64(reading-c.Offset)/(1+c.Drift)) + 2 // for both roundings
}

// Process is one run of a program, with a clock of its own. It implements scheduler.Scheduler.
type Process struct {
	// WallError is how far its date is from the true one.
	WallError time.Duration
	// Lag is the longest that work given to Go waits for a core. Most of it does not wait at all.
	Lag time.Duration
	// Poll, if set, is called before a timer fires, as a node reads its socket then.
	Poll func()

	agenda     *Agenda
	clock      Clock
	random     *rand.Rand
	dead       bool
	waiting    []*task
	hurryUntil time.Duration
	// After a pause, a program may see its timers first, or what has arrived.
	timersResume, resume time.Duration
}

// NewProcess starts a process.
func (a *Agenda) NewProcess(c Clock) *Process {
	return &Process{agenda: a, clock: c, random: rand.New(rand.NewPCG(a.random.Uint64(), 0))}
}

// Now reads the process's monotonic clock.
func (p *Process) Now() time.Duration { return p.clock.read(p.agenda.now) }

// Wall returns the process's date.
func (p *Process) Wall() time.Time { return Epoch.Add(p.agenda.now + p.WallError) }

// Random implements scheduler.Clock.
func (p *Process) Random() uint64 { return p.random.Uint64() }

// Read gives random bytes, and never fails.
func (p *Process) Read(b []byte) (int, error) {
	for i := range b {
		b[i] = byte(p.random.Uint32())
	}
	return len(b), nil
}

// At has the process make a call at a true time, or when its pause is over, or never if it is dead by then.
func (p *Process) At(at time.Duration, run func()) { p.agenda.plan(&event{run: run, process: p}, at) }

func (p *Process) handle(e *event) {
	resume := p.resume
	if e.timed {
		resume = p.timersResume
	}
	switch {
	case p.dead:
	case p.agenda.now < resume:
		p.agenda.plan(e, resume)
	default:
		e.run()
		p.wakeCancelled()
	}
}

// Kill stops the process for good, wherever it is.
func (p *Process) Kill() { p.dead = true }

// Dead reports whether the process has been killed.
func (p *Process) Dead() bool { return p.dead }

// Running reports whether the process is neither dead nor paused.
func (p *Process) Running() bool { return !p.dead && p.agenda.now >= p.resume }

// Pause keeps the process from running for a while, as SIGSTOP does. Its clock goes on.
func (p *Process) Pause(d time.Duration) {
	a := p.agenda
	p.resume = max(p.resume, a.now+d)
	p.timersResume = p.resume + a.Between(-time.Microsecond, time.Microsecond)
}

// Suspend is Pause with a clock that stands still, as in a virtual machine that is being moved.
func (p *Process) Suspend(d time.Duration) {
	if p.Running() {
		p.Pause(d)
		p.Jump(p.agenda.now - min(p.resume, p.timersResume))
	}
}

// Jump moves the monotonic clock.
func (p *Process) Jump(d time.Duration) {
	p.clock.Offset += d
	for _, e := range slices.Clone(p.agenda.events) {
		if e.process == p && e.timed {
			p.planFor(e, e.due)
		}
	}
}

func (p *Process) planFor(e *event, due time.Duration) {
	e.timed, e.due = true, due
	p.agenda.plan(e, p.clock.when(due))
}

// Hurry implements scheduler.Scheduler.
func (p *Process) Hurry() { p.hurryUntil = p.Now() + scheduler.HurryFor }

// NextBurst returns when, by its own clock, a node would read a packet that has just arrived.
func (p *Process) NextBurst() time.Duration { return scheduler.NextBurst(p.Now(), p.hurryUntil) }

// Flush does nothing, since a simulated socket queues nothing.
func (*Process) Flush() {}

// NewTimer implements scheduler.Scheduler.
func (p *Process) NewTimer(fire func()) scheduler.Timer {
	return &timer{event{process: p, run: func() {
		if p.Poll != nil {
			p.Poll()
		}
		fire()
	}}}
}

type timer struct{ event }

// Set lets a moment pass in any case, so that a timer which is always due cannot stop time.
func (t *timer) Set(at time.Duration) {
	t.process.planFor(&t.event, max(at, t.process.Now()+time.Microsecond))
}

func (t *timer) Stop() { t.process.agenda.cancel(&t.event) }
