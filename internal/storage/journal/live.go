package journal

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// A zone that is not closed has markers: empty messages on a subject of their own, one before its first record
// and one after each checkpoint, which shows that it is still running. They are purged when it closes.

const (
	// recheckAfter is three checkpoints: a zone that has gained no marker for so long may have closed.
	recheckAfter = 30 * time.Second
	liveTimeout  = 2 * time.Second
	// abandonAfter is how long a marker may wait for its zone's first record.
	abandonAfter = 10 * time.Minute
)

// openZones has the last sign that each zone of a shard was open. It is replaced, and never changed.
type openZones map[schema.ZoneID]lastSeen

type lastSeen struct {
	markers uint64
	at      time.Duration
}

// Live returns the zones that are not closed, in order. Its cost does not grow with the closed ones.
// A zone whose owner died in the act of closing it may be named for another 30 s.
// While a stream has no leader, Live returns the zones of the others, and an error.
func (s *Store) Live(ctx context.Context) ([]schema.ZoneID, error) {
	return s.gather(ctx, func(shard int) ([]schema.ZoneID, error) {
		open, err := s.refresh(ctx, shard)
		return slices.Collect(maps.Keys(open)), err
	})
}

func compareIDs(a, b schema.ZoneID) int {
	return cmp.Or(cmp.Compare(a.Match, b.Match), cmp.Compare(a.Zone, b.Zone))
}

func (s *Store) refresh(ctx context.Context, shard int) (openZones, error) {
	markers, err := s.markers(ctx, shard)
	if err != nil {
		return nil, err
	}
	before, open := *cmp.Or(s.live[shard].Load(), new(openZones)), make(openZones, len(markers))
	for _, subject := range slices.Sorted(maps.Keys(markers)) {
		id, topic := parseSubject(subject)
		count := markers[subject]
		switch last, known := before[id]; {
		case topic == "":
		case known && count > last.markers:
			open[id] = lastSeen{count, s.clock.Now()}
		case known && count == last.markers && s.clock.Now()-last.at <= recheckAfter:
			open[id] = last
		default:
			if isOpen, err := s.verify(ctx, id); err != nil {
				return nil, err
			} else if isOpen {
				open[id] = lastSeen{count, s.clock.Now()}
			}
		}
	}
	s.live[shard].Store(&open)
	return open, nil
}

// linked reports whether an open journal is its zone's. It finishes the work of a creator that died after the first record.
func (s *Store) linked(ctx context.Context, id schema.ZoneID, last streams.Message) (bool, error) {
	if r, err := schema.Decode(last); id.Added == 0 || err != nil || r.Index > 0 {
		return true, nil
	}
	if at, err := s.Locate(ctx, id.Home()); at == id || err != nil {
		return err == nil, err
	}
	err := s.Link(ctx, id, last.Seq)
	if errors.Is(err, schema.ErrExists) {
		return false, nil
	}
	return err == nil, err
}

// verify reports whether a marked zone is open, and removes markers that a crash left behind.
func (s *Store) verify(ctx context.Context, id schema.ZoneID) (bool, error) {
	ctx, cancel := s.clock.WithTimeout(ctx, liveTimeout)
	defer cancel()
	// The leader answers in JSON, which is slow for a whole state, so it is asked only before markers are removed.
	if m, err := s.log.Read(ctx, id.Last(schema.Records, false)); err == nil && schema.Running(m) {
		return s.linked(ctx, id, m)
	}
	// The marker is read first, so that a purge up to it cannot take a later Create's.
	marker, err := s.log.Read(ctx, id.Last(schema.Markers, true))
	if marker.Seq == 0 || err != nil {
		return false, err
	}
	m, err := s.log.Read(ctx, id.Last(schema.Records, true))
	if m.Seq == 0 && marker.Age <= abandonAfter || err != nil {
		return false, err
	}
	// A tail that this node cannot read stays listed, so that whoever loads it reports why.
	if tail, _ := schema.Decode(m); m.Seq != 0 && tail.Kind != schema.Closing && schema.PointsTo(m) == 0 {
		return s.linked(ctx, id, m)
	}
	ctx, cancel = s.clock.WithTimeout(ctx, streams.WriteTimeout)
	defer cancel()
	_ = s.log.Purge(ctx, id.Unmark(marker.Seq+1)) // the next listing repeats it
	return false, nil
}
