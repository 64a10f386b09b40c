package journal

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// A backup asks two things of the nodes: to hold their appends for a moment, and to delete nothing while it copies. Each
// node limits both by its own clock, since the backup may die. The backup checks that they have been followed.
const (
	backupPrefix = "tickmesh.backup."
	holdSubject  = backupPrefix + "hold" // with a duration, which is 0 to release
	keepSubject  = backupPrefix + "keep" // likewise

	maxHold = time.Second
	// restAfterHold is how many times as long as a hold has lasted a node ignores the next request.
	restAfterHold = 3
	maxKeep       = 10 * time.Second
	// keepUpTo is how full a stream may be while its cleaner waits, in percent. It is short of refusing any match.
	keepUpTo = fullAt - 2
)

// A pause is what backups have asked of this node.
type pause struct {
	mu                  sync.Mutex
	heldFrom, heldUntil time.Time
	released            chan struct{} // closed if the hold ends early
	keptUntil           time.Time
}

// pauses reports whether a stream is one for which a backup's requests count.
func pauses(stream string) bool {
	_, isJournal := ShardOf(stream)
	return isJournal || stream == schema.EventStream
}

func (p *pause) handle(m *nats.Msg) {
	d, _ := time.ParseDuration(string(m.Data)) // anything else releases
	switch m.Subject {
	case holdSubject:
		p.hold(time.Now(), d)
	case keepSubject:
		p.keep(time.Now(), d)
	}
}

// hold never extends one that has begun.
func (p *pause) hold(now time.Time, d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case d <= 0 && now.Before(p.heldUntil):
		p.heldUntil = now
		close(p.released)
	case d > 0 && now.Sub(p.heldUntil) >= restAfterHold*p.heldUntil.Sub(p.heldFrom):
		p.heldFrom, p.heldUntil, p.released = now, now.Add(min(d, maxHold)), make(chan struct{})
	}
}

// awaitRelease returns when a message may be appended.
func (p *pause) awaitRelease(ctx context.Context, stream string) error {
	p.mu.Lock()
	left, released := time.Until(p.heldUntil), p.released
	p.mu.Unlock()
	if left <= 0 || !pauses(stream) {
		return nil
	}
	select {
	case <-released:
	case <-time.After(left):
	case <-ctx.Done():
		return streams.ErrTimeout
	}
	return nil
}

func (p *pause) keep(now time.Time, d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keptUntil = now.Add(min(d, maxKeep))
}

// keeps reports whether a stream is being copied.
func (p *pause) keeps(now time.Time, stream string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return now.Before(p.keptUntil) && pauses(stream)
}

// delaysCleaner is keeps for a stream that has room to spare. Matches need their room more than a backup its records.
func (p *pause) delaysCleaner(now time.Time, u Usage) bool {
	return u.Percent() < keepUpTo && p.keeps(now, u.Stream)
}

// followBackups does what backups ask, until ctx ends.
func (s *Store) followBackups(ctx context.Context) {
	sub, err := s.js.nc.Subscribe(backupPrefix+"*", s.js.pause.handle)
	if err != nil {
		s.logger.Error("this node cannot pause for a backup", "err", err)
		return
	}
	<-ctx.Done()
	_ = sub.Unsubscribe()
}
