package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

const (
	// MaxPart is the most bytes of one part. In base64 it fits the 1 MB that NATS takes by default.
	MaxPart = 256 << 10
	// KeepUploads is how long a part waits for the push that names it.
	KeepUploads = time.Hour
)

// Split cuts a module into parts, and adds them to a map.
func Split(module []byte, parts map[Hash][]byte) File {
	f := File{Hash: HashOf(module), Size: len(module)}
	for part := range slices.Chunk(module, MaxPart) {
		h := HashOf(part)
		f.Parts, parts[h] = append(f.Parts, h), part
	}
	return f
}

// Upload stores one part, unless it is there.
func (s *Store) Upload(ctx context.Context, part []byte) (Hash, error) {
	if err := s.Create(ctx); err != nil {
		return "", err
	}
	h := HashOf(part)
	return h, s.keep(ctx, s.Index(), h, part)
}

// Create makes the Stream, unless it exists.
func (s *Store) Create(ctx context.Context) error {
	if s.room.Load() > 0 {
		return nil
	}
	return s.retry(ctx, func(ctx context.Context) error {
		bytes, err := s.prepare(ctx)
		if err == nil { // the rest is for the log, which must take the entries that make room
			s.room.Store(max(bytes/MaxPart*7/8, 1))
		}
		return err
	})
}

// keep makes sure that the store has a part, and that no sweep up to x takes it.
func (s *Store) keep(ctx context.Context, x *Index, h Hash, part []byte) error {
	subject := partPrefix + string(h)
	for {
		last, err := s.readPart(ctx, h, true)
		intact := last.Seq != 0 && HashOf(last.Data) == h
		if err != nil || intact && (x.parts()[h] || last.Seq > x.swept && last.Age < KeepUploads/2) {
			return err
		}
		if last.Seq == 0 {
			if err := s.checkRoom(ctx); err != nil {
				return err
			}
		}
		seq, err := s.append(ctx, subject, last.Seq, part)
		switch {
		case errors.Is(err, streams.ErrConflict):
		case err != nil || last.Seq == 0:
			return err
		default:
			return s.purge(ctx, subject, seq)
		}
	}
}

func (s *Store) checkRoom(ctx context.Context) error {
	stored, err := s.stored(ctx)
	if err == nil {
		err = s.Create(ctx)
	}
	if room := int(s.room.Load()); err == nil && len(stored) >= room {
		return fmt.Errorf("%w: it holds its limit of %d parts of modules; raise --max-store, or use `game remove`, which frees a version's parts "+
			"once retention has deleted its matches", ErrFull, room)
	}
	return err
}

func (s *Store) stored(ctx context.Context) (all []Hash, err error) {
	err = s.retry(ctx, func(ctx context.Context) error {
		subjects, _, err := s.log.Subjects(ctx, Stream, partPrefix+">")
		all = nil
		for _, subject := range slices.Sorted(maps.Keys(subjects)) {
			if h := Hash(strings.TrimPrefix(subject, partPrefix)); h.Valid() {
				all = append(all, h)
			}
		}
		return err
	})
	return all, err
}

func (s *Store) readPart(ctx context.Context, h Hash, leader bool) (m streams.Message, err error) {
	err = s.retry(ctx, func(ctx context.Context) (err error) {
		m, err = s.log.Read(ctx, streams.Query{Stream: Stream, LastFor: partPrefix + string(h), Leader: leader})
		if errors.Is(err, streams.ErrNoStream) {
			return nil
		}
		return err
	})
	return m, err
}

func (s *Store) purge(ctx context.Context, subject string, before uint64) error {
	return s.retry(ctx, func(ctx context.Context) error {
		return s.log.Purge(ctx, streams.Purge{Stream: Stream, Filter: subject, Before: before})
	})
}

