// Package pulse is a node's one timer. Waking up is what costs CPU, so the node wakes on a grid of a
// few milliseconds and does all that is due in one burst: read the socket, run the ticks, write the
// socket.
package pulse

import (
	"container/heap"
	"context"
	"runtime"
	"sync"
	"time"
)

const (
	// Grid divides the usual ticks: 8, 16, 20 and 40 ms.
	Grid = 4 * time.Millisecond
	// idleWait is the longest sleep of a node that has no connections.
	idleWait = 20 * time.Millisecond
	// perWorker is how many due timers call for another core.
	perWorker = 16
)

// Align rounds a time up to the grid.
func Align(t time.Duration) time.Duration { return (t + Grid - 1) / Grid * Grid }

// Work is what a Pulse does besides its timers.
type Work struct {
	// Poll takes what has arrived, and reports whether more is to be expected soon.
	Poll func(now time.Duration) (busy bool)
	// Wait sleeps until something arrives, or for so long.
	Wait func(time.Duration)
	// Flush sends what a burst has queued. It is called from any goroutine.
	Flush func()
}

// Pulse runs timers on a monotonic clock that starts when it is made.
type Pulse struct {
	start time.Time

	mu     sync.Mutex
	timers timers
	due    []*Timer
	taken  int
}

// New makes a Pulse.
func New() *Pulse { return &Pulse{start: time.Now()} }

// Now reads the node's clock.
func (p *Pulse) Now() time.Duration { return time.Since(p.start) }

// Timer calls a function at a time of the node's clock.
type Timer struct {
	pulse *Pulse
	fire  func()
	at    time.Duration
	index int // in the heap, or -1
}

// NewTimer makes a timer that is not set.
func (p *Pulse) NewTimer(fire func()) *Timer { return &Timer{pulse: p, fire: fire, index: -1} }

// Set replaces the timer's time. One that has passed fires with the next burst.
func (t *Timer) Set(at time.Duration) {
	t.pulse.mu.Lock()
	defer t.pulse.mu.Unlock()
	if t.at = at; t.index < 0 {
		heap.Push(&t.pulse.timers, t)
	} else {
		heap.Fix(&t.pulse.timers, t.index)
	}
}

// Stop unsets the timer. It may still fire once, if it was due.
func (t *Timer) Stop() {
	t.pulse.mu.Lock()
	defer t.pulse.mu.Unlock()
	if t.index >= 0 {
		heap.Remove(&t.pulse.timers, t.index)
	}
}

// Run pulses until ctx ends. Timers run on other goroutines, which share one queue: one that never
// returns holds up nothing but itself, since the next burst's workers take the rest.
func (p *Pulse) Run(ctx context.Context, w Work) {
	work := func() {
		for t := p.take(); t != nil; t = p.take() {
			t.fire()
		}
		w.Flush()
	}
	for ctx.Err() == nil {
		busy := w.Poll(p.Now())
		due, next := p.collect(p.Now())
		if due == 0 {
			w.Flush()
		}
		for range min((due+perWorker-1)/perWorker, runtime.GOMAXPROCS(0)) {
			go work()
		}
		// The timers that are running now will be set again, so look again soon.
		if now := p.Now(); busy || due > 0 {
			time.Sleep(min(Align(now+1), next) - now)
		} else {
			w.Wait(max(min(idleWait, next-now), 0))
		}
	}
}

func (p *Pulse) collect(now time.Duration) (due int, next time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	left := copy(p.due, p.due[p.taken:])
	clear(p.due[left:])
	p.due, p.taken = p.due[:left], 0
	for len(p.timers) > 0 && p.timers[0].at <= now {
		p.due = append(p.due, heap.Pop(&p.timers).(*Timer))
	}
	if len(p.timers) == 0 {
		return len(p.due), now + idleWait
	}
	return len(p.due), p.timers[0].at
}

func (p *Pulse) take() *Timer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken == len(p.due) {
		return nil
	}
	p.taken++
	return p.due[p.taken-1]
}

type timers []*Timer

func (h timers) Len() int           { return len(h) }
func (h timers) Less(i, j int) bool { return h[i].at < h[j].at }
func (h timers) Swap(i, j int)      { h[i], h[j], h[i].index, h[j].index = h[j], h[i], j, i }

func (h *timers) Push(x any) {
	t := x.(*Timer)
	t.index, *h = len(*h), append(*h, t)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.index = nil, (*h)[:last], -1
	return t
}
