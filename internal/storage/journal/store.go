// Package journal reads zones' records and matches' key events, and looks after the streams that hold them. The
// journal decides who owns a zone: package cluster/journalwriter has the rules for writing it.
package journal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// readTimeout is long, since the log repeats a read itself, and giving up would waste an answer that is slow only because it is large.
const readTimeout = time.Minute

// Store is the journal of every zone. It is safe for concurrent use.
type Store struct {
	log    streams.Log
	clock  scheduler.Clock
	logger *slog.Logger

	lostEvents sync.Map // of the matches that Isolate has been told of
	relinked   bool     // by Isolate
	live       [schema.MaxShards]atomic.Pointer[openZones]
	added      atomic.Int32 // streams, as far as this node knows

	// Limits and cleaning need JetStream itself.
	js       *jetStream
	config   Config           // only after Open
	monitors []*streamMonitor // likewise; those of added streams are Maintain's own
	usage    usageBoard
	trimmed  atomic.Int64
}

// New returns the journal in a log that needs no upkeep. Maintain, Limits, Preview and SetLimits are not for it.
func New(log streams.Log, clock scheduler.Clock) *Store {
	return &Store{log: log, clock: clock, logger: slog.Default()}
}

// Streams is the log that holds the journal.
func (s *Store) Streams() streams.Log { return s.log }

// Clock times the requests to the log.
func (s *Store) Clock() scheduler.Clock { return s.clock }

// retry runs attempt until it succeeds, fails for good, or ctx ends.
func retry[T any](ctx context.Context, clock scheduler.Clock, timeout time.Duration, attempt func(context.Context) (T, error)) (T, error) {
	for backoff := (streams.Backoff{Timeout: timeout, Seed: clock.Random()}); ; {
		try, cancel := clock.WithTimeout(ctx, backoff.Timeout)
		result, err := attempt(try)
		cancel()
		if err == nil {
			return result, nil
		}
		pause, again := backoff.Failed(err)
		if !again {
			return result, err
		}
		if !clock.Sleep(ctx, pause) {
			return result, fmt.Errorf("%w (the store: %s)", ctx.Err(), err.Error())
		}
	}
}

// read is Log.Read, through elections.
func (s *Store) read(ctx context.Context, q streams.Query) (streams.Message, error) {
	return retry(ctx, s.clock, readTimeout, func(ctx context.Context) (streams.Message, error) { return s.log.Read(ctx, q) })
}

// write stores a message at least once, or fails with ErrConflict.
func (s *Store) write(ctx context.Context, w streams.Write) error {
	_, err := retry(ctx, s.clock, streams.WriteTimeout, func(ctx context.Context) (uint64, error) {
		seq, err := s.log.Append(ctx, w)
		if errors.Is(err, streams.ErrConflict) {
			err = final(err)
		}
		return seq, err
	})
	return err
}

// readTopic gives a function the readable messages of one of a zone's topics, oldest first, while it asks for more.
// It returns the stream sequence of the last message that it has read.
func (s *Store) readTopic(ctx context.Context, id schema.ZoneID, topic string, each func(schema.Record) (more bool)) (uint64, error) {
	id, err := s.Locate(ctx, id)
	if err != nil {
		return 0, err
	}
	from := uint64(1)
	_, err = retry(ctx, s.clock, readTimeout, func(ctx context.Context) (streams.Message, error) {
		last, err := s.log.Read(ctx, id.Last(topic, true))
		for err == nil && from <= last.Seq {
			var batch []streams.Message
			batch, err = s.log.ReadBatch(ctx, id.Stream(), id.Subject(topic), from)
			if err == nil && len(batch) == 0 {
				return last, errBehind
			}
			for _, m := range batch {
				from = m.Seq + 1
				if r, err := schema.Decode(m); err == nil && !each(r) {
					return last, nil
				}
			}
		}
		return last, err
	})
	return from - 1, err
}
