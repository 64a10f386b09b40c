package clock

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"time"
)

// errClosed unwinds the stack of work that still waits when the simulation is over.
var errClosed = errors.New("the simulation is over")

// A task is a coroutine for work that may wait. It is used again for the next.
type task struct {
	wake  event
	work  func()
	ctx   context.Context // that it waits with
	yield func(struct{}) bool
	stop  func()
}

// Go implements scheduler.Clock.
func (p *Process) Go(work func()) {
	a := p.agenda
	at := a.now
	if p.Lag > 0 && p.random.IntN(8) == 0 {
		at += time.Duration(p.random.Int64N(int64(p.Lag)))
	}
	p.At(at, func() {
		t := a.idleTask()
		t.work, t.wake.process = work, p
		t.wake.run()
	})
}

func (a *Agenda) idleTask() *task {
	if n := len(a.idle) - 1; n >= 0 {
		t := a.idle[n]
		a.idle = a.idle[:n]
		return t
	}
	t := new(task)
	next, stop := iter.Pull(func(yield func(struct{}) bool) {
		defer keepStack()
		t.yield = yield
		for more := true; more; more = yield(struct{}{}) {
			t.work()
			t.work, a.idle = nil, append(a.idle, t)
		}
	})
	t.stop, a.tasks = stop, append(a.tasks, t)
	t.wake.run = func() {
		a.running = t
		next()
		a.running = nil
	}
	return t
}

// keepStack adds a coroutine's stack to its panic, which would lose it on the way to the caller of Run.
func keepStack() {
	if reason := recover(); reason != nil && reason != any(errClosed) {
		panic(fmt.Sprintf("%v\n%s", reason, debug.Stack()))
	}
}

// wait gives way to other events until the clock reads a time, ctx ends, or the task is woken.
func (p *Process) wait(ctx context.Context, until time.Duration) {
	t := p.agenda.running
	if t == nil || t.wake.process != p {
		panic("only work that was given to Go may wait")
	}
	if c, ok := ctx.Value(timeoutKey{}).(*timeout); ok {
		until = min(until, c.until)
	}
	if until < Forever {
		p.planFor(&t.wake, until)
	}
	t.ctx, p.waiting = ctx, append(p.waiting, t)
	if !t.yield(struct{}{}) {
		panic(errClosed)
	}
	i := slices.Index(p.waiting, t)
	p.waiting = slices.Delete(p.waiting, i, i+1)
}

func (t *task) wakeNow() {
	if a := t.wake.process.agenda; t.wake.place == 0 || t.wake.timed {
		t.wake.timed = false
		a.plan(&t.wake, a.now)
	}
}

// wakeCancelled asks each context, because the standard ones tell of their end only on another goroutine.
func (p *Process) wakeCancelled() {
	for _, t := range p.waiting {
		if t.ctx.Err() != nil {
			t.wakeNow()
		}
	}
}

// Sleep implements scheduler.Clock.
func (p *Process) Sleep(ctx context.Context, d time.Duration) bool {
	if ctx.Err() == nil {
		p.wait(ctx, p.Now()+d)
	}
	return ctx.Err() == nil
}

// A Signal is what one piece of work waits for.
type Signal struct {
	set  bool
	task *task
}

// Set ends the wait.
func (s *Signal) Set() {
	s.set = true
	if s.task != nil {
		s.task.wakeNow()
	}
}

// Await reports whether a signal is set before ctx ends or a time has passed, and clears it.
func (p *Process) Await(ctx context.Context, s *Signal, limit time.Duration) (set bool) {
	if !s.set && ctx.Err() == nil {
		s.task = p.agenda.running
		p.wait(ctx, deadline(p.Now(), limit))
	}
	set, *s = s.set, Signal{}
	return set
}

func deadline(now, limit time.Duration) time.Duration {
	if limit == Forever {
		return Forever
	}
	return now + limit
}

// WithTimeout implements scheduler.Clock.
func (p *Process) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	c := &timeout{Context: ctx, process: p, until: p.Now() + d}
	if outer, ok := ctx.Value(timeoutKey{}).(*timeout); ok {
		c.until = min(c.until, outer.until)
	}
	return c, func() { c.end(context.Canceled) }
}

type timeoutKey struct{}

// A timeout plans no event: whoever waits with it wakes in time.
type timeout struct {
	context.Context
	process *Process
	until   time.Duration
	err     error
	cancel  func() // once Done has been called
}

func (c *timeout) Err() error {
	if c.err == nil && c.process.Now() >= c.until {
		c.end(context.DeadlineExceeded)
	}
	if c.err == nil {
		c.err = c.Context.Err()
	}
	return c.err
}

func (c *timeout) end(why error) {
	if c.err == nil {
		c.err = why
	}
	if c.cancel != nil {
		c.cancel()
	}
}

// Done is only for context.WithCancel, since nothing in a simulation may wait on a channel.
func (c *timeout) Done() <-chan struct{} {
	if c.cancel == nil {
		c.Context, c.cancel = context.WithCancel(c.Context)
		c.process.planFor(&event{process: c.process, run: func() { c.end(context.DeadlineExceeded) }}, c.until)
	}
	if c.Err() != nil {
		c.cancel()
	}
	return c.Context.Done()
}

func (c *timeout) Value(key any) any {
	if key == (timeoutKey{}) {
		return c
	}
	return c.Context.Value(key)
}
