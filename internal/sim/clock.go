package sim

import "time"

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
	return time.Duration(float64(reading-c.Offset)/(1+c.Drift)) + 2 // for both roundings
}

type event struct {
	at  time.Duration
	seq uint64 // events of one moment run in the order in which they were planned
	run func()
}

func (e *event) before(o *event) bool { return e.at < o.at || e.at == o.at && e.seq < o.seq }

// agenda is true time, and a heap of what is to come. container/heap would allocate for every event.
type agenda struct {
	now    time.Duration
	seq    uint64
	events []event
}

// Now returns the true time.
func (a *agenda) Now() time.Duration { return a.now }

// After plans a call.
func (a *agenda) After(d time.Duration, run func()) { a.At(a.now+d, run) }

// At plans a call for a true time, or for now if that has passed.
func (a *agenda) At(at time.Duration, run func()) {
	a.seq++
	a.events = append(a.events, event{max(at, a.now), a.seq, run})
	h := a.events
	for i := len(h) - 1; i > 0 && h[i].before(&h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
}

// Every calls a function at an interval, for as long as it returns true.
func (a *agenda) Every(interval time.Duration, run func() bool) {
	var again func()
	again = func() {
		if run() {
			a.After(interval, again)
		}
	}
	a.After(interval, again)
}

// Run lets time pass.
func (a *agenda) Run(d time.Duration) {
	end := a.now + d
	for len(a.events) > 0 && a.events[0].at <= end {
		e := a.pop()
		a.now = e.at
		e.run()
	}
	a.now = end
}

// RunUntil lets time pass until a condition holds, and reports whether it did within the limit.
func (a *agenda) RunUntil(limit time.Duration, done func() bool) bool {
	for end := a.now + limit; !done(); a.Run(10 * time.Millisecond) {
		if a.now >= end {
			return false
		}
	}
	return true
}

func (a *agenda) pop() event {
	first, n := a.events[0], len(a.events)-1
	a.events[0], a.events[n] = a.events[n], event{}
	a.events = a.events[:n]
	for h, i := a.events, 0; ; {
		child := 2*i + 1
		if child+1 < n && h[child+1].before(&h[child]) {
			child++
		}
		if child >= n || !h[child].before(&h[i]) {
			return first
		}
		h[i], h[child], i = h[child], h[i], child
	}
}

// An alarm calls a function at the earliest time that it has been set for.
type alarm struct {
	at   time.Duration
	set  bool
	ring func()
}

func (al *alarm) init(a *agenda, run func()) {
	al.ring = func() {
		if al.set && al.at <= a.now {
			al.set = false
			run()
		}
	}
}

func (al *alarm) wake(a *agenda, at time.Duration) {
	if !al.set || at < al.at {
		al.at, al.set = at, true
		a.At(at, al.ring)
	}
}
