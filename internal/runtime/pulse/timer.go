package pulse

import (
	"container/heap"
	"time"
)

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
	if at < t.pulse.idleUntil {
		t.pulse.idleUntil = 0
		t.pulse.work.Load().Interrupt()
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
