package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// errBehind is the failure of a read whose replica has turned out to be behind.
var errBehind = errors.New("a replica is behind")

// Confirmed reads the end of the journal that the match with a nonce has in a zone; with 0, that of the latest match.
// Other reads may come from a leader that has been deposed. This one is Closed, or fails with ErrNotFound, only if that
// is certain. A journal that it finds open may have closed.
func (s *Store) Confirmed(ctx context.Context, id schema.ZoneID, nonce uint64) (*schema.History, error) {
	return retry(ctx, s.clock, readTimeout, func(ctx context.Context) (*schema.History, error) {
		h, err := s.find(ctx, id, nonce)
		if err != nil && !errors.Is(err, errBehind) {
			err = final(err)
		}
		return h, err
	})
}

func (s *Store) find(ctx context.Context, id schema.ZoneID, nonce uint64) (*schema.History, error) {
	last, err := s.Load(ctx, id)
	if errors.Is(err, schema.ErrNotFound) {
		return nil, cmp.Or(s.confirmAbsent(ctx, id), err)
	} else if last == nil {
		return nil, err
	}
	id = last.ID
	lastNonce := nonceOf(last)
	if nonce != 0 && nonce == lastNonce { // no later match can change its own end
		return last, nil
	}
	if last.Closed {
		if err := s.confirm(ctx, id, schema.Records, last.Last.Seq); err != nil {
			return nil, err
		}
	}
	if nonce == 0 {
		return last, nil
	}
	notes, lastNote, err := s.notes(ctx, id)
	if err != nil {
		return nil, err
	}
	for _, e := range notes {
		switch {
		case e.Nonce == nonce:
			return s.closingOf(ctx, id, e)
		case e.Nonce == lastNonce && !last.Closed:
			return nil, errBehind
		}
	}
	if err := s.confirm(ctx, id, schema.Reuses, lastNote); err != nil {
		return nil, err
	}
	if lastNonce == 0 { // it has lost its settings, so it may be the one
		return last, nil
	}
	return nil, fmt.Errorf("zone %s: %w", id, schema.ErrNotFound)
}

// confirmAbsent confirms that a zone has no journal. A pointer may outlast its journal for a while.
func (s *Store) confirmAbsent(ctx context.Context, id schema.ZoneID) error {
	if err := s.confirm(ctx, id, schema.Records, 0); !errors.Is(err, errBehind) {
		return err
	}
	t, err := s.last(ctx, id)
	if err != nil || t.pointer == 0 || t.Seq != 0 {
		return cmp.Or(err, errBehind)
	}
	if err := s.confirm(ctx, t.id, schema.Records, 0); err != nil {
		return err
	}
	return s.confirm(ctx, id, schema.Records, t.pointer)
}

// closingOf reads an earlier match's last record. That is gone only if retention has moved the zone's first one past it.
func (s *Store) closingOf(ctx context.Context, id schema.ZoneID, e schema.Earlier) (*schema.History, error) {
	m, err := s.read(ctx, id.Next(e.Closing, false))
	if err == nil && m.Seq == 0 {
		return nil, errBehind
	} else if m.Seq > e.Closing {
		m = streams.Message{}
	}
	return historyOf(id, m, err)
}

// confirm writes a marker on the condition that a message, or with 0 none, is the last of a topic. Only the true leader
// can have that acknowledged.
func (s *Store) confirm(ctx context.Context, id schema.ZoneID, topic string, last uint64) error {
	marker := standIn(id).Write(schema.Markers, nil)
	marker.LastOf, marker.LastSeq = id.Subject(topic), last
	err := s.write(ctx, marker)
	if errors.Is(err, streams.ErrConflict) {
		return errBehind
	}
	return err
}

// standIn returns the one zone of an id's stream that takes the markers of all confirmations. The cluster looks for an owner
// for every marked zone until Live has removed its markers, which for each absent match that is asked about would cost
// dozens of reads. A match that has the same name is none the worse for more markers.
func standIn(id schema.ZoneID) schema.ZoneID {
	for n := 0; ; n++ {
		if z := (schema.ZoneID{Match: fmt.Sprint("confirm-", n), Zone: protocol.MainZone, Added: id.Added}); z.Stream() == id.Stream() {
			return z
		}
	}
}

// nonceOf returns 0 for a journal that has lost its settings.
func nonceOf(h *schema.History) uint64 {
	var first pb.Record
	if first.UnmarshalVTUnsafe(h.Records[0]) != nil {
		return 0
	}
	return first.Checkpoint.GetSpec().GetNonce()
}
