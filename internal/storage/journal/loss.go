package journal

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// Loss is a run of records that a damaged file has cost a stream.
type Loss struct {
	Stream string `json:"stream"`
	// After is the sequence of the last record before the run.
	After uint64 `json:"after"`
	// Subject is set if the run is one record whose subject can be trusted.
	Subject string `json:"subject,omitempty"`
}

// NewLoss describes a run of bad bytes, with the subject and the data that it seems to hold if it is one record.
func NewLoss(stream string, after uint64, subject string, data []byte) Loss {
	l := Loss{Stream: stream, After: after, Subject: subject}
	id, kind := parseSubject(subject)
	_, err := schema.Decode(streams.Message{Data: data})
	intact := err == nil || schema.PointsTo(streams.Message{Data: data}) != 0
	// A zone's record has a checksum of its own. If that holds, the bad byte may be in the subject.
	if stream != schema.EventStream && kind != schema.Markers && kind != schema.Pages && (kind != schema.Records || id.Stream() != stream || intact) {
		l.Subject = ""
	}
	return l
}

// Match returns the match that the lost record was of, or "" if that is not known.
func (l Loss) Match() string {
	id, _ := parseSubject(l.Subject)
	return id.Match
}

// Isolate returns the open zones that a loss may have taken a needed record from. A later record shows such a loss by
// its number. A zone that has none gets one here, so that it cannot go on as if the lost one had never been written.
func (s *Store) Isolate(ctx context.Context, l Loss) (damaged []schema.ZoneID, err error) {
	if l.Stream == schema.EventStream {
		s.lostEvents.Store(l.Match(), true)
		return nil, nil
	}
	if !s.relinked {
		if err := s.RestorePointers(ctx); err != nil {
			return nil, err
		}
		s.relinked = true
	}
	only, kind := parseSubject(l.Subject)
	if kind == schema.Pages {
		return nil, nil // whoever needs the page misses it by its number
	}
	suspects := []schema.ZoneID{only}
	if kind != schema.Records {
		if suspects, err = s.zonesIn(ctx, l.Stream); err != nil {
			return nil, err
		}
	}
	for _, id := range suspects {
		if at, err := s.Locate(ctx, id.Home()); err != nil {
			return nil, err
		} else if at != id {
			continue // its journal is in another stream
		}
		h, err := s.Load(ctx, id)
		switch {
		case errors.Is(err, schema.ErrDamaged):
			err = nil
		case errors.Is(err, schema.ErrNotFound) && kind == schema.Markers:
			continue
		case errors.Is(err, schema.ErrNotFound):
			err = s.breakAfter(ctx, id, schema.Record{})
		case err != nil:
		case h.Closed:
			continue
		case kind == schema.Markers || h.Last.Seq > l.After:
			_, _ = s.log.Append(ctx, id.Mark()) // the loss may have taken its marker
			continue
		default:
			err = s.breakAfter(ctx, id, h.Last)
		}
		if err != nil {
			return nil, err
		}
		damaged = append(damaged, id.Home())
	}
	return damaged, nil
}

// zonesIn returns the zones of which a stream has a record or a marker.
func (s *Store) zonesIn(ctx context.Context, stream string) ([]schema.ZoneID, error) {
	subjects, _, err := s.awaitSubjects(ctx, stream, ">")
	zones := map[schema.ZoneID]bool{}
	for subject := range subjects {
		if id, kind := parseSubject(subject); kind == schema.Records || kind == schema.Markers {
			zones[id] = true
		}
	}
	return slices.SortedFunc(maps.Keys(zones), compareIDs), err
}

// Abandon gives a zone that has lost its whole journal a damaged one, so that a node takes it over and ends it.
// A zone that has a journal only gets a marker.
func (s *Store) Abandon(ctx context.Context, id schema.ZoneID) error {
	id, err := s.Locate(ctx, id)
	if err == nil {
		err = s.breakAfter(ctx, id, schema.Record{})
	}
	if err != nil {
		return err
	}
	return s.Link(ctx, id, 0)
}

// breakAfter appends a record that skips a number and holds no valid message, unless another has been written since tail.
func (s *Store) breakAfter(ctx context.Context, id schema.ZoneID, tail schema.Record) error {
	if err := s.write(ctx, id.Write(schema.Markers, nil)); err != nil {
		return err
	}
	r := schema.Record{Entry: schema.Entry{Epoch: tail.Epoch, Owner: tail.Owner, Data: []byte{0}}, Index: tail.Index + 2, Base: tail.LoadFrom()}
	w := id.Write(schema.Records, r.Encode())
	w.LastOf, w.LastSeq = w.Subject, tail.Seq
	if err := s.write(ctx, w); !errors.Is(err, streams.ErrConflict) {
		return err
	}
	return nil
}
