package journal

import (
	"context"
	"errors"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// The queue's journal never closes, and nobody replays it, so its owner deletes what it has written again.

// MarkQueue stores a marker, which keeps the queue among the live zones when all before it is deleted.
func (s *Store) MarkQueue(ctx context.Context) error {
	return s.write(ctx, schema.Queue.Write(schema.Markers, nil))
}

// CompactQueue deletes what comes before the Base of a stored record. It tries once, since the next call covers as much.
func (s *Store) CompactQueue(ctx context.Context, base uint64) error {
	ctx, cancel := s.clock.WithTimeout(ctx, purgeTimeout)
	defer cancel()
	id := schema.Queue
	return errors.Join(s.log.Purge(ctx, streams.Purge{Stream: id.Stream(), Filter: id.Subject(schema.Records), Before: base}), s.log.Purge(ctx, id.Unmark(base)))
}

// QueueTail is Tail for the queue. An unreadable last record counts as one without an owner, so that it can be followed.
func (s *Store) QueueTail(ctx context.Context) (*schema.History, error) {
	h, err := s.Tail(ctx, schema.Queue)
	if !errors.Is(err, schema.ErrDamaged) {
		return h, err
	}
	m, err := s.read(ctx, schema.Queue.Last(schema.Records, true))
	if h, err := historyOf(schema.Queue, m, err); !errors.Is(err, schema.ErrDamaged) {
		return h, err
	}
	return &schema.History{ID: schema.Queue, Last: schema.Record{Seq: m.Seq}}, nil
}
