package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// grownYard is a yard with five journal streams.
func grownYard(t testing.TB) *yard {
	y := newYard(t, 64<<20)
	is(t, y.SetShape(y.ctx, Shape{Streams: 5, Parts: 5}), nil)
	for shard := schema.Shards; shard < 5; shard++ {
		y.monitors = append(y.monitors, &streamMonitor{Store: y.Store, stream: schema.StreamName(shard), added: true})
	}
	return y
}

func (y *yard) purgeAll(id schema.ZoneID) {
	is(y, y.log.Purge(y.ctx, streams.Purge{Stream: id.Stream(), Filter: id.Subject("*")}), nil)
}

// unlinked stores a first record as a creator does that then dies.
func (y *yard) unlinked(id schema.ZoneID) {
	is(y, y.write(y.ctx, id.Write(schema.Markers, nil)), nil)
	is(y, y.write(y.ctx, id.Write(schema.Records, schema.Record{Entry: schema.Entry{Epoch: 1, Kind: schema.Checkpoint, Data: []byte("lone")}}.Encode())), nil)
}

func TestAZoneInAnAddedStream(t *testing.T) {
	t.Parallel()
	y, home := grownYard(t), mainOf("m")
	ctx, unaware := y.ctx, Reader(y.Store.js.nc)
	w := y.play(home.In(4), 1)
	is(t, y.AddPage(ctx, w.Zone(), []byte("page")), nil)
	is(t, y.NoteModule(ctx, w.Zone(), []byte("hash")), nil)
	if !must(Reader(y.Store.js.nc).NeedsModule(ctx, []byte("hash"))) || !slices.Equal(must(Reader(y.Store.js.nc).Live(ctx)), []schema.ZoneID{home}) {
		t.Error("a node that has not heard of the raise misses the zone, or its module")
	}
	pages := 0
	is(t, unaware.ReadPages(ctx, home, func([]byte) bool { pages++; return true }), nil)
	next := must(unaware.Claim(ctx, must(unaware.Load(ctx, home)), "b", []byte("claim")))
	is(t, w.Append(ctx, nil, schema.Ticks), schema.ErrFenced)
	y.end(next)

	// The id is used again, in the same stream.
	closed := must(y.Confirmed(ctx, home, 0))
	if !closed.Closed || pages != 1 || must(y.Place(ctx, home)) != home.In(4) {
		t.Fatalf("%+v, with %d pages", closed, pages)
	}
	for _, shard := range []int{0, 3, 4} {
		is(t, errOf(y.Create(ctx, home.In(shard), "c", nil)), schema.ErrExists)
	}
	must(y.Recreate(ctx, closed, schema.Earlier{Nonce: 7}, "c", []byte("again")))
	if h := must(unaware.EarlierTail(ctx, home, 7)); text(h) != "end" || text(must(unaware.Load(ctx, home))) != "again" {
		t.Errorf("the earlier match ends with %q", text(h))
	}
	span, records := must(unaware.Span(ctx, home, 0)), 0
	is(t, unaware.Scan(ctx, home, span.From, span.To, func(schema.Record) bool { records++; return true }), nil)
	if records != 1 || y.count(schema.StreamName(3), ">") != 0 {
		t.Errorf("%d records are replayed, or the loser of a race has left something", records)
	}
	// What 0.1.0 makes of a pointer.
	is(t, errOf(schema.Decode(must(y.read(ctx, home.Last(schema.Records, true))))), schema.ErrFormat)
}

func TestCreatorsThatDisagreeMakeOneJournal(t *testing.T) {
	t.Parallel()
	y := grownYard(t)
	for round := range 30 {
		home := mainOf(fmt.Sprint("m", round))
		var winners atomic.Int32
		var racing sync.WaitGroup
		for _, shard := range []int{3, 4, 4, 3, 0}[:3+round%3] {
			racing.Go(func() {
				w, err := y.Create(y.ctx, home.In(shard), "a", []byte("first"))
				if err == nil {
					winners.Add(1)
					err = w.Append(y.ctx, []byte("won"), schema.Ticks)
				}
				if err != nil && !errors.Is(err, schema.ErrExists) {
					t.Error(err)
				}
			})
		}
		racing.Wait()
		if h := must(y.Load(y.ctx, home)); winners.Load() != 1 || text(h) != "first won" {
			t.Fatalf("%d creators have won, and the journal is %q", winners.Load(), text(h))
		}
	}
	if live := must(y.Live(y.ctx)); len(live) != 30 {
		t.Fatal(live)
	}
}

