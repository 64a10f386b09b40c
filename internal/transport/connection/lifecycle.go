package connection

import (
	"context"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// Closed is the reason of a session that its own side has closed.
const Closed = "closed"

// Error is why a session has ended, or never began.
type Error struct {
	Reason, Detail string
	Limit          protocol.Limit // the one that has been reached, if the node has said
}

func (e *Error) Error() string { return e.Reason + ": " + e.Detail }

// Runner lends a machine under its lock, and then steps it.
type Runner interface {
	Do(func(m *Machine, now time.Duration))
}

// Lifecycle is the beginning and the end of a session, for whatever runs its Machine. It is safe from any goroutine.
type Lifecycle struct {
	runner         Runner
	welcomed, done chan struct{}
	wasWelcomed    bool
	err            *Error
}

// NewLifecycle follows the machine that a runner lends.
func NewLifecycle(runner Runner) *Lifecycle {
	return &Lifecycle{runner: runner, welcomed: make(chan struct{}), done: make(chan struct{})}
}

// Update is for the runner to call after each step, until it reports that the session has ended.
func (l *Lifecycle) Update(m *Machine) (ended bool) {
	if !l.wasWelcomed && m.Welcomed() && !m.Session.AwaitsGame() {
		l.wasWelcomed = true
		close(l.welcomed)
	}
	if r := m.Session.Refusal(); r != nil {
		l.err = &Error{r.Reason, r.Detail, protocol.LimitOf(r)}
		m.Session.Release()
		close(l.done)
	}
	return l.err != nil
}

// Ended is Err for the runner, under its lock.
func (l *Lifecycle) Ended() bool { return l.err != nil }

// AwaitWelcome closes the session if the context ends first.
func (l *Lifecycle) AwaitWelcome(ctx context.Context) error {
	select {
	case <-l.welcomed:
	case <-l.done:
		if !l.wasWelcomed {
			return l.err
		}
	case <-ctx.Done():
		l.Close()
		return fmt.Errorf("no node has let the player in: %w", context.Cause(ctx))
	}
	return nil
}

// Abort ends the session from this side, unless it has ended. The seat stays held.
func (l *Lifecycle) Abort(reason, detail string) {
	l.runner.Do(func(m *Machine, now time.Duration) { m.Session.Abandon(now, protocol.Refuse(reason, detail)) })
}

// Close is Abort with the reason Closed.
func (l *Lifecycle) Close() { l.Abort(Closed, "the client was closed") }

// Leave gives the seat up, and waits for that to be final. Either way the session has then ended.
func (l *Lifecycle) Leave(ctx context.Context) error {
	l.runner.Do(func(m *Machine, _ time.Duration) { m.Session.Leave() })
	select {
	case <-l.done:
	case <-ctx.Done():
		l.Close()
		return fmt.Errorf("the seat may still be held: %w", context.Cause(ctx))
	}
	if r := l.err.Reason; r == protocol.Removed || r == protocol.Ended || r == protocol.Replaced {
		return nil
	}
	return l.err
}

// Done is closed when the session has ended, after the last call of any hook.
func (l *Lifecycle) Done() <-chan struct{} { return l.done }

// Err returns why the session has ended, or nil.
func (l *Lifecycle) Err() *Error {
	select {
	case <-l.done:
		return l.err
	default:
		return nil
	}
}
