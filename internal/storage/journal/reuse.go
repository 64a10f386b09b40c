package journal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// A match that takes the id of an ended one goes on in the same subject, after the closing record and in the next
// epoch. Nothing is purged, so the fence holds, and the earlier journal is kept for its own retention.

// Earlier returns the matches that have had a zone's id before, oldest first.
func (s *Store) Earlier(ctx context.Context, id schema.ZoneID) (all []schema.Earlier, err error) {
	err = s.readTopic(ctx, id, schema.Reuses, func(r schema.Record) bool {
		// A note may be stored twice, and late.
		if len(r.Data) >= 8 && (len(all) == 0 || r.Base > all[len(all)-1].Closing) {
			all = append(all, schema.Earlier{Nonce: binary.LittleEndian.Uint64(r.Data), Request: r.Data[8:], Closing: r.Base})
		}
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("zone %s: %w", id, err)
	}
	return all, nil
}

// EarlierTail is Tail for the earlier match with a nonce.
func (s *Store) EarlierTail(ctx context.Context, id schema.ZoneID, nonce uint64) (*schema.History, error) {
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

// Forgotten confirms EarlierTail's ErrNotFound, which a replica that is behind gives too. Current is the nonce of the
// match whose records the caller has just found to be the last. The marker that this leaves does no harm: see Absent.
func (s *Store) Forgotten(ctx context.Context, id schema.ZoneID, nonce, current uint64) bool {
	last, err := s.read(ctx, id.Last(schema.Reuses, true))
	if err != nil || nonce == current {
		return false
	}
	all, err := s.Earlier(ctx, id)
	if note, unreadable := schema.Decode(last); err != nil || unreadable == nil && (len(all) == 0 || all[len(all)-1].Closing < note.Base) {
		return false // the two reads have gone to different replicas
	}
	for _, e := range all {
		switch e.Nonce {
		case current:
			return false
		case nonce:
			first, err := s.read(ctx, id.Next(1, true))
			return err == nil && first.Seq > e.Closing
		}
	}
	// Only a leader that has not been deposed can say that there is no later note.
	confirm := id.Write(schema.Markers, nil)
	confirm.LastOf, confirm.LastSeq = id.Subject(schema.Reuses), last.Seq
	_, err = s.log.Append(ctx, confirm)
	return err == nil
}

// StillOpen confirms that a zone's journal is not closed. It writes a marker, and reads on from the tail as far as that,
// which no replica that is behind can show.
func (s *Store) StillOpen(ctx context.Context, id schema.ZoneID) bool {
	h, err := s.Tail(ctx, id)
	if err != nil || h.Closed {
		return false
	}
	marker, err := s.log.Append(ctx, id.Write(schema.Markers, nil))
	if err != nil {
		return false
	}
	from := h.Last.Seq + 1
	open, _ := retry(ctx, s.clock, readTimeout, func(ctx context.Context) (bool, error) {
		batch, err := s.log.ReadBatch(ctx, id.Stream(), id.Subject("*"), from)
		for _, m := range batch {
			if m.Subject == id.Subject(schema.Records) && !schema.Running(m) {
				return false, nil
			}
			from = m.Seq + 1
		}
		if err == nil && from <= marker {
			err = errors.New("a replica is behind")
		}
		return err == nil, err
	})
	return open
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
