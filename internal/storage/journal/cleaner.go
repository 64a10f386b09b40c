package journal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

const (
	// checkEvery spaces the questions about a span whose answer is unlikely to have changed.
	checkEvery = 10 * time.Minute
	// slack is the percentage by which a step aims below cleanTo, so that it is mostly the last one needed.
	slack        = 5
	purgeTimeout = 30 * time.Second
)

// A cleaner deletes from one stream what has ended and has been read.
//
// Every purge names a sequence at or before what was checked, so it cannot take what is written later, and
// repeating it is harmless. A purge of a zone resets its fence, but only Create expects an empty subject.
//
// A purge by subject reads all that the stream took while the match ran, whereas cutting off the stream's start
// costs nothing. So spans that may go wait a little, in due, for a cut to reach them.
type cleaner struct {
	*Store
	stream  string
	created time.Time
	preview bool // it only counts
	streamIndex
	due      []*span
	removed  int
	warnedAt time.Time

	// Of the round.
	now     time.Time
	limits  Limits
	bytes   int64
	first   uint64
	readers func() (map[string]consumer, error)
}

// follows reports whether the index is still one of this stream, which may have been made anew or restored.
func (c *cleaner) follows(info *jetstream.StreamInfo) bool {
	return c.created.Equal(info.Created) && c.cursor <= info.State.LastSeq+1
}

// clean makes one round.
func (c *cleaner) clean(ctx context.Context, info *jetstream.StreamInfo, limits Limits, now time.Time) error {
	if c.open == nil {
		c.open = map[schema.ZoneID]*span{}
	}
	c.now, c.limits, c.bytes, c.first = now, limits, int64(info.State.Bytes), info.State.FirstSeq
	c.readers = sync.OnceValues(func() (map[string]consumer, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*maxTimeout)
		defer cancel()
		return c.consumers(ctx)
	})
	crowded := c.bytes > limits.percent(cleanAt)
	short := func() bool { return crowded && c.bytes > limits.percent(cleanTo) }
	// No failure ends the round: running matches need their room even while the consumers do not answer.
	err := errors.Join(c.collect(ctx, info, false), c.remove(ctx, short))
	if short() {
		err = errors.Join(err, c.trim(ctx, cleanTo-slack, func(_ *span, s start) bool { return c.expired(s.at) }))
	}
	if short() {
		err = errors.Join(err, c.collect(ctx, info, true), c.remove(ctx, short))
	}
	if short() && c.stream != schema.EventStream {
		err = errors.Join(err, c.trim(ctx, cleanTo, func(sp *span, _ start) bool { return sp.closed }))
	}
	if c.bytes > limits.percent(trimAt) && !c.preview {
		err = errors.Join(err, c.trim(ctx, trimTo, func(*span, start) bool { return true }))
	}
	return err
}

func (c *cleaner) expired(at time.Time) bool { return c.now.Sub(at) > c.limits.Retention }

// collect moves to due the spans that have expired, and in a crowded stream as many more as make room.
// After a check has failed it goes on reading, for trim's sake.
func (c *cleaner) collect(ctx context.Context, info *jetstream.StreamInfo, crowded bool) (failed error) {
	var wanted int64
	if crowded {
		wanted = c.bytes - c.limits.percent(cleanTo-slack)
		for _, sp := range c.due {
			wanted -= sp.bytes
		}
	}
	take := func(sp *span) (taken bool) {
		if failed == nil {
			taken, failed = c.release(ctx, sp)
		}
		if taken {
			c.due, wanted = append(c.due, sp), wanted-sp.bytes
		}
		return taken
	}
	for seen, more := 0, true; more; {
		c.closed = c.closed[:seen+len(slices.DeleteFunc(c.closed[seen:], func(sp *span) bool {
			// A journal stays for a moment in any case, so that a retry of the request that made it finds it.
			young := c.stream != schema.EventStream && c.now.Sub(sp.at) <= MinRetention
			// A pointer waits for a journal that may be kept for much longer.
			asked := sp.pointer && c.now.Sub(sp.checkedAt) < min(checkEvery, c.limits.Retention) && (wanted <= 0 || c.now.Sub(sp.checkedAt) < MinRetention)
			return (c.expired(sp.at) || wanted > 0 && !young) && !asked && take(sp)
		}))]
		seen = len(c.closed)
		behind := c.expired(c.reached) && c.expired(info.State.FirstTime)
		if info.State.Msgs == 0 || c.cursor > info.State.LastSeq || wanted <= 0 && !behind {
			break
		}
		var err error
		if more, err = c.read(ctx); err != nil {
			return errors.Join(failed, err)
		}
	}
	// A span that has no end may be a running match that is quiet, or what is left of one that was lost.
	for id, sp := range c.open {
		if id == (schema.ZoneID{}) || !c.expired(sp.at) || c.now.Sub(sp.checkedAt) < min(checkEvery, c.limits.Retention) {
			continue
		}
		if take(sp) {
			delete(c.open, id)
		}
	}
	return failed
}

