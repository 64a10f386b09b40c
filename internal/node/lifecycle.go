package node

import (
	"context"
	"slices"
	"sync"
)

// A lifecycle stops a node's parts in the reverse order of their starting, and says when the node is done.
type lifecycle struct {
	ctx   context.Context // ends when closing begins
	close func()

	closers []func()
	done    context.Context
	finish  context.CancelCauseFunc // ends done; only the first call counts
}

func newLifecycle() *lifecycle {
	ctx, stop := context.WithCancel(context.Background())
	l := &lifecycle{ctx: ctx}
	l.done, l.finish = context.WithCancelCause(context.Background())
	l.close = sync.OnceFunc(func() {
		stop()
		for _, closer := range slices.Backward(l.closers) {
			closer()
		}
		l.finish(nil)
	})
	return l
}

func (l *lifecycle) onClose(f func()) { l.closers = append(l.closers, f) }

// background runs work until close comes to it.
func (l *lifecycle) background(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	l.onClose(func() {
		cancel()
		running.Wait()
	})
}
