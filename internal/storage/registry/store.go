package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// Stream holds the registry. The first upload makes it, so a cluster without modules has none.
const Stream = "TICKMESH_GAMES"

// Subjects matches all of the Stream.
const Subjects = prefix + ">"

const (
	prefix     = "tickmesh.registry."
	logSubject = prefix + "log"
	// probeSubject takes the writes that only confirm a read.
	probeSubject = prefix + "probe"
	partPrefix   = prefix + "part."
)

// Limits. docs/reference/limits.md explains them.
const (
	MaxNames       = 10_000 // names and versions, ever
	MaxLoaded      = 64     // versions that every node keeps compiled
	MaxLoadedBytes = 128 << 20
)

// Errors that callers act on.
var (
	ErrTaken    = errors.New("a name and version never mean other bytes, so give these a new version")
	ErrFull     = errors.New("the registry is full")
	ErrNoStream = errors.New("NATS refuses the stream " + Stream + ", which modules need")
	ErrNotFound = errors.New("the registry does not have it")
)

// Store is the registry in a log. It is safe for concurrent use. Its methods try until their context ends.
type Store struct {
	log   streams.Log
	clock scheduler.Clock
	// prepare makes the stream if need be, and returns the most bytes that it may take.
	prepare func(context.Context) (int64, error)

	index atomic.Pointer[Index]
	room  atomic.Int64 // in parts; 0 before prepare
}

// New returns the registry in a log that has the Stream, with room for so many bytes.
func New(log streams.Log, clock scheduler.Clock, maxBytes int64) *Store {
	s := &Store{log: log, clock: clock, prepare: func(context.Context) (int64, error) { return maxBytes, nil }}
	s.index.Store(new(Index))
	return s
}

// Index returns what has been read so far.
func (s *Store) Index() *Index { return s.index.Load() }

// retry runs attempt until it succeeds, fails for good, or ctx ends.
func (s *Store) retry(ctx context.Context, attempt func(context.Context) error) error {
	for backoff := (streams.Backoff{Timeout: 2 * streams.WriteTimeout, Seed: s.clock.Random()}); ; {
		try, cancel := s.clock.WithTimeout(ctx, backoff.Timeout)
		err := attempt(try)
		cancel()
		if err == nil {
			return nil
		}
		pause, again := backoff.Failed(err)
		if !again {
			return err
		}
		if !s.clock.Sleep(ctx, pause) {
			return fmt.Errorf("%w (the store: %s)", ctx.Err(), err.Error())
		}
	}
}

// Sync reads the log as far as its leader has it. With an error it returns what has been read so far.
func (s *Store) Sync(ctx context.Context) (*Index, error) {
	err := s.retry(ctx, func(ctx context.Context) error {
		last, err := s.log.Read(ctx, streams.Query{Stream: Stream, LastFor: logSubject, Leader: true})
		if errors.Is(err, streams.ErrNoStream) {
			return nil
		}
		if err != nil {
			return err
		}
		return s.readUpTo(ctx, last.Seq, false)
	})
	return s.Index(), err
}

// ReadAny makes one try at reading the log from any replica, which may be behind. It is for when there is no leader.
func (s *Store) ReadAny(ctx context.Context) *Index {
	_ = s.readUpTo(ctx, 0, true) // Sync reports what is wrong
	return s.Index()
}

// readUpTo reads entries from any replica, up to a sequence number, or else all that it has.
func (s *Store) readUpTo(ctx context.Context, seq uint64, all bool) error {
	for x := s.Index(); all || x.Seq < seq; x = s.Index() {
		batch, err := s.log.ReadBatch(ctx, Stream, logSubject, x.Seq+1)
		if err != nil || len(batch) == 0 && all {
			return err
		} else if len(batch) == 0 {
			return errors.New("a replica is behind")
		}
		next, err := x.with(batch)
		if s.index.CompareAndSwap(x, next); err != nil {
			return err
		}
	}
	return nil
}

// change appends the entry that decide makes of the latest index, until it makes none. So decide must make none for a
// change that the index has, which also covers a write that timed out and was stored.
func (s *Store) change(ctx context.Context, decide func(*Index) (*entry, error)) (*Index, error) {
	for {
		x, err := s.Sync(ctx)
		if err != nil {
			return nil, err
		}
		e, err := decide(x)
		if e == nil || err != nil {
			return x, err
		}
		data, _ := json.Marshal(e) // plain data
		if _, err := s.append(ctx, logSubject, x.Seq, data); err != nil && !errors.Is(err, streams.ErrConflict) {
			return nil, err
		}
	}
}