// release reports whether a span may go. Before a match's last journal goes, it deletes the match's key events,
// so that events without a journal always mean damage.
func (c *cleaner) release(ctx context.Context, sp *span) (bool, error) {
	if waiting, err := c.stillUnread(sp); waiting || err != nil {
		return false, err
	}
	sp.checkedAt = c.now
	if sp.id == schema.Queue { // it never closes, but its owner may have deleted all that the index has seen of it
		first, err := c.readOnce(ctx, sp.id.Next(1, true))
		return err == nil && first.Seq > sp.last, err
	}
	// The events are read first, so that none is of a later match than the journal's tail.
	last, err := c.readOnce(ctx, schema.LastEvent(sp.id.Match, true))
	if err != nil {
		return false, err
	}
	tail, err := c.followOnce(ctx, sp.id.Home())
	if err == nil && sp.id.Added != 0 && tail.id != sp.id && tail.Seq == 0 { // it has no pointer, and is judged by itself
		tail, err = c.followOnce(ctx, sp.id)
	}
	switch running := schema.Running(tail.Message); {
	case err != nil:
		return false, err
	case c.stream == schema.EventStream:
		// A successor would publish the events again, unless the journal is closed, or a later match has the id.
		if more := last.Seq > sp.last; running && !more || more && !sp.closed {
			return false, nil
		}
		unread, err := c.firstUnread(ctx, sp, sp.last)
		return err == nil && unread == 0, err
	case tail.id != sp.id && sp.id.Added == 0:
		return tail.Seq == 0 || tail.pointer > sp.last, nil // the pointer's journal is gone, or a later pointer stays
	case tail.id != sp.id:
		return true, nil // it has lost the race to a journal in another stream
	case tail.Seq > sp.last:
		return sp.closed, nil // a later match has the id, or else the index has not reached this one's end
	case running:
		return false, nil
	case sp.id.Zone != protocol.MainZone:
		main, err := c.followOnce(ctx, schema.ZoneID{Match: sp.id.Match, Zone: protocol.MainZone})
		return err == nil && !schema.Running(main.Message), err
	case last.Seq == 0:
		return true, nil
	}
	if unread, err := c.firstUnread(ctx, sp, last.Seq); unread != 0 || err != nil {
		return false, err
	}
	err = c.purge(ctx, schema.EventStream, schema.Events(sp.id.Match), last.Seq+1)
	return err == nil, err
}

func (s *Store) followOnce(ctx context.Context, id schema.ZoneID) (tail, error) {
	ctx, cancel := context.WithTimeout(ctx, maxTimeout)
	defer cancel()
	return s.follow(ctx, id, true)
}

func (s *Store) readOnce(ctx context.Context, q streams.Query) (streams.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, maxTimeout)
	defer cancel()
	return s.log.Read(ctx, q)
}

// remove deletes what is due: by a cut as far as the oldest span that stays, and the rest by subject once it has waited.
func (c *cleaner) remove(ctx context.Context, short func() bool) error {
	if len(c.due) == 0 {
		return nil
	}
	if !c.preview {
		if err := c.cut(ctx); err != nil {
			return err
		}
	}
	for len(c.due) > 0 {
		sp := c.due[0]
		if !c.preview && !sp.indivisible && !short() && !c.expired(sp.at.Add(c.limits.Retention/10)) {
			return nil
		}
		subjects := schema.Events(sp.id.Match)
		if c.stream != schema.EventStream {
			subjects = sp.id.Subject("*")
		}
		if err := c.purgeOwn(ctx, subjects, sp.last+1, sp.bytes); err != nil {
			return err
		}
		if c.due = c.due[1:]; !sp.pointer {
			c.removed++
		}
	}
	return nil
}

func (c *cleaner) cut(ctx context.Context) error {
	keep := c.cursor
	for _, sp := range c.open {
		keep = min(keep, sp.first)
	}
	for _, sp := range c.closed {
		keep = min(keep, sp.first)
	}
	for _, sp := range slices.SortedFunc(slices.Values(c.due), func(a, b *span) int { return cmp.Compare(b.last, a.last) }) {
		if sp.indivisible && sp.last >= keep {
			keep = min(keep, sp.first)
		}
	}
	if keep > c.first {
		if err := c.purgeOwn(ctx, "", keep, 0); err != nil {
			return err
		}
	}
	c.due = slices.DeleteFunc(c.due, func(sp *span) bool { return sp.last < keep })
	return nil
}

// purgeOwn purges from the cleaner's own stream, and learns how much is left. A preview takes the estimate.
func (c *cleaner) purgeOwn(ctx context.Context, subjects string, before uint64, estimate int64) error {
	if c.preview {
		c.bytes = max(c.bytes-estimate, 0)
		return nil
	}
	if err := c.purge(ctx, c.stream, subjects, before); err != nil {
		return err
	}
	info, err := c.info(ctx, c.stream)
	if err == nil {
		c.bytes = int64(info.State.Bytes)
	}
	return err
}

func (c *cleaner) purge(ctx context.Context, stream, subjects string, before uint64) error {
	if c.preview || before == 0 { // which would be no bound at all
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, purgeTimeout)
	defer cancel()
	return c.js.purge(ctx, streams.Purge{Stream: stream, Filter: subjects, Before: before})
}
