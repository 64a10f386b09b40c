package journal

import (
	"context"
	"errors"
	"fmt"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// Tail reads a zone's last record only. The history's ID names the stream that has it.
func (s *Store) Tail(ctx context.Context, id schema.ZoneID) (*schema.History, error) {
	if err := id.Check(); err != nil {
		return nil, err
	}
	t, err := retry(ctx, s.clock, readTimeout, func(ctx context.Context) (tail, error) {
		if t, err := s.follow(ctx, id, false); t.Seq != 0 || err != nil {
			return t, err
		}
		// A follower that has just come back lacks every zone that was made meanwhile.
		return s.follow(ctx, id, true)
	})
	return historyOf(t.id, t.Message, err)
}

func historyOf(id schema.ZoneID, m streams.Message, err error) (*schema.History, error) {
	var tail schema.Record
	if err == nil && m.Seq == 0 {
		err = schema.ErrNotFound
	} else if err == nil {
		tail, err = schema.Decode(m)
	}
	if err != nil {
		return nil, fmt.Errorf("zone %s: %w", id, err)
	}
	return &schema.History{
		Epoch: tail.Epoch, Owner: tail.Owner, Closed: tail.Kind == schema.Closing, Records: [][]byte{tail.Data}, ID: id, Last: tail, Written: m.Time,
	}, nil
}

// Load reads a zone from its last checkpoint on. It needs one replica of its stream and of its home, and no leader.
// With ErrDamaged it returns the records before the damage, or else the last one, unless that is unreadable too.
func (s *Store) Load(ctx context.Context, id schema.ZoneID) (*schema.History, error) {
	h, err := s.Tail(ctx, id)
	if err != nil || h.Last.Kind != schema.Ticks {
		return h, err
	}
	var records [][]byte
	err = s.scan(ctx, h.ID, h.Last.Base, h.Last.Seq, func(r schema.Record) bool {
		if records == nil && (r.Seq != h.Last.Base || r.Kind == schema.Ticks && id != schema.Queue) {
			return false
		}
		records = append(records, r.Data)
		return true
	})
	if err == nil && records == nil {
		err = fmt.Errorf("zone %s: %w: its last checkpoint is gone", id, schema.ErrDamaged)
	}
	if err != nil && !errors.Is(err, schema.ErrDamaged) {
		return nil, err
	}
	if records != nil {
		h.Records = records
	}
	return h, err
}

// scan gives a function a zone's records between two stream sequences, inclusive, while it asks for more. It checks
// that none is missing between them.
func (s *Store) scan(ctx context.Context, id schema.ZoneID, from, to uint64, each func(schema.Record) (more bool)) error {
	var previous schema.Record
	for from <= to {
		batch, err := s.next(ctx, id, from)
		if err != nil {
			return fmt.Errorf("zone %s: %w", id, err)
		}
		for _, m := range batch {
			r, err := schema.Decode(m)
			if err != nil {
				return fmt.Errorf("zone %s: %w", id, err)
			}
			if m.Seq > to || previous.Seq != 0 && r.Index != previous.Index+1 {
				return fmt.Errorf("zone %s: %w: a record before %d is missing", id, schema.ErrDamaged, m.Seq)
			}
			if !each(r) || m.Seq == to {
				return nil
			}
			previous, from = r, m.Seq+1
		}
	}
	return fmt.Errorf("zone %s: %w: its tail points past itself", id, schema.ErrDamaged)
}

// next returns at least one record from a sequence at or after which one is known to have been stored.
func (s *Store) next(ctx context.Context, id schema.ZoneID, from uint64) ([]streams.Message, error) {
	began := s.clock.Now()
	return retry(ctx, s.clock, readTimeout, func(ctx context.Context) ([]streams.Message, error) {
		if batch, err := s.log.ReadBatch(ctx, id.Stream(), id.Subject(schema.Records), from); err != nil || len(batch) > 0 {
			return batch, err
		}
		// Either this replica is behind, or retention has taken the records meanwhile. A leader that has been deposed
		// is behind too, so only a denial that lasts is believed.
		switch m, err := s.log.Read(ctx, id.Next(from, true)); {
		case err != nil || m.Seq != 0:
			return []streams.Message{m}, err
		case s.clock.Now()-began > streams.DeposedFor:
			return nil, final(fmt.Errorf("%w: the records from %d on are gone", schema.ErrDamaged, from))
		}
		return nil, errBehind
	})
}
