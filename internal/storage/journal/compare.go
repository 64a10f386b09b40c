package journal

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// Disagreement is where the event stream and the journals differ, as they do if one is older than the other.
type Disagreement struct {
	// Unannounced are matches whose journal is closed, and whose end may not be in the event stream. Each has the time up to
	// which retention may be the reason: that of the stream's last event.
	Unannounced map[string]time.Time
	// Reused are open matches whose id others have had before, with the same time.
	Reused map[string]time.Time
	// Unjournaled are matches that have key events, but no end and no journal.
	Unjournaled []string
}

// Compare lists the subjects of all streams, which takes their leaders and a while.
func (s *Store) Compare(ctx context.Context) (d Disagreement, err error) {
	// Events are listed first: a match has its journal before its first event, and keeps it past its last.
	events, state, err := s.awaitSubjects(ctx, schema.EventStream, ">")
	if err != nil {
		return d, err
	}
	d.Unannounced, d.Reused = map[string]time.Time{}, map[string]time.Time{}
	ended, journaled := map[string]bool{}, map[string]bool{}
	for subject := range events {
		if id, kind := parseSubject(subject); kind != "" {
			ended[id.Match] = ended[id.Match] || kind == protocol.EventEnded
		}
	}
	count, err := s.Count(ctx)
	if err != nil {
		return d, err
	}
	// The added streams come first, since what a home stream has of their matches is only a pointer.
	elsewhere := map[string]bool{}
	for shard := count - 1; shard >= 0; shard-- {
		subjects, _, err := s.awaitSubjects(ctx, schema.StreamName(shard), schema.Prefix(shard)+"*.*."+protocol.MainZone)
		if err != nil {
			return d, err
		}
		for _, subject := range slices.Sorted(maps.Keys(subjects)) {
			id, kind := parseSubject(subject)
			if kind != schema.Records || id.Added == 0 && elsewhere[id.Match] {
				continue
			}
			closed, reused := subjects[id.Subject(schema.Markers)] == 0, subjects[id.Subject(schema.Reuses)] > 0
			if id.Added != 0 && (closed || subjects[subject] > 1) { // a lone first record may have lost the race
				elsewhere[id.Match] = true
			} else if id.Added == 0 && count > schema.Shards && closed && !ended[id.Match] {
				if at, err := s.Locate(ctx, id); err != nil {
					return d, err
				} else if at != id {
					continue
				}
			}
			journaled[id.Match] = true
			// The subjects do not tell whose end the stream has, of the matches that have had an id.
			switch {
			case closed && (reused || !ended[id.Match]):
				d.Unannounced[id.Match] = s.unlessLost(id.Match, state.LastTime)
			case reused:
				d.Reused[id.Match] = s.unlessLost(id.Match, state.LastTime)
			}
		}
	}
	for match, over := range ended {
		if !over && !journaled[match] {
			d.Unjournaled = append(d.Unjournaled, match)
		}
	}
	slices.Sort(d.Unjournaled)
	return d, nil
}

// awaitSubjects is Log.Subjects, through elections.
func (s *Store) awaitSubjects(ctx context.Context, stream, filter string) (all map[string]uint64, state streams.State, err error) {
	all, err = retry(ctx, s.clock, liveTimeout, func(ctx context.Context) (all map[string]uint64, err error) {
		all, state, err = s.log.Subjects(ctx, stream, filter)
		return all, err
	})
	return all, state, err
}

// unlessLost returns the zero time for a match that is known to have lost a key event to damage.
func (s *Store) unlessLost(match string, t time.Time) time.Time {
	if _, lost := s.lostEvents.Load(match); lost {
		return time.Time{}
	}
	return t
}

// EventsKeptSince returns the time before which a match's key events may have been removed to make room, as 0.1.0 did.
func (s *Store) EventsKeptSince(ctx context.Context, match string) (time.Time, error) {
	_, state, err := s.awaitSubjects(ctx, schema.EventStream, "")
	switch {
	case state.FirstSeq <= 1:
		return time.Time{}, err
	case state.Messages == 0:
		return s.unlessLost(match, state.LastTime), err
	}
	return s.unlessLost(match, state.FirstTime), err
}

// tailOf is EarlierTail if the nonce is that of an earlier match, and otherwise Tail.
func (s *Store) tailOf(ctx context.Context, id schema.ZoneID, nonce uint64) (*schema.History, error) {
	// The tail is read first, since the note of an earlier match comes before any record of the next.
	h, err := s.Tail(ctx, id)
	if err != nil {
		return nil, err
	}
	earlier, err := s.Earlier(ctx, id)
	if slices.ContainsFunc(earlier, func(e schema.Earlier) bool { return e.Nonce == nonce }) {
		return s.EarlierTail(ctx, id, nonce)
	}
	return h, err
}

// Since yields every readable record that a zone of the match with a nonce has stored from a time on, and passes over
// any damage between them.
func (s *Store) Since(ctx context.Context, id schema.ZoneID, nonce uint64, t time.Time) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		h, err := s.tailOf(ctx, id, nonce)
		var first streams.Message
		var start uint64
		if err == nil {
			id = h.ID
			start, err = s.start(ctx, h)
		}
		if err == nil && !t.IsZero() {
			first, err = s.read(ctx, streams.Query{Stream: id.Stream(), NextFor: id.Subject(schema.Records), Since: t})
			first.Seq = cmp.Or(first.Seq, h.Last.Seq+1)
		}
		for from := max(first.Seq, start); err == nil && from <= h.Last.Seq; {
			var batch []streams.Message
			if batch, err = s.next(ctx, id, from); err != nil {
				break
			}
			for _, m := range batch {
				if r, err := schema.Decode(m); err == nil && m.Seq <= h.Last.Seq && !yield(r.Data, nil) {
					return
				}
				from = m.Seq + 1
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}
