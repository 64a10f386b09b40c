package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

type rig struct {
	*testing.T
	*Store
	ctx     context.Context
	js      jetstream.JetStream
	another func() *Store
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	nc := testkit.JetStream(t)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	open := func() *Store { return Open(nc, 1, 0) }
	return &rig{t, open(), ctx, must(jetstream.New(nc)), open}
}

func (r *rig) is(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Fatalf("got %v, want %v", err, want)
	}
}

func named(version string) Name { return Name{"g", version} }

func (r *rig) pushWith(s *Store, version string, module []byte) error {
	parts := map[Hash][]byte{}
	if err := s.Create(r.ctx); err != nil {
		return err
	}
	_, err := s.Push(r.ctx, Release{Name: named(version), Module: Split(module, parts)}, parts, func(Name) bool { return false })
	return err
}

func (r *rig) push(version string, module []byte) error { return r.pushWith(r.Store, version, module) }

func (r *rig) holds(parts int) {
	r.Helper()
	n := uint64(0)
	for _, count := range must(must(r.js.Stream(r.ctx, Stream)).Info(r.ctx, jetstream.WithSubjectFilter(partPrefix+">"))).State.Subjects {
		n += count
	}
	if n != uint64(parts) {
		r.Fatalf("the stream holds %d parts, and should hold %d", n, parts)
	}
}

func always(Version) bool { return true }

// large has three parts, of which only the last depends on its end.
func large(end string) []byte {
	return slices.Concat(bytes.Repeat([]byte{1}, MaxPart), bytes.Repeat([]byte{2}, MaxPart), []byte(end))
}

func TestThereIsNoStreamBeforeTheFirstUpload(t *testing.T) {
	r := newRig(t)
	if x, err := r.Sync(r.ctx); err != nil || x.Seq != 0 {
		t.Fatal(x, err)
	}
	_, err := r.Part(r.ctx, HashOf(nil))
	r.is(err, ErrNotFound)
	_, err = r.Remove(r.ctx, named("1"))
	r.is(err, ErrNotFound)
	_, err = r.js.Stream(r.ctx, Stream)
	r.is(err, jetstream.ErrStreamNotFound)
}

func TestAModuleIsStoredOnceAndDeletedWhenUnused(t *testing.T) {
	r := newRig(t)
	must(r.Upload(r.ctx, large("")[:MaxPart]))
	must(r.Uploaded(r.ctx, must(r.Upload(r.ctx, []byte("never pushed")))))
	_, missing := r.Uploaded(r.ctx, HashOf([]byte("never uploaded")))
	r.is(missing, ErrNotFound)
	for range 2 {
		r.is(errors.Join(r.push("1", large("one")), r.push("2", large("two"))), nil)
	}
	r.holds(5)
	must(r.Remove(r.ctx, named("1")))
	r.is(r.Sweep(r.ctx, func(Version) bool { return false }, KeepUploads), nil)
	r.holds(5)
	r.is(r.Sweep(r.ctx, always, 0), nil)
	r.holds(3)
	if got := must(r.another().Module(r.ctx, HashOf(large("two")).Bytes())); !bytes.Equal(got, large("two")) {
		t.Error("the module that shared its parts has changed")
	}
	_, err := r.Module(r.ctx, HashOf(large("one")).Bytes())
	r.is(err, ErrNotFound)

	r.is(r.pushWith(r.another(), "1", large("other")), ErrTaken)
	r.is(r.push("1", large("one")), nil)
	must(r.Module(r.ctx, HashOf(large("one")).Bytes()))
}

func TestPushingAgainRestoresALostPart(t *testing.T) {
	r := newRig(t)
	r.is(r.push("1", large("one")), nil)
	r.is(r.log.Purge(r.ctx, streams.Purge{Stream: Stream, Filter: partPrefix + string(HashOf([]byte("one"))), Before: r.Index().Seq}), nil)
	r.holds(2)
	r.is(r.push("1", large("one")), nil)
	must(r.Module(r.ctx, HashOf(large("one")).Bytes()))
}

