package streams

import (
	"errors"
	"time"
)

const (
	// WriteTimeout is the first timeout of a write. It is short, because a request to a dead replica is never answered.
	WriteTimeout = 250 * time.Millisecond
	// MaxTimeout is what a timeout grows to, for a slow link's sake.
	MaxTimeout = 4 * time.Second
	// DeposedFor is how long a denial must last to be believed. A deposed leader that has not noticed yet denies
	// the newest messages too, but only until it loses its quorum, in 10 s.
	DeposedFor = 15 * time.Second

	minPause, maxPause = 5 * time.Millisecond, 100 * time.Millisecond
)

// Backoff paces the attempts at one request. For as long as an election can take, timeouts and pauses stay short,
// since a key event waits them out: an unanswered write is repeated after about 0.25, 0.6, 1 and 1.5 s.
type Backoff struct {
	Timeout time.Duration // of the next attempt
	Seed    uint64        // of the jitter
	pause   time.Duration
}

// Failed returns the pause before the next attempt, and whether to make one.
func (b *Backoff) Failed(err error) (pause time.Duration, again bool) {
	if timedOut := errors.Is(err, ErrTimeout); timedOut && b.Timeout < 2*WriteTimeout {
		b.Timeout += b.Timeout / 4
	} else if timedOut {
		b.Timeout = min(2*b.Timeout, MaxTimeout)
	}
	b.pause = min(max(2*b.pause, minPause), maxPause)
	b.Seed = b.Seed*6364136223846793005 + 1 // a linear congruential generator, whose high bits give 70% to 130%
	_, permanent := errors.AsType[Permanent](err)
	return b.pause * time.Duration(700+b.Seed>>32%601) / 1000, !permanent
}