// append stores a message if the last one of its subject is the one given.
func (s *Store) append(ctx context.Context, subject string, after uint64, data []byte) (seq uint64, err error) {
	err = s.retry(ctx, func(ctx context.Context) error {
		seq, err = s.log.Append(ctx, streams.Write{Stream: Stream, Subject: subject, Data: data, LastOf: subject, LastSeq: after})
		if errors.Is(err, streams.ErrConflict) {
			return streams.Permanent{Err: err}
		}
		return err
	})
	return seq, err
}

// Push stores a release, unless it is there already. The parts are those of its two files, by hash. Loaded says which
// removed versions the nodes still keep compiled.
func (s *Store) Push(ctx context.Context, r Release, parts map[Hash][]byte, loaded func(Name) bool) (*Index, error) {
	if err := s.restore(ctx, r.Name, parts); err != nil {
		return nil, err
	}
	return s.change(ctx, func(x *Index) (*entry, error) {
		old, known := x.Find(r.Name)
		switch {
		case known && old.CompiledIn:
			return nil, fmt.Errorf("a node has had %v compiled in; %w", r.Name, ErrTaken)
		case known && old.Module.Hash != r.Module.Hash:
			return nil, fmt.Errorf("%v was pushed as %s, and this file is %s; %w", r.Name, old.Module.Hash, r.Module.Hash, ErrTaken)
		case known && old.ClientSource != r.ClientSource:
			return nil, fmt.Errorf("%v was pushed with another choice of what players get; %w", r.Name, ErrTaken)
		case known && !old.Removed:
			return nil, nil
		case !known && len(x.Versions) >= MaxNames:
			return nil, fmt.Errorf("%w: it has had %d names and versions, which is the limit of a cluster's life", ErrFull, MaxNames)
		}
		if err := x.hasRoom(r, loaded); err != nil {
			return nil, err
		}
		if known && !old.Deleted { // matches may be running it, with the hashes of these very files
			return &entry{Push: &old.Release}, nil
		}
		for _, h := range slices.Concat(r.Module.Parts, r.Client.Parts) {
			if err := s.keep(ctx, x, h, parts[h]); err != nil {
				return nil, err
			}
		}
		return &entry{Push: &r}, nil
	})
}

// restore stores those parts of a version again that the store has lost, as to a damaged file.
func (s *Store) restore(ctx context.Context, n Name, parts map[Hash][]byte) error {
	x := s.Index()
	if v, _ := x.Find(n); !v.Deleted {
		for _, h := range slices.Concat(v.Module.Parts, v.Client.Parts) {
			if part, ok := parts[h]; ok {
				if err := s.keep(ctx, x, h, part); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (x *Index) hasRoom(r Release, loaded func(Name) bool) error {
	count, size := 1, r.Size()
	for _, v := range x.Versions {
		if v.Name != r.Name && (v.Available() || v.Removed && loaded(v.Name)) {
			count, size = count+1, size+v.Size()
		}
	}
	if count > MaxLoaded || size > MaxLoadedBytes {
		return fmt.Errorf("%w: the nodes would hold %d versions of %d MiB together, and the limits are %d and %d MiB; remove old ones with `game remove`",
			ErrFull, count, size>>20, MaxLoaded, MaxLoadedBytes>>20)
	}
	return nil
}

// Activate makes a version its game's default.
func (s *Store) Activate(ctx context.Context, n Name) (*Index, error) {
	return s.change(ctx, func(x *Index) (*entry, error) {
		if v, ok := x.Find(n); !ok || !v.Available() {
			return nil, fmt.Errorf("%v has been removed meanwhile: %w", n, ErrNotFound)
		}
		if last, _ := x.Default(n.Game); last.Name == n {
			return nil, nil
		}
		return &entry{Activate: &n}, nil
	})
}

// Remove keeps new matches from a version.
func (s *Store) Remove(ctx context.Context, n Name) (*Index, error) {
	return s.change(ctx, func(x *Index) (*entry, error) {
		switch v, ok := x.Find(n); {
		case !ok || v.CompiledIn:
			return nil, fmt.Errorf("%v was never pushed: %w", n, ErrNotFound)
		case v.Removed:
			return nil, nil
		}
		return &entry{Remove: &n}, nil
	})
}

// Reserve records the versions that a node has compiled in, so that no module ever gets their names. It leaves out
// those that a module has already. The Stream must exist.
func (s *Store) Reserve(ctx context.Context, names []Name) (*Index, error) {
	return s.change(ctx, func(x *Index) (*entry, error) {
		fresh := slices.DeleteFunc(slices.Clone(names), func(n Name) bool { return x.find(n) != nil })
		if len(fresh) == 0 || len(x.Versions) >= MaxNames {
			return nil, nil
		}
		return &entry{CompiledIn: fresh}, nil
	})
}
