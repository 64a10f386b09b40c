package store

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
	"github.com/tickmesh/tickmesh/internal/storage/store/disk"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

var long = flag.Bool("long", false, "run the tests that wait for several elections too")

func needsLong(t *testing.T) {
	if !*long {
		t.Skip("it needs -long")
	}
}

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

// beginGrowth leaves a single node's folder as a start with --expect 3 does that is killed after some of its steps.
func beginGrowth(t *testing.T, cfg Config, steps int) {
	f := must(openFolder(cfg))
	defer f.lock.Close()
	for _, step := range []func() error{f.save, f.setAside, func() error { return leaveCopy(f) }}[:steps] {
		ok(t, step())
	}
}

// leaveCopy puts a copy in place, and does not create its stream.
func leaveCopy(f *folder) error {
	streams, _, err := disk.Scan(filepath.Join(f.dir, singleDir))
	if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(f.streamDir(streams[0].Name)), streams[0].CopyTo(f.streamDir(streams[0].Name)))
}

func TestASingleNodeGivesUpGrowing(t *testing.T) {
	t.Parallel()
	ctx, growing := deadline(t), three(t, secret.New())[0]
	fillSingle(ctx, t, growing)
	alone := growing
	alone.Expect = 1
	for steps := 1; steps <= 3; steps++ {
		beginGrowth(t, growing, steps)
		n := startAll(ctx, t, alone)[0]
		must(n.journal.Load(ctx, grownZones[1].Home()))
		if steps == 3 {
			checkGrown(ctx, t, n)
		}
		n.stop()
	}
}

// An attempt that is interrupted begins again from the single node's files, which would undo what a backend has done.
func TestBackendsKeepOffConsumersUntilTheStoreHasGrown(t *testing.T) {
	t.Parallel()
	ctx, cfg := deadline(t), Config{Name: "a", Dir: t.TempDir(), Secret: secret.New()}
	n := startAll(ctx, t, cfg)[0]
	ok(t, journalwriter.NewOutbox(n.journal, "m", 1).Publish(ctx, schema.Event{Seq: 1, Kind: "k", JSON: []byte("1")}))
	backend := dialBackend(t, n, cfg.Secret, "billing")
	results := durable(ctx, t, backend, jetstream.ConsumerConfig{Durable: "results", AckWait: time.Hour})
	event := must(results.Next())
	n.embedded.backends.grown.Store(false)
	for _, subject := range []string{event.Reply(), pullPrefix + "results"} {
		if _, err := backend.RequestWithContext(ctx, subject, nil); !errors.Is(err, nats.ErrNoResponders) {
			t.Errorf("%s: %v", subject, err)
		}
	}
	n.embedded.backends.grown.Store(true)
	if info := must(results.Info(ctx)); info.NumAckPending != 1 {
		t.Errorf("the consumer is %+v", info)
	}

	// This node waits for streams that never come.
	cfg = Config{Name: "b", Dir: t.TempDir(), Expect: 3, Secret: cfg.Secret, Port: testkit.FreePort(t)}
	ok(t, (&folder{dir: cfg.Dir, manifest: manifest{Name: "b", Expect: 3, Stores: []string{"a", "b", "c"}, Growing: "a"}}).save())
	waiting, stop := context.WithCancel(ctx)
	var starting sync.WaitGroup
	defer starting.Wait()
	defer stop()
	n = join(t, cfg)
	starting.Go(func() { _ = n.start(waiting, t, cfg) })
	eventually(ctx, t, "it waits", func() bool { return strings.Contains(n.debug.String(), "waiting for the streams") })
	backend = testkit.DialNATS(t, fmt.Sprint("nats://127.0.0.1:", cfg.Port), nats.UserInfo(cfg.Secret.Backend("billing")), nats.NoReconnect())
	if _, err := must(jetstream.New(backend)).Consumer(ctx, schema.EventStream, "results"); err == nil || !strings.Contains(err.Error(), errGrowing.Error()) {
		t.Error(err)
	}
}

func TestAReplicaThatLacksOneRecordIsNoCopy(t *testing.T) {
	for want, r := range map[bool]*server.PeerInfo{true: {Current: true, Active: 1}, false: {Lag: 1, Active: 1}} {
		if copied(&server.ClusterInfo{Leader: "a", Replicas: []*server.PeerInfo{{Current: true, Active: 1}, r}}) != want {
			t.Errorf("with %+v, it does not say %t", r, want)
		}
	}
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
	beginGrowth(t, configs[0], 3)
	start(configs[0], nodes[0])
	if starting.Wait(); t.Failed() {
		return
	}
	if _, err := os.Stat(filepath.Join(alone.Dir, singleDir)); err == nil || !slices.Equal(nodes[2].embedded.folder.Stores, []string{"b", "c", "z"}) {
		t.Error("the old folder is still there, or the store is on", nodes[2].embedded.folder.Stores)
	}

	// A later attempt deletes the stream that its own node has made, and no other.
	unused := disk.Log{Name: schema.StreamName(slices.IndexFunc([]int{0, 1, 2}, func(shard int) bool {
		return !slices.ContainsFunc(grownZones, func(id schema.ZoneID) bool { return id.Home().Stream() == schema.StreamName(shard) })
	}))}
	eventually(ctx, t, "another node keeps off", func() bool {
		return errors.As(carrier{nodes[0].embedded, nodes[0].Conn(), unused}.clear(ctx, nil), new(lasting))
	})
	eventually(ctx, t, "the stream is deleted", func() bool {
		_ = carrier{nodes[3].embedded, nodes[3].Conn(), unused}.clear(ctx, func(context.Context) error { return nil })
		return !nodes[0].embedded.server.JetStreamIsStreamAssigned(account, unused.Name)
	})

	// Another single node's streams have no way in.
	other := Config{Name: "x", Dir: t.TempDir(), Secret: configs[0].Secret}
	startAll(ctx, t, other)[0].stop()
	other.Expect = 3
	n := join(t, other, nodes[0])
	if err := n.start(ctx, t, other); err == nil || !strings.Contains(err.Error(), "only new nodes") {
		t.Fatal(err)
	}
	n.stop()
	other.Expect = 1
	startAll(ctx, t, other)

	nodes[3].stop() // the others have it all
	checkGrown(ctx, t, nodes[2])
}

// Each attempt is stopped later than the one before, until one gets through.
func TestGrowthIsInterrupted(t *testing.T) {
	needsLong(t)
	t.Parallel()
	ctx, configs := deadline(t), three(t, secret.New())
	fillSingle(ctx, t, configs[0])
	first, second := &folder{dir: configs[0].Dir}, &folder{dir: configs[1].Dir}
	setAside := func() bool { return first.has(singleDir) }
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
			ok(t, leaveCopy(first))
		}
	}
	nodes := startAll(ctx, t, configs...)
	checkGrown(ctx, t, nodes[1])
}

func TestFoundersComeFromDifferentDomains(t *testing.T) {
	var all []membership.Member
	for i, zone := range []string{"x", "x", "y", "y", "z"} {
		all = append(all, membership.Member{Name: string(rune('a' + i)), Zone: zone, Route: "route"})
	}
	if stores, _, _ := choose(all[1], 3, slices.Delete(slices.Clone(all), 1, 2)); !slices.Equal(stores, []string{"a", "c", "e"}) {
		t.Error(stores)
	}
}
