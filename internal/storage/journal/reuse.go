package journal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
)

// A match that takes the id of an ended one goes on in the same subject, after the closing record and in the next
// epoch. Nothing is purged, so the fence holds, and the earlier journal is kept for its own retention.

const earlierKind = "earlier"

func (id ZoneID) earlier() string {
	return prefix(id.shard()) + earlierKind + "." + id.Match + "." + id.Zone
}

// Earlier is a closed journal whose id a later match has taken.
type Earlier struct {
	Nonce   uint64
	Request []byte // the digest of the request that made it

	closing uint64 // the stream sequence of its last record
}

// Recreate is Create for a zone whose journal is closed. It fails with ErrExists if anything was written after h.
func (s *Store) Recreate(ctx context.Context, h *History, earlier Earlier, owner string, checkpoint []byte) (*Writer, error) {
	if !h.Closed {
		return nil, fmt.Errorf("zone %s: %w", h.id, ErrExists)
	}
	store := func(subject string, data []byte) error {
		return retry(ctx, writeTimeout, nil, func(ctx context.Context) error {
			_, err := s.publish(ctx, &nats.Msg{Subject: subject, Data: data})
			return err
		})
	}
	note := record{Entry: Entry{Kind: Closing}, base: h.tail.seq}
	note.Data = append(binary.LittleEndian.AppendUint64(nil, earlier.Nonce), earlier.Request...)
	if err := store(h.id.earlier(), note.encode()); err != nil {
		return nil, fmt.Errorf("zone %s: %w", h.id, err)
	}
	// Live may take the first marker for the closed journal's, but Append follows this checkpoint with another.
	return s.create(ctx, h.id, owner, h.tail, checkpoint)
}

// Earlier returns the matches that have had a zone's id before, oldest first.
func (s *Store) Earlier(ctx context.Context, id ZoneID) (all []Earlier, err error) {
	if err := id.check(); err != nil {
		return nil, err
	}
	var last stored
	err = retry(ctx, readTimeout, nil, func(ctx context.Context) (err error) {
		if last, err = s.getFromLeader(ctx, id.stream(), query{LastFor: id.earlier()}); errors.Is(err, ErrNotFound) {
			return nil
		}
		for from := uint64(1); err == nil && from <= last.Seq; {
			var batch []stored
			start := from
			batch, err = hedge(ctx, s, hedgeReplica, func(ctx context.Context) ([]stored, error) { return s.batch(ctx, id.stream(), id.earlier(), start) })
			if err == nil && len(batch) == 0 {
				return errors.New("a replica is behind")
			}
			for _, m := range batch {
				from = m.Seq + 1
				// A note may be stored twice, and late.
				if r, err := decode(m); err == nil && len(r.Data) >= 8 && (len(all) == 0 || r.base > all[len(all)-1].closing) {
					all = append(all, Earlier{binary.LittleEndian.Uint64(r.Data), r.Data[8:], r.base})
				}
			}
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("zone %s: %w", id, err)
	}
	return all, nil
}

// EarlierTail is Tail for the earlier match with a nonce.
func (s *Store) EarlierTail(ctx context.Context, id ZoneID, nonce uint64) (*History, error) {
	all, err := s.Earlier(ctx, id)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(e Earlier) bool { return e.Nonce == nonce })
	if i < 0 {
		return nil, fmt.Errorf("zone %s: %w", id, ErrNotFound)
	}
	var m stored
	err = retry(ctx, readTimeout, nil, func(ctx context.Context) (err error) {
		if m, err = s.getFromLeader(ctx, id.stream(), query{Seq: all[i].closing}); errors.Is(err, ErrNotFound) {
			return final(err)
		}
		return err
	})
	return historyOf(id, m, err)
}

// start returns the stream sequence from which a zone's subject belongs to the match of h.
func (s *Store) start(ctx context.Context, h *History) (uint64, error) {
	all, err := s.Earlier(ctx, h.id)
	from := uint64(1)
	for _, e := range all {
		if e.closing < h.tail.seq {
			from = e.closing + 1
		}
	}
	return from, err
}

// Latest reports whether nothing follows h, by the word of the stream's leader. A replica that is behind may show
// the closing record of a journal after which another match has begun.
func (s *Store) Latest(ctx context.Context, h *History) (bool, error) {
	_, err := s.getFromLeader(ctx, h.id.stream(), query{Seq: h.tail.seq + 1, NextFor: h.id.subject()})
	if errors.Is(err, ErrNotFound) {
		return true, nil
	}
	return false, err
}