func TestACreatorDiesBeforeItsPointer(t *testing.T) {
	t.Parallel()
	y, alone, beaten := grownYard(t), mainOf("alone"), mainOf("beaten")
	y.unlinked(alone.In(3))
	y.unlinked(beaten.In(3))
	is(t, errOf(y.Confirmed(y.ctx, alone, 0)), schema.ErrNotFound)
	loser := must(y.Load(y.ctx, beaten.In(3)))
	y.end(y.play(beaten, 1))
	if live := must(y.Live(y.ctx)); !slices.Equal(live, []schema.ZoneID{alone}) || text(must(y.Load(y.ctx, alone))) != "lone" {
		t.Fatal(live)
	}
	y.holds(beaten.In(3), 0, 1)
	is(t, errOf(y.Claim(y.ctx, loser, "b", nil)), schema.ErrFenced)
}

// The cleaner has found a pointer's journal gone, and its purge is late.
func TestALatePurgeSparesTheNextPointer(t *testing.T) {
	t.Parallel()
	y := grownYard(t)
	for name, begin := range map[string]func(schema.ZoneID){
		"created": func(id schema.ZoneID) { y.play(id, 0) },
		"claimed": func(id schema.ZoneID) {
			y.unlinked(id)
			must(y.Claim(y.ctx, must(y.Load(y.ctx, id.Home())), "b", nil))
		},
	} {
		home := mainOf(name)
		y.play(home.In(3), 0)
		y.purgeAll(home.In(3))
		is(t, errOf(y.Confirmed(y.ctx, home, 0)), schema.ErrNotFound)
		seen := must(y.last(y.ctx, home))
		begin(must(y.Place(y.ctx, home)))
		is(t, y.log.Purge(y.ctx, streams.Purge{Stream: home.Stream(), Filter: home.Subject("*"), Before: seen.pointer + 1}), nil)
		is(t, errOf(y.Create(y.ctx, home.In(4), "c", nil)), schema.ErrExists)
	}
}

func TestRetentionInAddedStreams(t *testing.T) {
	t.Parallel()
	y, ended, running, unread, old := grownYard(t), mainOf("ended"), mainOf("running"), mainOf("unread"), mainOf("old")
	y.consumer("slow", schema.Events(unread.Match))
	y.end(y.play(ended.In(3), 1))
	y.end(y.play(unread.In(3), 1))
	y.end(y.play(old, 1))
	w := y.play(running.In(4), 1)
	y.emit(running, 0, "goal")
	side := schema.ZoneID{Match: running.Match, Zone: "side", Added: 3}
	y.end(y.play(side, 1))
	y.unlinked(running.In(3))
	is(t, errOf(y.Create(y.ctx, running, "late", nil)), schema.ErrExists) // its marker follows the pointer
	y.clean(30 * time.Minute)
	y.holds(ended.In(3), 4, 1)
	for hours := range 3 {
		y.clean(time.Duration(2+hours) * time.Hour)
	}
	for id, want := range map[schema.ZoneID][2]int{ended: {0, 0}, ended.In(3): {0, 0}, old: {0, 0}, unread: {1, 1}, unread.In(3): {4, 1},
		running: {1, 1}, running.In(4): {3, 1}, running.In(3): {0, 1}, side: {4, 1}} {
		y.holds(id, want[0], want[1])
	}
	is(t, w.Append(y.ctx, nil, schema.Ticks), nil)
	y.play(ended.In(4), 0) // the id is free, for any stream
}

func TestALostPointerIsRestored(t *testing.T) {
	t.Parallel()
	y, struck, other, gone := grownYard(t), mainOf("struck"), mainOf("other"), mainOf("gone")
	for _, id := range []schema.ZoneID{struck, other, gone} {
		y.play(id.In(3), 1)
		y.emit(id, 0, "goal")
	}
	y.purgeAll(struck)
	y.purgeAll(gone.In(3))
	if damaged := must(y.Isolate(y.ctx, Loss{Stream: struck.Stream(), After: 1 << 20})); len(damaged) > 0 {
		t.Fatal("the loss of a pointer ends", damaged)
	}
	must(y.Claim(y.ctx, must(y.Load(y.ctx, struck)), "b", nil))
	if d := must(y.Compare(y.ctx)); len(d.Unannounced) > 0 || !slices.Equal(d.Unjournaled, []string{gone.Match}) {
		t.Fatalf("%+v", d)
	}
	is(t, y.Abandon(y.ctx, gone), nil)
	is(t, errOf(y.Load(y.ctx, gone)), schema.ErrDamaged)
	if damaged := must(y.Isolate(y.ctx, Loss{Stream: schema.StreamName(3), After: 1 << 20, Subject: other.In(3).Subject(schema.Records)})); !slices.Equal(damaged, []schema.ZoneID{other}) {
		t.Fatal(damaged)
	}
}

