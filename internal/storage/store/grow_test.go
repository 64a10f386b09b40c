package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
	"github.com/tickmesh/tickmesh/internal/storage/store/disk"
	"github.com/tickmesh/tickmesh/internal/storage/store/layout"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

var grownZones = []schema.ZoneID{{Match: "home", Zone: "z"}, {Match: "away", Zone: "z", Added: 3}}

// fillSingle leaves a single node's folder with journals, key events, two consumers and a stream of modules.
func fillSingle(ctx context.Context, t *testing.T, cfg Config) {
	cfg.Expect = 1
	n := startAll(ctx, t, cfg)[0]
	defer n.stop()
	ok(t, n.journal.SetShape(ctx, journal.Shape{Streams: 4, Parts: 4}))
	for _, id := range grownZones {
		w := must(journalwriter.Create(ctx, n.journal, id, "a", []byte("first")))
		for range 5 { // more than one block
			ok(t, w.Append(ctx, make([]byte, 1<<20), schema.Checkpoint))
		}
		ok(t, w.Append(ctx, []byte("last"), schema.Ticks))
	}
	js, outbox := must(jetstream.New(n.Conn())), journalwriter.NewOutbox(n.journal, "home", 1)
	must(js.CreateStream(ctx, jetstream.StreamConfig{Name: registry.Stream, Subjects: []string{"tickmesh.registry.>"}}))
	must(js.Publish(ctx, "tickmesh.registry.log", []byte("module")))
	for seq := range uint64(6) {
		if seq == 5 {
			must(js.CreateConsumer(ctx, schema.EventStream, jetstream.ConsumerConfig{Durable: "late", DeliverPolicy: jetstream.DeliverNewPolicy}))
		}
		ok(t, outbox.Publish(ctx, schema.Event{Seq: seq + 1, Kind: "k", JSON: fmt.Append(nil, seq+1)}))
	}
	reader := must(js.CreateConsumer(ctx, schema.EventStream, jetstream.ConsumerConfig{Durable: "reader", AckWait: time.Second}))
	for seq := 1; seq <= 4; seq++ {
		if m := must(reader.Next()); seq != 3 {
			ok(t, m.DoubleAck(ctx))
		}
	}
}

func checkGrown(ctx context.Context, t *testing.T, n *node) {
	t.Helper()
	for _, id := range grownZones {
		if h := must(n.journal.Load(ctx, id.Home())); h.Last.Index != 6 || len(h.Records[0]) != 1<<20 || h.ID != id {
			t.Errorf("%s ends at record %d", id, h.Last.Index)
		}
	}
	js := must(jetstream.New(n.Conn()))
	for name, want := range map[string][]string{"late": {"6"}, "reader": {"3", "5", "6"}} {
		var got []string
		ok(t, until(ctx, func() error {
			asking, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			consumer, err := js.Consumer(asking, schema.EventStream, name)
			if err != nil {
				return err
			}
			if info := consumer.CachedInfo(); info.NumPending+uint64(info.NumAckPending) == 0 {
				return nil
			}
			m, err := consumer.Next(jetstream.FetchMaxWait(time.Second))
			if err == nil {
				got, err = append(got, string(m.Data())), m.DoubleAck(asking)
			}
			return errors.Join(err, errors.New("there may be more"))
		}))
		if slices.Sort(got); !slices.Equal(slices.Compact(got), want) {
			t.Errorf("consumer %s gets the events %v", name, got)
		}
	}
	ok(t, until(ctx, func() error {
		asking, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		games, err := js.Stream(asking, registry.Stream)
		if err == nil && games.CachedInfo().State.Msgs != 1 {
			t.Error("the modules are lost")
		}
		return err
	}))
}

