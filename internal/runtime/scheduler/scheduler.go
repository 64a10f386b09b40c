// Package scheduler is how a node's code reads the time, waits, draws random numbers and starts work. Code that
// does these things only through a Scheduler runs unchanged in the simulation, where a seed decides them all.
package scheduler

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

// Clock is what sequential code needs, such as a read of the store that is repeated until it works.
type Clock interface {
	// Now reads a monotonic clock.
	Now() time.Duration
	// Sleep reports whether the time passed before ctx ended. An actor must not call it.
	Sleep(ctx context.Context, d time.Duration) bool
	WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc)
	Random() uint64
	// Go runs a function apart from its caller. The function may wait in Sleep, or for the store, and for nothing else.
	Go(f func())
}

// Scheduler is a Clock with the timers that actors use.
type Scheduler interface {
	Clock
	// NewTimer makes a timer that is not set.
	NewTimer(fire func()) Timer
	// Hurry says that what arrives at the socket should not wait for the Grid.
	Hurry()
	// Flush sends the packets that were queued outside a burst.
	Flush()
}

// Timer calls a function at a time of its Scheduler's clock.
type Timer interface {
	// Set replaces the timer's time. One that has passed fires with the next burst.
	Set(at time.Duration)
	// Stop unsets the timer. It may still fire once, if it was due.
	Stop()
}

// Real is the machine's own Clock.
type Real struct{ start time.Time }

// NewReal returns a clock that starts at zero.
func NewReal() Real { return Real{time.Now()} }

// Now implements Clock.
func (r Real) Now() time.Duration { return time.Since(r.start) }

// Sleep implements Clock.
func (Real) Sleep(ctx context.Context, d time.Duration) bool { return retry.Sleep(ctx, d) }

// WithTimeout implements Clock.
func (Real) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, d)
}

// Random implements Clock.
func (Real) Random() uint64 { return rand.Uint64() }

// Go implements Clock.
func (Real) Go(f func()) { go f() }

// forever is the length of a Sleep that only its context ends.
const forever = 100 * 365 * 24 * time.Hour

// Group is sync.WaitGroup for code that may wait only in a Clock's Sleep. One caller waits at a time.
type Group struct {
	mu      sync.Mutex
	running int
	wake    func()
}

// Go runs a function on the clock.
func (g *Group) Go(clock Clock, f func()) {
	g.mu.Lock()
	g.running++
	g.mu.Unlock()
	clock.Go(func() {
		f()
		g.mu.Lock()
		defer g.mu.Unlock()
		g.running--
		if g.running == 0 && g.wake != nil {
			g.wake()
		}
	})
}

// Wait returns once no function is running.
func (g *Group) Wait(clock Clock) {
	done, wake := clock.WithTimeout(context.Background(), forever)
	defer wake()
	g.mu.Lock()
	running := g.running
	g.wake = wake
	g.mu.Unlock()
	if running > 0 {
		clock.Sleep(done, forever)
	}
}

// Mutex is a lock that may be held across a Clock's Sleep. Callers get it in the order in which they came.
type Mutex struct {
	mu    sync.Mutex
	queue []*context.CancelFunc // the first holds the lock
}

// Lock reports whether the caller got the lock before ctx ended.
func (m *Mutex) Lock(ctx context.Context, clock Clock) bool {
	turn, wake := clock.WithTimeout(ctx, forever)
	defer wake()
	m.mu.Lock()
	m.queue = append(m.queue, &wake)
	waits := len(m.queue) > 1
	m.mu.Unlock()
	if waits {
		clock.Sleep(turn, forever) // in a simulated crash this panics, so mu is not held
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	place := slices.Index(m.queue, &wake)
	if place > 0 {
		m.queue = slices.Delete(m.queue, place, place+1)
	}
	return place == 0
}

// Unlock passes the lock on.
func (m *Mutex) Unlock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queue = m.queue[1:]
	if len(m.queue) > 0 {
		(*m.queue[0])()
	}
}