func TestARaiseKeepsTheLimits(t *testing.T) {
	t.Parallel()
	const limit = 8 << 20
	y := newYard(t, limit)
	w := y.play(mainOf("long"), 120) // half of a stream of three
	is(t, y.CheckShape(y.ctx, Shape{Streams: 6, Parts: 3}, false), nil)
	is(t, y.CheckShape(y.ctx, Shape{Streams: 6, Parts: 6}, false), ErrNoRoom)
	is(t, y.CheckShape(y.ctx, Shape{Streams: 7, Parts: 7}, true), ErrNoRoom)
	is(t, y.CheckShape(y.ctx, Shape{Streams: 6, Parts: 6}, true), ErrNoRoom) // a preview trims no running match
	y.end(w)
	is(t, y.CheckShape(y.ctx, Shape{Streams: 6, Parts: 6}, true), nil)
	for range 2 {
		is(t, y.SetShape(y.ctx, Shape{Streams: 6, Parts: 6}), nil)
	}
	is(t, y.js.DeleteStream(y.ctx, schema.StreamName(4)), nil)

	// A node that starts with twice the limit makes the missing stream, and raises them all.
	later := must(Open(y.ctx, y.Store.js.nc, Config{Retention: time.Hour, MaxBytes: 2 * limit}))
	maintaining, stop := context.WithCancel(y.ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { later.Maintain(maintaining) })
	testkit.Await(t, "the streams share the new limit", func() bool {
		_, usage, err := later.Limits(y.ctx)
		sum := int64(0)
		for _, u := range usage {
			sum += u.Limit
		}
		return err == nil && len(usage) == 7 && sum <= 2*limit && sum > 2*limit-100
	})
	for _, name := range StreamNames(6) {
		if format := must(y.info(y.ctx, name)).Config.Metadata[formatKey]; format != "2" {
			t.Errorf("%s has format %s, so 0.1.0 would change its limits", name, format)
		}
	}
	if names := y.js.StreamNames(y.ctx, jetstream.WithStreamListSubject(schema.Prefix(4)+">")); <-names.Name() == "" {
		t.Error("the missing stream has not been made again")
	}
}

func TestEveryNodeHearsThatAnAddedStreamIsFull(t *testing.T) {
	t.Parallel()
	ns := testkit.ServeNATS(t, &server.Options{DontListen: true, JetStream: true})
	maintaining, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var last *Store
	for _, leads := range []bool{true, false} {
		nc := testkit.DialNATS(t, "", nats.InProcessServer(ns), nats.NoEcho())
		s := must(Open(maintaining, nc, Config{MaxBytes: 8 << 20, Leads: func(string) bool { return leads }}))
		running.Go(func() { s.Maintain(maintaining) })
		last = s
	}
	is(t, last.SetShape(maintaining, Shape{Streams: 5, Parts: 5}), nil)
	for i := range 12 {
		must(last.Create(maintaining, mainOf(fmt.Sprint("m", i)).In(4), "a", make([]byte, 110_000)))
	}
	testkit.Await(t, "the node that leads nothing refuses matches", func() bool {
		err := last.Full()
		return err != nil && strings.Contains(err.Error(), schema.StreamName(4))
	})
}

func TestNewJournalsSpreadEvenly(t *testing.T) {
	for _, count := range []int{3, 4, 9, schema.MaxShards} {
		each := make([]int, count)
		for i := range 1000 * count {
			key := fmt.Sprint("match-", i)
			shard := schema.Choose(key, count)
			if before := schema.Choose(key, count-1); before != shard && shard != count-1 {
				t.Fatalf("stream %d takes %s from stream %d to %d", count-1, key, before, shard)
			}
			each[shard]++
		}
		if slices.Min(each) < 850 || slices.Max(each) > 1150 || schema.Choose(protocol.QueueKey, count) != schema.Shard(protocol.QueueKey) {
			t.Errorf("%d streams get from %d to %d zones, or the queue moves", count, slices.Min(each), slices.Max(each))
		}
	}
}

// The cluster looks for an owner for each zone that is marked.
func TestQuestionsAboutAbsentMatchesMarkOneZoneInEachStream(t *testing.T) {
	t.Parallel()
	y := newYard(t, 64<<20)
	for i := range 50 {
		is(t, errOf(y.Confirmed(y.ctx, schema.ZoneID{Match: fmt.Sprint("absent", i), Zone: protocol.MainZone}, 0)), schema.ErrNotFound)
	}
	if marked := must(y.Marked(y.ctx)); len(marked) != schema.Shards {
		t.Errorf("these are marked: %v", marked)
	}
}
