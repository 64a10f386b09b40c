// Package pulse is a node's one timer. Waking up is what costs CPU, so the node wakes on a grid of a
// few milliseconds and does all that is due in one burst: read the socket, run the ticks, write the
// socket, and then wake NATS once.
package pulse

import (
	"container/heap"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Grid divides the usual ticks: 16 and 40 ms.
	Grid = 8 * time.Millisecond
	// hurried is the time between bursts while something cannot wait for the grid, and hurryFor how
	// long one call of Hurry lasts.
	hurried  = Grid / 2
	hurryFor = 100 * time.Millisecond
	// idleWait is the longest sleep of a node that has no connections.
	idleWait = 500 * time.Millisecond
)

// Align rounds a time up to the grid.
func Align(t time.Duration) time.Duration { return (t + Grid - 1).Truncate(Grid) }

// Work is what a Pulse does besides its timers.
type Work struct {
	// Poll takes what has arrived, and reports whether more is to be expected soon.
	Poll func(now time.Duration) (busy bool)
	// Wait sleeps until something arrives, or for so long, or until Interrupt.
	Wait      func(time.Duration)
	Interrupt func()
	// Sleep is for the time between bursts: an Alarm's, or by default time.Sleep.
	Sleep func(time.Duration)
	// Flush sends what has been queued. It is called from any goroutine.
	Flush func()
}

// Pulse runs timers on a monotonic clock that starts when it is made.
type Pulse struct {
	start time.Time
	work  atomic.Pointer[Work]
	hurry atomic.Bool
	pool  pool

	polling, firing atomic.Int64 // the time spent, for Spent

	mu        sync.Mutex
	timers    timers
	due       []*Timer
	taken     int
	bursting  bool
	standby   bool     // a worker has been asked for, and has not started yet
	after     []func() // for Go, once the burst is over
	idleUntil time.Duration
}

// New makes a Pulse.
func New() *Pulse { return &Pulse{start: time.Now(), pool: newPool()} }

// Now reads the node's clock.
func (p *Pulse) Now() time.Duration { return time.Since(p.start) }

// Spent returns how long has gone into polling, which has one goroutine, and into timers, which have
// every core.
func (p *Pulse) Spent() (polling, firing time.Duration) {
	return time.Duration(p.polling.Load()), time.Duration(p.firing.Load())
}

// Hurry says that what arrives at the socket should not wait for the grid.
func (p *Pulse) Hurry() {
	if !p.hurry.Load() {
		p.hurry.Store(true)
	}
}

// Flush sends what was queued outside a burst.
func (p *Pulse) Flush() {
	if w := p.work.Load(); w != nil {
		w.Flush()
	}
}

// Go runs a function on another goroutine: at once, or, during a burst, when the socket has been read
// or the players' packets have gone out, whichever comes next.
func (p *Pulse) Go(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bursting {
		p.after = append(p.after, f)
	} else {
		p.pool.run(f)
	}
}

// Run pulses until ctx ends. Timers run on workers, which share one queue. While any timer is waiting,
// a worker is on its way to it and needs only a core, so a timer that is slow holds up no other.
func (p *Pulse) Run(ctx context.Context, w Work) {
	if w.Sleep == nil {
		w.Sleep = time.Sleep
	}
	p.work.Store(&w)
	defer p.pool.close()
	defer context.AfterFunc(ctx, w.Interrupt)()
	var work func()
	work = func() {
		began := p.Now()
		for t := p.take(work, true); t != nil; t = p.take(work, false) {
			t.fire()
		}
		w.Flush()
		p.release()
		p.firing.Add(int64(p.Now() - began))
	}
	var hurryUntil time.Duration
	for ctx.Err() == nil {
		p.hold()
		began := p.Now()
		busy := w.Poll(began)
		now := p.Now()
		p.polling.Add(int64(now - began))
		due, next := p.collect(now, busy)
		if due == 0 {
			w.Flush()
		} else {
			p.pool.run(work)
		}
		if p.hurry.Swap(false) {
			hurryUntil = now + hurryFor
		}
		switch {
		case now < hurryUntil:
			p.sleepUntil(min(now.Truncate(hurried)+hurried, next))
		case busy || due > 0:
			p.sleepUntil(min(Align(now+1), next))
		default:
			w.Wait(max(next-p.Now(), 0))
		}
	}
}

// sleepUntil yields even when the time has passed: on a node that is behind, the ticks that are due
// go before more input.
func (p *Pulse) sleepUntil(t time.Duration) {
	if d := t - p.Now(); d > 0 {
		p.work.Load().Sleep(d)
	} else {
		runtime.Gosched()
	}
}

// collect takes the timers that are due, and returns the time of the next.
func (p *Pulse) collect(now time.Duration, busy bool) (due int, next time.Duration) {
	p.release() // what Poll has started, and the last burst's if its only worker is stuck
	p.mu.Lock()
	defer p.mu.Unlock()
	left := copy(p.due, p.due[p.taken:])
	clear(p.due[left:])
	p.due, p.taken = p.due[:left], 0
	for len(p.timers) > 0 && p.timers[0].at <= now {
		p.due = append(p.due, heap.Pop(&p.timers).(*Timer))
	}
	if next = now + idleWait; len(p.timers) > 0 {
		next = min(next, p.timers[0].at)
	}
	if p.bursting, p.idleUntil = len(p.due) > 0, 0; !busy && !p.bursting {
		p.idleUntil = next
	}
	return len(p.due), next
}

// take returns a worker's next timer, and sees that another worker stands by for the rest.
func (p *Pulse) take(work func(), first bool) *Timer {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.standby = p.standby && !first
	if p.taken == len(p.due) {
		return nil
	}
	p.taken++
	if p.taken < len(p.due) && !p.standby {
		p.standby = true
		p.pool.run(work)
	}
	return p.due[p.taken-1]
}

func (p *Pulse) hold() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bursting = true
}

func (p *Pulse) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.after {
		p.pool.run(f)
	}
	clear(p.after)
	p.after, p.bursting = p.after[:0], false
}
