package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// A journal in an added stream counts only while its home stream points to it. Two rules keep it so:
//
//   - Whoever writes or follows the journal's first record then stores a pointer, before the zone runs.
//   - The cleaner deletes a pointer only up to one that it had read before it found the journal gone.
//
// A first record whose pointer lost the race is deleted by whoever learns of that.

// A tail is a zone's last message, which may be none, and where that was looked for.
type tail struct {
	streams.Message
	id      schema.ZoneID
	pointer uint64 // the sequence of the pointer that led there, or 0
}

// follow makes one attempt to read a zone's last record, through its pointer if it has one.
func (s *Store) follow(ctx context.Context, id schema.ZoneID, fromLeader bool) (t tail, err error) {
	t.id = id
	t.Message, err = s.log.Read(ctx, id.Last(schema.Records, fromLeader))
	if shard := schema.PointsTo(t.Message); shard != 0 && err == nil {
		s.sawShard(shard)
		t.id.Added, t.pointer = shard, t.Seq
		t.Message, err = s.log.Read(ctx, t.id.Last(schema.Records, fromLeader))
	}
	return t, err
}

// last is follow from the leaders, through elections.
func (s *Store) last(ctx context.Context, id schema.ZoneID) (tail, error) {
	return retry(ctx, s.clock, readTimeout, func(ctx context.Context) (tail, error) { return s.follow(ctx, id, true) })
}

// Locate returns an id that names the stream of the zone's journal, or its home if it has none. Any replica may answer.
func (s *Store) Locate(ctx context.Context, id schema.ZoneID) (schema.ZoneID, error) {
	if err := id.Check(); err != nil || id.Added != 0 {
		return id, err
	}
	m, err := s.read(ctx, id.Last(schema.Records, false))
	if m.Seq == 0 && err == nil {
		m, err = s.read(ctx, id.Last(schema.Records, true))
	}
	id.Added = schema.PointsTo(m)
	return id, err
}

// Shard says where a new journal would go, given the zone's protocol.ZoneKey. One that was made before the last streams
// were added may be elsewhere, so this is only a hint, for placement.
func (s *Store) Shard(key string) int { return schema.Choose(key, s.known()) }

// Place returns an id that names the stream in which to create the zone's journal. A stale answer only makes that fail.
func (s *Store) Place(ctx context.Context, id schema.ZoneID) (schema.ZoneID, error) {
	if err := id.Check(); err != nil || s.known() == schema.Shards {
		return id, err
	}
	m, err := s.read(ctx, id.Last(schema.Records, false))
	if m.Seq != 0 || err != nil {
		id.Added = schema.PointsTo(m)
		return id, err
	}
	return id.In(s.Shard(protocol.ZoneKey(id.Match, id.Zone))), nil
}

// Link stores a pointer to a journal that has begun in an added stream. It fails with ErrExists if the zone's journal is
// elsewhere, and then deletes this one up to its first record, unless that is given as 0.
func (s *Store) Link(ctx context.Context, id schema.ZoneID, first uint64) error {
	if id.Added == 0 {
		return nil
	}
	home, last := id.Home(), streams.Message{}
	linked, err := retry(ctx, s.clock, readTimeout, func(ctx context.Context) (linked bool, err error) {
		if last.Seq != 0 && schema.PointsTo(last) != id.Added {
			err = s.confirm(ctx, home, schema.Records, last.Seq)
		} else {
			linked, err = true, s.write(ctx, id.Pointer(last.Seq))
		}
		if errors.Is(err, streams.ErrConflict) || errors.Is(err, errBehind) {
			last, _ = s.read(ctx, home.Last(schema.Records, true)) // without it, the next write is refused again
			return false, errBehind
		}
		return linked, err
	})
	if linked || err != nil {
		return err
	}
	if first != 0 {
		ctx, cancel := s.clock.WithTimeout(ctx, streams.WriteTimeout)
		defer cancel()
		_ = s.log.Purge(ctx, streams.Purge{Stream: id.Stream(), Filter: id.Subject("*"), Before: first + 1}) // Live repeats it
	}
	return fmt.Errorf("zone %s: %w", id, schema.ErrExists)
}

// RestorePointers stores a pointer to every journal that has lost its own, as to a damaged file.
func (s *Store) RestorePointers(ctx context.Context) error {
	count, err := s.Count(ctx)
	if count == schema.Shards || err != nil {
		return err
	}
	homes := map[schema.ZoneID]bool{}
	for shard := range count {
		subjects, _, err := s.awaitSubjects(ctx, schema.StreamName(shard), schema.Prefix(shard)+schema.Records+".>")
		if err != nil {
			return err
		}
		for _, subject := range slices.Sorted(maps.Keys(subjects)) {
			id, _ := parseSubject(subject)
			if shard < schema.Shards {
				homes[id] = true
			} else if !homes[id.Home()] && subjects[subject] > 1 { // a lone record may have lost the race, which Live finds out
				if err := s.Link(ctx, id, 0); err != nil && !errors.Is(err, schema.ErrExists) {
					return err
				}
			}
		}
	}
	return nil
}