func TestOneOfManyRacingPushesWins(t *testing.T) {
	r := newRig(t)
	errs := make([]error, 8)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { errs[i] = r.pushWith(r.another(), "1", []byte{byte(i)}) })
	}
	all.Wait()
	v, _ := must(r.Sync(r.ctx)).Find(named("1"))
	for i, err := range errs {
		if v.Module.Hash == HashOf([]byte{byte(i)}) {
			r.is(err, nil)
		} else {
			r.is(err, ErrTaken)
		}
	}
	must(r.Reserve(r.ctx, []Name{named("1"), named("built")}))
	r.is(r.push("built", []byte{0}), ErrTaken)
	if v, _ = r.Index().Find(named("1")); v.CompiledIn {
		t.Error("a module's name has gone to a game that is compiled in")
	}
}

// slowPurges holds purges back.
type slowPurges struct {
	streams.Log
	held []streams.Purge
}

func (l *slowPurges) Purge(_ context.Context, p streams.Purge) error {
	l.held = append(l.held, p)
	return nil
}

func TestASweepDoesNotTakeWhatALaterPushHas(t *testing.T) {
	r := newRig(t)
	must(r.Upload(r.ctx, []byte("module")))
	log := &slowPurges{Log: r.log}
	r.is(New(log, r.clock, minBytes).Sweep(r.ctx, always, 0), nil)
	r.is(r.push("1", []byte("module")), nil)
	if len(log.held) != 1 {
		t.Fatal(log.held)
	}
	r.is(r.log.Purge(r.ctx, log.held[0]), nil)
	must(r.Module(r.ctx, HashOf([]byte("module")).Bytes()))
	r.holds(1)
}

func TestLimits(t *testing.T) {
	r := newRig(t)
	for i := range MaxLoaded {
		r.is(r.push(fmt.Sprint(i), []byte{byte(i)}), nil)
	}
	r.is(r.push("more", []byte("more")), ErrFull)
	x := must(r.Remove(r.ctx, named("0")))
	r.is(x.hasRoom(Release{}, func(Name) bool { return true }), ErrFull)
	r.is(x.hasRoom(Release{Module: File{Size: MaxLoadedBytes}}, func(Name) bool { return false }), ErrFull)
	r.is(r.push("more", []byte("more")), nil)

	r.room.Store(MaxLoaded + 1)
	_, err := r.Upload(r.ctx, []byte("no room"))
	r.is(err, ErrFull)
	r.is(r.Sweep(r.ctx, always, 0), nil)
	must(r.Upload(r.ctx, []byte("room")))

	names := make([]Name, MaxNames)
	for i := range names {
		names[i] = Name{"old", fmt.Sprint(i)}
	}
	must(r.Reserve(r.ctx, names))
	must(r.Remove(r.ctx, named("1")))
	r.is(r.push("last", []byte("room")), ErrFull)
}

func TestAnEntryOfALaterReleaseStopsChanges(t *testing.T) {
	r := newRig(t)
	r.is(r.push("1", []byte{1}), nil)
	must(r.js.Publish(r.ctx, logSubject, []byte(`{"rename":{}}`)))
	r.is(r.push("2", []byte{2}), schema.ErrFormat)
	if x, _ := r.another().Sync(r.ctx); len(x.Versions) != 1 {
		t.Error("the entries before it are lost")
	}
}

func FuzzEntries(f *testing.F) {
	push := must(json.Marshal(entry{Push: &Release{Name: named("1"), Module: Split([]byte{1}, map[Hash][]byte{})}}))
	for _, seed := range []string{string(push), `{"remove":{"game":"g","version":"1"}}`, `{"sweep":{"delete":[{"game":"g","version":"1"}]}}`,
		`{"compiled_in":[{"game":"g","version":"1"}]}`, `{"activate":{}}`, `{"push":{"module":{"parts":[">"]}}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		x, _ := new(Index).with([]streams.Message{{Seq: 1, Data: push}, {Seq: 2, Data: data}})
		if v, _ := x.Find(named("1")); v.Module.Hash != HashOf([]byte{1}) || v.Deleted {
			t.Errorf("the version has become %+v", v)
		}
		for h := range x.parts() {
			if !h.Valid() {
				t.Errorf("a subject would have %q", h)
			}
		}
	})
}
