package scheduler

import "sync/atomic"

// maxIdle is how many goroutines a pool keeps waiting.
const maxIdle = 64

// A pool starts work at once, like the go statement, but on a goroutine whose stack has grown
// already if one is free. Growing fresh stacks is a twentieth of a node's time.
type pool struct {
	jobs   chan func()
	closed chan struct{}
	idle   *atomic.Int32
}

func newPool() pool { return pool{make(chan func()), make(chan struct{}), new(atomic.Int32)} }

func (p pool) run(job func()) {
	select {
	case p.jobs <- job:
	default:
		go p.serve(job)
	}
}

func (p pool) serve(job func()) {
	for {
		job()
		if p.idle.Add(1) > maxIdle {
			p.idle.Add(-1)
			return
		}
		select {
		case job = <-p.jobs:
			p.idle.Add(-1)
		case <-p.closed:
			return
		}
	}
}

func (p pool) close() { close(p.closed) }
