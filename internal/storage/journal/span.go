package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// leaderWithin is how long a read that can do without a stream's leader waits for one.
const leaderWithin = 3 * time.Second

// A Span is all that a zone's stream keeps of one match.
type Span struct {
	Spec     *pb.Spec // nil if the journal has lost it
	From, To uint64   // the stream sequences of the oldest checkpoint and of the last record
}

// Span finds the journal of the match with a nonce, or with 0 that of the latest. It writes nothing.
func (s *Store) Span(ctx context.Context, id schema.ZoneID, nonce uint64) (Span, error) {
	h, err := s.loadNewest(ctx, id)
	if h != nil && nonce != 0 && nonceOf(h) != nonce {
		damage := err
		if h, err = s.EarlierTail(ctx, id, nonce); errors.Is(err, schema.ErrNotFound) {
			err = cmp.Or(damage, err)
		}
	}
	if err != nil {
		return Span{}, err
	}
	start, err := s.start(ctx, h)
	if err != nil {
		return Span{}, err
	}
	var first pb.Record
	_ = first.UnmarshalVT(h.Records[0]) // damage is for the reader to report
	span := Span{Spec: first.Checkpoint.GetSpec(), To: h.Last.Seq}
	err = s.scan(ctx, h.ID, start, span.To, func(r schema.Record) bool {
		if r.Kind != schema.Ticks {
			span.From = r.Seq
		}
		return span.From == 0
	})
	if err == nil && span.From == 0 {
		err = fmt.Errorf("zone %s: %w: no checkpoint is left", id, schema.ErrDamaged)
	}
	return span, err
}

// loadNewest is Load from a replica that has all that the leader has, if there is a leader.
func (s *Store) loadNewest(ctx context.Context, id schema.ZoneID) (*schema.History, error) {
	if err := id.Check(); err != nil {
		return nil, err
	}
	asking, cancel := s.clock.WithTimeout(ctx, leaderWithin)
	newest, _ := s.last(asking, id)
	cancel()
	return retry(ctx, s.clock, readTimeout, func(ctx context.Context) (*schema.History, error) {
		h, err := s.Load(ctx, id)
		if err != nil {
			return h, final(err)
		} else if newest.Seq != 0 && (h.ID != newest.id || h.Last.Seq < newest.Seq) {
			return nil, errBehind
		}
		return h, nil
	})
}

// Scan gives a function the records of a Span from one on, while it asks for more. It fails if that record is gone.
func (s *Store) Scan(ctx context.Context, id schema.ZoneID, from, to uint64, each func(schema.Record) (more bool)) error {
	id, err := s.Locate(ctx, id)
	if err != nil {
		return err
	}
	began := false
	err = s.scan(ctx, id, from, to, func(r schema.Record) bool {
		began = began || r.Seq == from
		return began && each(r)
	})
	if err == nil && !began {
		return fmt.Errorf("zone %s: %w: record %d is gone", id, schema.ErrDamaged, from)
	}
	return err
}