func TestOneNodeBecomesThree(t *testing.T) {
	t.Parallel()
	ctx, configs := deadline(t), three(t, secret.New())
	configs[0].Name = "z"
	fillSingle(ctx, t, configs[0])

	// Three new nodes, any of which would come before it, wait for the single one.
	alone := configs[0]
	alone.Expect = 1
	single := startAll(ctx, t, alone)[0]
	var nodes []*node
	var starting sync.WaitGroup
	start := func(cfg Config, seed *node) {
		n := join(t, cfg, seed)
		nodes = append(nodes, n)
		starting.Go(func() {
			if err := n.start(ctx, t, cfg); err != nil {
				t.Error(err)
			}
		})
	}
	for _, cfg := range append(configs[1:], Config{Name: "d", Dir: t.TempDir(), Expect: 3, Secret: alone.Secret}) {
		start(cfg, single)
	}
	eventually(ctx, t, "they say what they wait for", func() bool {
		return !slices.ContainsFunc(nodes, func(n *node) bool { return !strings.Contains(n.debug.String(), "waiting for a single node") })
	})
	single.stop()
	start(configs[0], nodes[0])
	if starting.Wait(); t.Failed() {
		return
	}
	if _, err := os.Stat(filepath.Join(alone.Dir, singleDir)); err == nil || !slices.Equal(nodes[2].embedded.folder.Stores, []string{"b", "c", "z"}) {
		t.Error("the old folder is still there, or the store is on", nodes[2].embedded.folder.Stores)
	}
	nodes[3].stop() // the others have it all
	checkGrown(ctx, t, nodes[2])
}

// Each attempt is stopped later than the one before, until one gets through.
func TestGrowthIsInterrupted(t *testing.T) {
	t.Parallel()
	ctx, configs := deadline(t), three(t, secret.New())
	fillSingle(ctx, t, configs[0])
	first, second := &folder{dir: configs[0].Dir}, &folder{dir: configs[1].Dir}
	setAside := func() bool { return first.has(singleDir) }
	// An attempt that was stopped between putting a copy in place and creating its stream.
	leaveCopy := func() {
		streams, _, err := disk.Scan(filepath.Join(first.dir, singleDir))
		ok(t, errors.Join(err, os.RemoveAll(first.streamDir(streams[0].Name)), streams[0].CopyTo(first.streamDir(streams[0].Name))))
	}
	replicating := func() bool { _, err := os.Stat(second.streamDir(schema.EventStream)); return err == nil }
	for i, reached := range []func() bool{setAside, setAside, replicating} {
		attempt, interrupt := context.WithCancel(ctx)
		var nodes []*node
		var starting sync.WaitGroup
		for _, cfg := range configs {
			n := join(t, cfg, nodes...)
			nodes = append(nodes, n)
			starting.Go(func() { _ = n.start(attempt, t, cfg) })
		}
		eventually(ctx, t, "the growth is under way", reached)
		interrupt()
		starting.Wait()
		for _, n := range nodes {
			n.stop()
		}
		switch i {
		case 0: // the operator goes back to one node for a while
			alone := configs[0]
			alone.Expect = 1
			n := startAll(ctx, t, alone)[0]
			must(n.journal.Load(ctx, grownZones[1].Home()))
			n.stop()
		case 1:
			leaveCopy()
		}
	}
	nodes := startAll(ctx, t, configs...)
	checkGrown(ctx, t, nodes[1])

	// Another single node's streams have no way in.
	other := Config{Name: "x", Dir: t.TempDir(), Secret: configs[0].Secret}
	startAll(ctx, t, other)[0].stop()
	other.Expect = 3
	n := join(t, other, nodes...)
	if err := n.start(ctx, t, other); err == nil || !strings.Contains(err.Error(), "only new nodes") {
		t.Fatal(err)
	}
	n.stop()
	other.Expect = 1
	startAll(ctx, t, other)
}

func TestFoundersComeFromDifferentDomains(t *testing.T) {
	var all []membership.Member
	for i, zone := range []string{"x", "x", "y", "y", "z"} {
		all = append(all, membership.Member{Name: string(rune('a' + i)), Zone: zone, Route: "route"})
	}
	if stores, _, _, _ := choose(all[1], 3, slices.Delete(slices.Clone(all), 1, 2)); !slices.Equal(stores, []string{"a", "c", "e"}) {
		t.Error(stores)
	}
}

