package scheduler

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
	// hurried is the time between bursts while something cannot wait for the grid.
	hurried = Grid / 2
	// HurryFor is how long one call of Hurry lasts.
	HurryFor = 100 * time.Millisecond
	// idleWait is the longest sleep of a node that has no connections.
	idleWait = 500 * time.Millisecond
)

// Align rounds a time up to the grid.
func Align(t time.Duration) time.Duration { return (t + Grid - 1).Truncate(Grid) }

// NextBurst returns when a node that has connections next reads its socket, unless a timer comes first.
func NextBurst(now, hurryUntil time.Duration) time.Duration {
	if now < hurryUntil {
		return now.Truncate(hurried) + hurried
	}
	return Align(now + 1)
}

// Work is what a Loop does besides its timers.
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

// Loop is the Scheduler of a real node, on a monotonic clock that starts when it is made. Waking up is what costs
// CPU, so it wakes on a grid of a few milliseconds and does all that is due in one burst: read the socket, run the
// ticks, write the socket, and then wake NATS once.
type Loop struct {
	Real
	work  atomic.Pointer[Work]
	hurry atomic.Bool
	pool  pool

	polling, firing atomic.Int64 // the time spent, for Spent

	mu        sync.Mutex
	timers    timers
	due       []*timer
	taken     int
	bursting  bool
	standby   bool     // a worker has been asked for, and has not started yet
	after     []func() // for Go, once the burst is over
	idleUntil time.Duration
}

// NewLoop makes a Loop.
func NewLoop() *Loop { return &Loop{Real: NewReal(), pool: newPool()} }

// Spent returns how long has gone into polling, which has one goroutine, and into timers, which have
// every core.
func (l *Loop) Spent() (polling, firing time.Duration) {
	return time.Duration(l.polling.Load()), time.Duration(l.firing.Load())
}

// Hurry says that what arrives at the socket should not wait for the grid.
func (l *Loop) Hurry() {
	if !l.hurry.Load() {
		l.hurry.Store(true)
	}
}

// Flush sends what was queued outside a burst.
func (l *Loop) Flush() {
	if w := l.work.Load(); w != nil {
		w.Flush()
	}
}

// Go runs a function on another goroutine: at once, or, during a burst, when the socket has been read
// or the players' packets have gone out, whichever comes next.
func (l *Loop) Go(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bursting {
		l.after = append(l.after, f)
	} else {
		l.pool.run(f)
	}
}

// Run runs bursts until ctx ends. Timers run on workers, which share one queue. While any timer is waiting,
// a worker is on its way to it and needs only a core, so a timer that is slow holds up no other.
func (l *Loop) Run(ctx context.Context, w Work) {
	if w.Sleep == nil {
		w.Sleep = time.Sleep
	}
	l.work.Store(&w)
	defer l.pool.close()
	defer l.release() // the last burst's worker may be stuck
	defer context.AfterFunc(ctx, w.Interrupt)()
	var work func()
	work = func() {
		began := l.Now()
		for t := l.take(work, true); t != nil; t = l.take(work, false) {
			t.fire()
		}
		w.Flush()
		l.release()
		l.firing.Add(int64(l.Now() - began))
	}
	var hurryUntil time.Duration
	for ctx.Err() == nil {
		l.hold()
		began := l.Now()
		busy := w.Poll(began)
		now := l.Now()
		l.polling.Add(int64(now - began))
		due, next := l.collect(now, busy)
		if due == 0 {
			w.Flush()
		} else {
			l.pool.run(work)
		}
		if l.hurry.Swap(false) {
			hurryUntil = now + HurryFor
		}
		if busy || due > 0 || now < hurryUntil {
			l.sleepUntil(min(NextBurst(now, hurryUntil), next))
		} else {
			w.Wait(max(next-l.Now(), 0))
		}
	}
}

// sleepUntil yields even when the time has passed: on a node that is behind, the ticks that are due
// go before more input.
func (l *Loop) sleepUntil(t time.Duration) {
	if d := t - l.Now(); d > 0 {
		l.work.Load().Sleep(d)
	} else {
		runtime.Gosched()
	}
}

// collect takes the timers that are due, and returns the time of the next.
func (l *Loop) collect(now time.Duration, busy bool) (due int, next time.Duration) {
	l.release() // what Poll has started, and the last burst's if its only worker is stuck
	l.mu.Lock()
	defer l.mu.Unlock()
	left := copy(l.due, l.due[l.taken:])
	clear(l.due[left:])
	l.due, l.taken = l.due[:left], 0
	for len(l.timers) > 0 && l.timers[0].at <= now {
		l.due = append(l.due, heap.Pop(&l.timers).(*timer))
	}
	next = now + idleWait
	if len(l.timers) > 0 {
		next = min(next, l.timers[0].at)
	}
	l.bursting, l.idleUntil = len(l.due) > 0, 0
	if !busy && !l.bursting {
		l.idleUntil = next
	}
	return len(l.due), next
}

// take returns a worker's next timer, and sees that another worker stands by for the rest.
func (l *Loop) take(work func(), first bool) *timer {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.standby = l.standby && !first
	if l.taken == len(l.due) {
		return nil
	}
	l.taken++
	if l.taken < len(l.due) && !l.standby {
		l.standby = true
		l.pool.run(work)
	}
	return l.due[l.taken-1]
}

func (l *Loop) hold() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bursting = true
}

func (l *Loop) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range l.after {
		l.pool.run(f)
	}
	clear(l.after)
	l.after, l.bursting = l.after[:0], false
}
