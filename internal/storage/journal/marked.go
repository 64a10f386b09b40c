package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// Marked returns the zones that have markers, in order: all that are open, and a few that are not. Unlike Live, it
// reads no journal and remembers nothing. While a stream has no leader, it returns the zones of the others, and an error.
func (s *Store) Marked(ctx context.Context) ([]schema.ZoneID, error) {
	return s.gather(ctx, func(shard int) (marked []schema.ZoneID, err error) {
		markers, err := s.markers(ctx, shard)
		for subject := range markers {
			if id, topic := parseSubject(subject); topic != "" {
				marked = append(marked, id)
			}
		}
		return marked, err
	})
}

// markers counts the messages on each marker subject of a stream.
func (s *Store) markers(ctx context.Context, shard int) (map[string]uint64, error) {
	ctx, cancel := s.clock.WithTimeout(ctx, liveTimeout)
	defer cancel()
	markers, _, err := s.log.Subjects(ctx, schema.StreamName(shard), schema.Prefix(shard)+schema.Markers+".>")
	return markers, err
}

// gather lists the zones of all streams at once, so that one which does not answer costs the others none of their time.
// It returns the zones' homes, in order.
func (s *Store) gather(ctx context.Context, list func(shard int) ([]schema.ZoneID, error)) ([]schema.ZoneID, error) {
	count, undiscovered := s.discover(ctx)
	found, errs := make([][]schema.ZoneID, count), make([]error, count)
	var all scheduler.Group
	for shard := range count {
		all.Go(s.clock, func() {
			if found[shard], errs[shard] = list(shard); errs[shard] != nil {
				errs[shard] = fmt.Errorf("stream %s: %w", schema.StreamName(shard), errs[shard])
			}
		})
	}
	all.Wait(s.clock)
	zones := slices.Concat(found...)
	for i, id := range zones {
		zones[i] = id.Home()
	}
	slices.SortFunc(zones, compareIDs)
	return slices.Compact(zones), errors.Join(append(errs, undiscovered)...)
}

// IsOpen reports whether a zone has a journal that is not closed. It mends what a crash has left behind in any stream:
// markers of a closed journal, or a first record without its pointer.
func (s *Store) IsOpen(ctx context.Context, id schema.ZoneID) (bool, error) {
	count, err := s.discover(ctx)
	if err != nil {
		return false, err
	}
	likely, err := s.Locate(ctx, id)
	places := []schema.ZoneID{likely}
	for shard := schema.Shards - 1; shard < count; shard++ {
		if id.In(shard) != likely {
			places = append(places, id.In(shard))
		}
	}
	open := false
	for i := 0; i < len(places) && !open && err == nil; i++ {
		open, err = s.verify(ctx, places[i])
	}
	return open, err
}
