package scheduler

import (
	"container/heap"
	"time"
)

type timer struct {
	loop  *Loop
	fire  func()
	at    time.Duration
	index int // in the heap, or -1
}

// NewTimer makes a timer that is not set.
func (l *Loop) NewTimer(fire func()) Timer { return &timer{loop: l, fire: fire, index: -1} }

// Set replaces the timer's time. One that has passed fires with the next burst.
func (t *timer) Set(at time.Duration) {
	t.loop.mu.Lock()
	defer t.loop.mu.Unlock()
	t.at = at
	if t.index < 0 {
		heap.Push(&t.loop.timers, t)
	} else {
		heap.Fix(&t.loop.timers, t.index)
	}
	if at < t.loop.idleUntil {
		t.loop.idleUntil = 0
		t.loop.work.Load().Interrupt()
	}
}

// Stop unsets the timer. It may still fire once, if it was due.
func (t *timer) Stop() {
	t.loop.mu.Lock()
	defer t.loop.mu.Unlock()
	if t.index >= 0 {
		heap.Remove(&t.loop.timers, t.index)
	}
}

type timers []*timer

func (h timers) Len() int           { return len(h) }
func (h timers) Less(i, j int) bool { return h[i].at < h[j].at }
func (h timers) Swap(i, j int)      { h[i], h[j], h[i].index, h[j].index = h[j], h[i], j, i }

func (h *timers) Push(x any) {
	t := x.(*timer)
	t.index, *h = len(*h), append(*h, t)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.index = nil, (*h)[:last], -1
	return t
}
