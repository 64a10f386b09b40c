package journal

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// A match that takes the id of an ended one goes on in the same subject, after the closing record and in the next
// epoch. Nothing is purged, so the fence holds, and the earlier journal is kept for its own retention.

// Earlier returns the matches that have had a zone's id before, oldest first.
func (s *Store) Earlier(ctx context.Context, id schema.ZoneID) ([]schema.Earlier, error) {
	all, _, err := s.notes(ctx, id)
	return all, err
}

// notes is Earlier, with the stream sequence of the last note that it has seen.
func (s *Store) notes(ctx context.Context, id schema.ZoneID) (all []schema.Earlier, last uint64, err error) {
	last, err = s.readTopic(ctx, id, schema.Reuses, func(r schema.Record) bool {
		// A note may be stored twice, and late.
		if len(r.Data) >= 8 && (len(all) == 0 || r.Base > all[len(all)-1].Closing) {
			all = append(all, schema.Earlier{Nonce: binary.LittleEndian.Uint64(r.Data), Request: r.Data[8:], Closing: r.Base})
		}
		return true
	})
	if err != nil {
		return nil, 0, fmt.Errorf("zone %s: %w", id, err)
	}
	return all, last, nil
}

// EarlierTail is Tail for the earlier match with a nonce.
func (s *Store) EarlierTail(ctx context.Context, id schema.ZoneID, nonce uint64) (*schema.History, error) {
	id, err := s.Locate(ctx, id)
	if err != nil {
		return nil, err
	}
	all, err := s.Earlier(ctx, id)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(e schema.Earlier) bool { return e.Nonce == nonce })
	if i < 0 {
		return nil, fmt.Errorf("zone %s: %w", id, schema.ErrNotFound)
	}
	m, err := s.read(ctx, streams.Query{Stream: id.Stream(), Seq: all[i].Closing, Leader: true})
	return historyOf(id, m, err)
}

// start returns the stream sequence from which a zone's subject belongs to the match of h.
func (s *Store) start(ctx context.Context, h *schema.History) (uint64, error) {
	all, err := s.Earlier(ctx, h.ID)
	from := uint64(1)
	for _, e := range all {
		if e.Closing < h.Last.Seq {
			from = e.Closing + 1
		}
	}
	return from, err
}

// Latest reports whether nothing follows h, by the word of the stream's leader. A replica that is behind may show
// the closing record of a journal after which another match has begun.
func (s *Store) Latest(ctx context.Context, h *schema.History) (bool, error) {
	next, err := s.log.Read(ctx, h.ID.Next(h.Last.Seq+1, true))
	return err == nil && next.Seq == 0, err
}