// Part returns a part that has been uploaded, checked against its hash.
func (s *Store) Part(ctx context.Context, h Hash) ([]byte, error) {
	for _, leader := range []bool{s.Index().Seq == 0, true} { // only the leader says that there is no stream
		m, err := s.readPart(ctx, h, leader)
		if err != nil || m.Seq != 0 && HashOf(m.Data) == h {
			return m.Data, err
		}
	}
	return nil, fmt.Errorf("part %s: %w", h, ErrNotFound)
}

// Uploaded is Part for a caller who is told if it is missing. A leader that has been deposed denies the newest parts,
// but cannot have a write acknowledged that depends on that.
func (s *Store) Uploaded(ctx context.Context, h Hash) ([]byte, error) {
	for {
		part, missing := s.Part(ctx, h)
		if !errors.Is(missing, ErrNotFound) {
			return part, missing
		}
		if err := s.Create(ctx); err != nil {
			return nil, err
		}
		var seq uint64
		err := s.retry(ctx, func(ctx context.Context) (err error) {
			seq, err = s.log.Append(ctx, streams.Write{Stream: Stream, Subject: probeSubject, LastOf: partPrefix + string(h)})
			if errors.Is(err, streams.ErrConflict) {
				return nil
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if seq != 0 {
			return nil, cmp.Or(s.purge(ctx, probeSubject, seq+1), missing)
		}
		if !s.clock.Sleep(ctx, streams.WriteTimeout) {
			return nil, ctx.Err()
		}
	}
}

// Read returns a module, checked against its hash.
func (s *Store) Read(ctx context.Context, f File) (module []byte, err error) {
	for _, h := range f.Parts {
		part, err := s.Part(ctx, h)
		if err != nil {
			return nil, fmt.Errorf("module %s: %w", f.Hash, err)
		}
		module = append(module, part...)
	}
	if HashOf(module) != f.Hash {
		return nil, fmt.Errorf("module %s has other parts: %w", f.Hash, ErrNotFound)
	}
	return module, nil
}

// Module returns the module of any version that is still stored, given the hash that a journal has.
func (s *Store) Module(ctx context.Context, hash []byte) ([]byte, error) {
	x, err := s.Sync(ctx)
	h := Hash(fmt.Sprintf("%x", hash))
	if i := slices.IndexFunc(x.Versions, func(v Version) bool { return v.Module.Hash == h && !v.Deleted }); i >= 0 {
		return s.Read(ctx, x.Versions[i].Module)
	}
	if err == nil {
		err = fmt.Errorf("module %s: %w", h, ErrNotFound)
	}
	return nil, err
}

// Sweep deletes the removed versions that are unused, and the parts that were uploaded longer ago than age and that no
// version has.
func (s *Store) Sweep(ctx context.Context, unused func(Version) bool, age time.Duration) error {
	x, err := s.Sync(ctx)
	if err != nil {
		return err
	}
	stored, err := s.stored(ctx)
	if err != nil {
		return err
	}
	var e sweep
	var garbage []Hash
	for _, v := range x.Versions {
		if v.Removed && !v.Deleted && unused(v) {
			e.Delete, garbage = append(e.Delete, v.Name), slices.Concat(garbage, v.Module.Parts, v.Client.Parts)
		}
	}
	kept := x.parts()
	for _, h := range slices.DeleteFunc(stored, func(h Hash) bool { return kept[h] }) {
		m, err := s.readPart(ctx, h, false)
		if err != nil {
			return err
		}
		if m.Seq != 0 && m.Age >= age {
			garbage = append(garbage, h)
		}
	}
	if len(garbage) == 0 {
		return nil
	}
	// If any entry has come since x, the next sweep looks again.
	after, err := s.change(ctx, func(latest *Index) (*entry, error) {
		if latest.Seq != x.Seq {
			return nil, nil
		}
		return &entry{Sweep: &e}, nil
	})
	if err != nil || after.swept <= x.Seq {
		return err
	}
	kept = after.parts()
	for _, h := range slices.DeleteFunc(garbage, func(h Hash) bool { return kept[h] }) {
		if err := s.purge(ctx, partPrefix+string(h), after.swept); err != nil {
			return err
		}
	}
	return nil
}
