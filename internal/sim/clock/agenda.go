// Package clock is simulated time. An Agenda runs one event after another, and a Process is the scheduler.Scheduler of
// one simulated program. Only one thing ever runs at a time, so a seed decides the order of everything.
package clock

import (
	"container/heap"
	"math/rand/v2"
	"time"
)

// Forever is later than any simulation ends.
const Forever time.Duration = 1 << 62

// Epoch is the true date at which every simulation begins.
var Epoch = time.Unix(2_000_000_000, 0).UTC()

// Agenda is true time, and all that is planned.
type Agenda struct {
	now    time.Duration
	seq    uint64
	events events
	random *rand.Rand

	running *task   // nil while an event runs on the caller's own stack
	tasks   []*task // all that were ever made
	idle    []*task
}

// NewAgenda begins a simulation. Call Close at its end.
func NewAgenda(seed uint64) *Agenda { return &Agenda{random: rand.New(rand.NewPCG(seed, 0))} }

// Now returns the true time.
func (a *Agenda) Now() time.Duration { return a.now }

// Rand returns the simulation's random numbers.
func (a *Agenda) Rand() *rand.Rand { return a.random }

// Between returns a random duration.
func (a *Agenda) Between(low, high time.Duration) time.Duration {
	return low + time.Duration(a.random.Int64N(int64(high-low)+1))
}

// Chance returns true with a probability.
func (a *Agenda) Chance(p float64) bool { return p > 0 && a.random.Float64() < p }

// After plans a call.
func (a *Agenda) After(d time.Duration, run func()) { a.At(a.now+d, run) }

// At plans a call for a true time, or for now if that has passed.
func (a *Agenda) At(at time.Duration, run func()) { a.plan(&event{run: run}, at) }

// Every calls a function at an interval, for as long as it returns true.
func (a *Agenda) Every(interval time.Duration, run func() bool) {
	e := new(event)
	e.run = func() {
		if run() {
			a.plan(e, a.now+interval)
		}
	}
	a.plan(e, a.now+interval)
}

// Run lets time pass.
func (a *Agenda) Run(d time.Duration) {
	end := a.now + d
	for len(a.events) > 0 && a.events[0].at <= end {
		e := heap.Pop(&a.events).(*event)
		a.now = e.at
		if e.process == nil {
			e.run()
		} else {
			e.process.handle(e)
		}
	}
	a.now = end
}

// RunUntil lets time pass until a condition holds, and reports whether it did within the limit.
func (a *Agenda) RunUntil(limit time.Duration, done func() bool) bool {
	for end := a.now + limit; !done(); a.Run(10 * time.Millisecond) {
		if a.now >= end {
			return false
		}
	}
	return true
}

// Close ends the work that is still waiting, which would otherwise keep the whole simulation in memory.
func (a *Agenda) Close() {
	for _, t := range a.tasks {
		t.stop()
	}
	a.tasks, a.idle, a.events = nil, nil, nil
}

type event struct {
	at      time.Duration
	seq     uint64 // events of one moment run in the order in which they were planned
	place   int    // in the heap, from 1; 0 if it is not planned
	run     func()
	process *Process // if it is part of one

	timed bool // it waits for its process's clock to read due
	due   time.Duration
}

func (a *Agenda) plan(e *event, at time.Duration) {
	a.seq++
	e.at, e.seq = max(at, a.now), a.seq
	if e.place == 0 {
		heap.Push(&a.events, e)
	} else {
		heap.Fix(&a.events, e.place-1)
	}
}

func (a *Agenda) cancel(e *event) {
	if e.place != 0 {
		heap.Remove(&a.events, e.place-1)
	}
}

type events []*event

func (h events) Len() int { return len(h) }

func (h events) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].seq < h[j].seq
}

func (h events) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i+1, j+1
}

func (h *events) Push(x any) {
	e := x.(*event)
	*h = append(*h, e)
	e.place = len(*h)
}

func (h *events) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h, e.place = nil, (*h)[:last], 0
	return e
}
