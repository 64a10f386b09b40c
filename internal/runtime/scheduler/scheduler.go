// Package scheduler is how a node's code reads the time, waits, draws random numbers and starts work. Code that
// does these things only through a Scheduler runs unchanged in the simulation, where a seed decides them all.
package scheduler

import (
	"context"
	"math/rand/v2"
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
