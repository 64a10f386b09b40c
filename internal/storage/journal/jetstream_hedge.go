package journal

import (
	"context"
	"time"

	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

const (
	// A read is repeated after one of these, and then after a third longer each time, up to maxHedge.
	hedgeReplica = 10 * time.Millisecond
	hedgeLeader  = 250 * time.Millisecond
	maxHedge     = time.Second
	// maxReads bounds the answers that can be waiting on the connection. Each may hold a whole state,
	// and NATS drops a client that is 64 MiB behind.
	maxReads = 8
	// pingAfter is how long a read may go unanswered before a ping shows whether its answer is on the way.
	pingAfter = hedgeReplica / 2
)

// hedge makes a hedged read: it repeats the request while no answer has come or is on the way, and returns the first.
// NATS picks a replica at random, and goes on picking one that is paused or cut off for seconds, which is just when
// a takeover reads.
func hedge[T any](ctx context.Context, js *jetStream, wait time.Duration, read func(context.Context) (T, error)) (none T, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		value T
		err   error
	}
	first, unanswered := make(chan result, 1), make(chan struct{}, 1)
	var again <-chan time.Time
	for turn := js.reads; ; {
		select {
		case turn <- struct{}{}:
			turn = nil
			answered := make(chan struct{})
			go func() {
				value, err := read(ctx)
				if ctx.Err() == nil {
					close(answered)
				}
				select {
				case first <- result{value, err}:
				default:
				}
			}()
			go js.holdTurn(answered, unanswered)
		case <-unanswered:
			again, wait = time.After(wait-pingAfter), min(wait+wait/3, maxHedge)
		case <-again:
			turn = js.reads
		case r := <-first:
			return r.value, r.err
		case <-ctx.Done():
			return none, streams.ErrTimeout
		}
	}
}

// holdTurn frees a read's place once its answer has come, or a ping that would have waited behind the answer.
// It outlasts a reader that gives up, because the answer takes its room all the same.
func (js *jetStream) holdTurn(answered <-chan struct{}, unanswered chan<- struct{}) {
	defer func() { <-js.reads }()
	select {
	case <-answered:
	case <-time.After(pingAfter):
		ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
		defer cancel()
		_ = js.nc.FlushWithContext(ctx) // nothing is waiting on a connection that was lost
		unanswered <- struct{}{}
	}
}
