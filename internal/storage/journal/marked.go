package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// Marked returns the zones that have markers, in order: all that are open, and a few that are not. Unlike Live, it
// reads no journal and remembers nothing. While a stream has no leader, it returns the zones of the others, and an error.
func (s *Store) Marked(ctx context.Context) ([]schema.ZoneID, error) {
	var marked []schema.ZoneID
	count, err := s.discover(ctx)
	errs := []error{err}
	for shard := range count {
		listing, cancel := s.clock.WithTimeout(ctx, liveTimeout)
		markers, _, err := s.log.Subjects(listing, schema.StreamName(shard), schema.Prefix(shard)+schema.Markers+".>")
		cancel()
		if err != nil {
			errs = append(errs, fmt.Errorf("stream %s: %w", schema.StreamName(shard), err))
		}
		for subject := range markers {
			if id, topic := parseSubject(subject); topic != "" {
				marked = append(marked, id.Home())
			}
		}
	}
	slices.SortFunc(marked, compareIDs)
	return slices.Compact(marked), errors.Join(errs...)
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
