package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A zone that is not closed has markers: empty messages on a subject of their own, one before its first record
// and one after each checkpoint, which shows that it is still running. They are purged when it closes.

const (
	// recheckAfter is three checkpoints: a zone that has gained no marker for so long may have closed.
	recheckAfter = 30 * time.Second
	liveTimeout  = 2 * time.Second
)

// abandonAfter is how long a marker may wait for its zone's first record.
var abandonAfter = 10 * time.Minute

// sighting is the last sign that a zone was open.
type sighting struct {
	markers uint64
	at      time.Time
}

// mark waits for no answer: the next checkpoint repeats it.
func (s *Store) mark(id ZoneID) { _ = s.nc.Publish(id.marker(), nil) }

// unmark tries once: Live repeats it.
func (s *Store) unmark(ctx context.Context, id ZoneID, before uint64) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_ = CallJetStream(ctx, s.nc, "STREAM.PURGE."+id.stream(), jetstream.StreamPurgeRequest{Subject: id.marker(), Sequence: before}, nil)
}

// Live returns the zones that are not closed, in order. Its cost does not grow with the closed ones.
// A zone whose owner died in the act of closing it may be named for another 30 s.
// While a stream has no leader, Live returns the zones of the others, and an error.
func (s *Store) Live(ctx context.Context) ([]ZoneID, error) {
	s.liveMu.Lock()
	defer s.liveMu.Unlock()
	var live []ZoneID
	var errs []error
	for shard := range Shards {
		if err := s.refresh(ctx, shard); err != nil {
			errs = append(errs, fmt.Errorf("stream %s: %w", StreamName(shard), err))
			continue
		}
		for id := range s.seen[shard] {
			live = append(live, id)
		}
	}
	slices.SortFunc(live, func(a, b ZoneID) int { return cmp.Or(cmp.Compare(a.Match, b.Match), cmp.Compare(a.Zone, b.Zone)) })
	return live, errors.Join(errs...)
}

func (s *Store) refresh(ctx context.Context, shard int) error {
	markers, err := s.markers(ctx, shard)
	if err != nil {
		return err
	}
	seen := make(map[ZoneID]sighting, len(markers))
	for id, count := range markers {
		last, known := s.seen[shard][id]
		switch {
		case known && count > last.markers:
			last.at = time.Now()
		case !known || count < last.markers || time.Since(last.at) > recheckAfter:
			open, err := s.verify(ctx, id)
			if err != nil {
				return err
			}
			if !open {
				continue
			}
			last.at = time.Now()
		}
		seen[id] = sighting{count, last.at}
	}
	s.seen[shard] = seen
	return nil
}

func (s *Store) markers(ctx context.Context, shard int) (map[ZoneID]uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	subjects, _, err := s.subjects(ctx, StreamName(shard), prefix(shard)+"live.>")
	markers := map[ZoneID]uint64{}
	for subject, count := range subjects {
		if id, kind := parseSubject(subject); kind != "" {
			markers[id] = count
		}
	}
	return markers, err
}

// verify reports whether a marked zone is open, and removes markers that a crash left behind.
func (s *Store) verify(ctx context.Context, id ZoneID) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	// The leader answers in JSON, which is slow for a whole state, so it is asked only before markers are removed.
	if m, err := s.get(ctx, id.stream(), query{LastFor: id.subject()}); err == nil {
		if tail, err := decode(m); err == nil && tail.Kind != Closing {
			return true, nil
		}
	}
	// The marker is read first, so that a purge up to it cannot take a later Create's.
	marker, err := s.getFromLeader(ctx, id.stream(), query{LastFor: id.marker()})
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	m, err := s.getFromLeader(ctx, id.stream(), query{LastFor: id.subject()})
	if errors.Is(err, ErrNotFound) {
		if time.Since(marker.Time) > abandonAfter {
			s.unmark(ctx, id, marker.Seq+1)
		}
		return false, nil
	}
	if err != nil {
		return false, err
	}
	// A tail that this node cannot read stays listed, so that whoever loads it reports why.
	if tail, err := decode(m); err == nil && tail.Kind == Closing {
		s.unmark(ctx, id, marker.Seq+1)
		return false, nil
	}
	return true, nil
}
