package journal

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// History is the end of a zone's journal. Any replica may have answered, so it can be a little stale;
// Claim then fails with ErrFenced.
type History struct {
	Epoch   protocol.Epoch
	Owner   string
	Closed  bool
	Records [][]byte // from the last checkpoint on

	id   ZoneID
	tail record
}

// Tail reads a zone's last record only.
func (s *Store) Tail(ctx context.Context, id ZoneID) (*History, error) {
	if err := id.check(); err != nil {
		return nil, err
	}
	var m stored
	err := retry(ctx, readTimeout, nil, func(ctx context.Context) (err error) {
		q := query{LastFor: id.subject()}
		if m, err = s.get(ctx, id.stream(), q); !errors.Is(err, ErrNotFound) {
			return err
		}
		// A follower that has just come back lacks every zone that was made meanwhile.
		if m, err = s.getFromLeader(ctx, id.stream(), q); errors.Is(err, ErrNotFound) {
			return final(err)
		}
		return err
	})
	return historyOf(id, m, err)
}

func historyOf(id ZoneID, m stored, err error) (*History, error) {
	var tail record
	if err == nil {
		tail, err = decode(m)
	}
	if err != nil {
		return nil, fmt.Errorf("zone %s: %w", id, err)
	}
	return &History{
		Epoch: tail.Epoch, Owner: tail.Owner, Closed: tail.Kind == Closing, Records: [][]byte{tail.Data}, id: id, tail: tail,
	}, nil
}

// Absent confirms Tail's ErrNotFound, for a caller who would end a match on it. A leader that has been deposed gives
// that answer too, but it cannot have a write acknowledged that depends on it. Live removes the marker that this leaves.
func (s *Store) Absent(ctx context.Context, id ZoneID) bool {
	_, err := s.publish(ctx, &nats.Msg{Subject: id.marker(), Header: nats.Header{
		jetstream.ExpectedLastSubjSeqHeader: {"0"}, jetstream.ExpectedLastSubjSeqSubjHeader: {id.subject()}}})
	return err == nil
}

// Load reads a zone from its last checkpoint on. It needs one replica of the zone's stream, and no leader.
// With ErrDamaged it returns the records before the damage, or else the last one, unless that is unreadable too.
func (s *Store) Load(ctx context.Context, id ZoneID) (*History, error) {
	h, err := s.Tail(ctx, id)
	if err != nil || h.tail.Kind != Ticks {
		return h, err
	}
	var records [][]byte
	for r, failure := range s.scan(ctx, id, h.tail.base, h.tail.seq) {
		if err = failure; err == nil && records == nil && (r.seq != h.tail.base || r.Kind == Ticks) {
			err = fmt.Errorf("zone %s: %w: its last checkpoint is gone", id, ErrDamaged)
		}
		if err != nil {
			break
		}
		records = append(records, r.Data)
	}
	if err != nil && !errors.Is(err, ErrDamaged) {
		return nil, err
	}
	if records != nil {
		h.Records = records
	}
	return h, err
}

// Records reads everything that is kept of a zone, up to the tail h. The first entry is a checkpoint:
// where retention has taken the start, the ticks before the oldest one are left out.
func (s *Store) Records(ctx context.Context, h *History) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		from, err := s.start(ctx, h)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		id, started := h.id, false
		for r, err := range s.scan(ctx, id, from, h.tail.seq) {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if started = started || r.Kind != Ticks; started && !yield(r.Entry, nil) {
				return
			}
		}
		if !started {
			yield(Entry{}, fmt.Errorf("zone %s: %w: no checkpoint is left", id, ErrDamaged))
		}
	}
}

// scan yields a zone's records between two stream sequences, inclusive, and checks that none is missing between them.
func (s *Store) scan(ctx context.Context, id ZoneID, from, to uint64) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		var previous record
		for from <= to {
			batch, err := s.next(ctx, id, from)
			if err != nil {
				yield(record{}, fmt.Errorf("zone %s: %w", id, err))
				return
			}
			for _, m := range batch {
				r, err := decode(m)
				if err == nil && (m.Seq > to || previous.seq != 0 && r.index != previous.index+1) {
					err = fmt.Errorf("%w: a record before %d is missing", ErrDamaged, m.Seq)
				}
				if err != nil {
					yield(record{}, fmt.Errorf("zone %s: %w", id, err))
					return
				}
				if !yield(r, nil) || m.Seq == to {
					return
				}
				previous, from = r, m.Seq+1
			}
		}
		yield(record{}, fmt.Errorf("zone %s: %w: its tail points past itself", id, ErrDamaged))
	}
}

// next returns at least one record from a sequence at or after which one is known to have been stored.
func (s *Store) next(ctx context.Context, id ZoneID, from uint64) (batch []stored, err error) {
	began := time.Now()
	err = retry(ctx, readTimeout, nil, func(ctx context.Context) (err error) {
		batch, err = hedge(ctx, s, hedgeReplica, func(ctx context.Context) ([]stored, error) { return s.batch(ctx, id.stream(), id.subject(), from) })
		if err != nil || len(batch) > 0 {
			return err
		}
		// Either this replica is behind, or retention has taken the records meanwhile. A leader that has been deposed
		// is behind too, so only a denial that lasts is believed.
		m, err := s.getFromLeader(ctx, id.stream(), query{Seq: from, NextFor: id.subject()})
		if errors.Is(err, ErrNotFound) && time.Since(began) > lostAfter {
			return final(fmt.Errorf("%w: the records from %d on are gone", ErrDamaged, from))
		}
		batch = []stored{m}
		return err
	})
	return batch, err
}
