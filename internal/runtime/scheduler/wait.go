package scheduler

import (
	"context"
	"slices"
	"sync"
	"time"
)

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
	defer m.mu.Unlock()
	m.queue = append(m.queue, &wake)
	if len(m.queue) > 1 {
		m.mu.Unlock()
		clock.Sleep(turn, forever)
		m.mu.Lock()
	}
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