func TestTheStoreGrowsToFiveAndShrinks(t *testing.T) {
	t.Parallel()
	ctx, key := deadline(t), secret.New()
	configs := three(t, key)
	nodes := startAll(ctx, t, configs...)
	for _, name := range []string{"d", "e", "f"} {
		cfg := Config{Name: name, Dir: t.TempDir(), Expect: 3, Secret: key}
		n := join(t, cfg, nodes[0])
		ok(t, n.start(ctx, t, cfg))
		nodes, configs = append(nodes, n), append(configs, cfg)
	}
	operator := nodes[5]
	serve := func(i, revision int) {
		nodes[i].cluster.Update(func(m *membership.Member) {
			m.Status, m.Revision, m.UDP, m.Zone = membership.Ready, revision, "udp", []string{"x", "y", "z"}[i%3]
		})
	}
	resize := func(c layout.Change) (err error) {
		ok(t, until(ctx, func() error {
			err = operator.Resize(ctx, operator.journal, c)
			if r, refused := errors.AsType[Refusal](err); refused && r.Code != "unavailable" && !strings.Contains(r.Reason, "is away") {
				return nil
			}
			return err
		}))
		return err
	}
	settled := func(want ...string) (s layout.Status) {
		t.Helper()
		ok(t, until(ctx, func() (err error) {
			if s, err = operator.Status(ctx); err == nil && (!s.Settled || !slices.Equal((&layout.Layout{Nodes: s.Nodes}).Names(), want)) {
				err = fmt.Errorf("%+v", s)
			}
			return err
		}))
		return s
	}
	for i := range nodes {
		serve(i, min(i, resizeRevision))
	}
	if err := resize(layout.Change{Streams: 4}); err == nil || !strings.Contains(err.Error(), "older version") {
		t.Fatal(err)
	}
	for i := range nodes {
		serve(i, resizeRevision)
	}
	eventually(ctx, t, "all are upgraded", func() bool { return checkRevisions(operator.cluster.Members(), nil) == nil })
	for want, c := range map[string]layout.Change{"cannot be lowered": {Streams: 2}, "needs from 3": {Remove: []string{"a"}},
		"start it first": {Add: []string{"nobody"}}, "no node": {Remove: []string{"nobody"}}, "raise --max-store": {Streams: 256}} {
		if err := resize(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", c, err)
		}
	}

	writing, stop := context.WithCancel(ctx)
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	written := map[schema.ZoneID]*uint64{}
	write := func(id schema.ZoneID) {
		w, count := must(journalwriter.Create(ctx, operator.journal, id, "f", nil)), new(uint64)
		written[id] = count
		writers.Go(func() {
			for ; writing.Err() == nil; time.Sleep(50 * time.Millisecond) { // paces the load
				if err := w.Append(ctx, nil, schema.Ticks); err != nil {
					t.Error(err)
					return
				}
				*count++
			}
		})
	}
	write(schema.ZoneID{Match: "before", Zone: "z"})
	ok(t, resize(layout.Change{Add: []string{"d", "e"}}))
	write(schema.ZoneID{Match: "during", Zone: "z", Added: 4})
	s := settled("a", "b", "c", "d", "e")
	for _, stream := range s.Streams {
		domains := map[byte]bool{}
		for _, name := range stream.Nodes {
			domains[(name[0]-'a')%3] = true
		}
		if len(domains) != 3 || s.Journals != 5 {
			t.Errorf("%s, of %d journal streams, is on %v", stream.Name, s.Journals, stream.Nodes)
		}
	}
	for _, n := range nodes[:5] {
		eventually(ctx, t, "each leads its own shard", func() bool { m := n.cluster.Self(); return len(m.Kept) == 1 && slices.Equal(m.Leads, m.Kept) })
	}

	// One founder leaves while it runs, and one after its death.
	nodes[1].stop()
	ok(t, resize(layout.Change{Remove: []string{"a", "b"}}))
	settled("c", "d", "e")
	eventually(ctx, t, "a has no replica", func() bool { return !nodes[0].Holds() && !nodes[0].embedded.folder.has(jetStreamDir) })
	ok(t, nodes[0].Fault())
	nodes[1] = join(t, configs[1], operator)
	ok(t, nodes[1].start(ctx, t, configs[1]))
	eventually(ctx, t, "b learns that it has been removed", func() bool { return nodes[1].Settle(ctx) == nil && !nodes[1].Holds() })
	serve(1, resizeRevision)
	ok(t, resize(layout.Change{Add: []string{"a"}, Remove: []string{"d"}}))
	settled("a", "c", "e")
	stop()
	writers.Wait()
	for id, count := range written {
		eventually(ctx, t, "the journal has every record", func() bool { return must(operator.journal.Load(ctx, id.Home())).Last.Index == *count })
	}
}

func FuzzLayout(f *testing.F) {
	f.Add([]byte(`{"nodes":[{"name":"a","zone":"x"},{"name":"b"},{"name":"c"}],"leaving":["d"],"streams":{"s":["a","a","d"]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if l, err := parseLayout(data); err == nil && !l.Plan(l.Nodes, nil, []string{"s", "t"}).Valid() {
			t.Fatalf("%s cannot be planned", data)
		}
	})
}
