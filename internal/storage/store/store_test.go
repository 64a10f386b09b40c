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

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

func three(t *testing.T, s *secret.Secret) []Config {
	var configs []Config
	for _, name := range []string{"a", "b", "c"} {
		configs = append(configs, Config{Name: name, Dir: t.TempDir(), Expect: 3, Secret: s})
	}
	return configs
}

func TestThreeNodes(t *testing.T) {
	t.Parallel()
	ctx, key := deadline(t), secret.New()
	configs := three(t, key)
	nodes := startAll(ctx, t, configs...)
	a, b, c := nodes[0], nodes[1], nodes[2]
	for i, n := range nodes {
		ok(t, n.Settle(ctx))
		ok(t, until(ctx, n.Healthy))
		eventually(ctx, t, "all see who leads", func() bool {
			members := a.cluster.Members()
			return len(members) == 3 && slices.Equal(members[i].Leads, []int{i})
		})
	}

	// A later node only routes, whatever its name.
	fourth := Config{Name: "0", Dir: t.TempDir(), Expect: 3, Secret: key}
	d := join(t, fourth, c)
	ok(t, d.start(ctx, t, fourth))
	if d.embedded.server.JetStreamEnabled() {
		t.Fatal("the fourth node holds a replica")
	}
	checkBackend(ctx, t, key, d, b)

	// It writes to every shard, and races another node for the events, while the store nodes come and go.
	const owner = "d"
	var written [schema.Shards]int
	var zones [schema.Shards]schema.ZoneID
	for i := 0; slices.Contains(zones[:], schema.ZoneID{}); i++ {
		zones[schema.Shard(protocol.ZoneKey(fmt.Sprint(i), "z"))] = schema.ZoneID{Match: fmt.Sprint(i), Zone: "z"}
	}
	writing, stop := context.WithCancel(ctx)
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for shard, id := range zones {
		w := must(journalwriter.Create(ctx, d.journal, id, owner, []byte("0")))
		writers.Go(func() {
			for writing.Err() == nil {
				written[shard]++
				if err := w.Append(ctx, fmt.Append(nil, written[shard]), schema.Ticks); err != nil {
					t.Error(err)
					return
				}
				time.Sleep(10 * time.Millisecond) // paces the load
			}
		})
	}
	for _, n := range []*node{c, d} {
		writers.Go(func() {
			for seq, o := uint64(1), journalwriter.NewOutbox(n.journal, "race", 1); writing.Err() == nil; seq++ {
				if err := o.Publish(ctx, schema.Event{Seq: seq, Kind: fmt.Sprint("k", seq%2), JSON: fmt.Append(nil, seq)}); err != nil {
					t.Error(err)
					return
				}
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	for i, n := range []*node{a, b} {
		var err error
		eventually(ctx, t, "the others are heard for as long as it takes", func() bool {
			if len(n.embedded.successors()) < 2 {
				return false
			}
			err = n.Yield(ctx)
			return !errors.Is(err, ErrNoSuccessor)
		})
		ok(t, err)
		if leads := n.cluster.Self().Leads; len(leads) > 0 || n.embedded.server.JetStreamIsLeader() || n.embedded.leads(schema.EventStream) {
			t.Fatalf("%s still leads: %v", configs[i].Name, leads)
		}
		n.stop()
		nodes[i] = join(t, configs[i], c) // on other ports
		ok(t, nodes[i].start(ctx, t, configs[i]))
		ok(t, nodes[i].Settle(ctx))
	}
	stop()
	writers.Wait()

	d.stop()
	for _, n := range nodes {
		n.stop()
	}
	nodes = startAll(ctx, t, configs...)
	j := nodes[1].journal
	eventually(ctx, t, "the zones are live again", func() bool { live, err := j.Live(ctx); return err == nil && len(live) == 3 })
	for shard, id := range zones {
		var h *schema.History
		ok(t, until(ctx, func() (err error) {
			if h, err = j.Load(ctx, id); err == nil {
				_, err = journalwriter.Claim(ctx, j, h, "b", nil)
			}
			return err
		}))
		for i, r := range h.Records {
			if string(r) != fmt.Sprint(i) || len(h.Records) != written[shard]+1 {
				t.Fatalf("record %d of %d is %s; %d were written", i, len(h.Records), r, written[shard]+1)
			}
		}
	}
	checkEvents(ctx, t, nodes[0], "race")
}

// Three nodes that have a store come back without knowing of each other, and meet only later.
func TestRoutesFollowGossip(t *testing.T) {
	t.Parallel()
	ctx, key := deadline(t), secret.New()
	var nodes []*node
	for _, cfg := range three(t, key) {
		ok(t, os.WriteFile(filepath.Join(cfg.Dir, manifestFile),
			fmt.Appendf(nil, `{"format":1,"name":%q,"expect":3,"stores":["a","b","c"]}`, cfg.Name), 0o600))
		n := join(t, cfg)
		cfg.MaxBytes, cfg.Log = testBytes, logger(t, cfg.Name)
		n.Store = must(Start(ctx, cfg, n.cluster))
		if n.Healthy() == nil {
			t.Fatal("a node without routes is healthy")
		}
		nodes = append(nodes, n)
	}
	join(t, Config{Name: "matchmaker", Secret: key}, nodes...)
	for _, n := range nodes {
		eventually(ctx, t, "the routes are up", func() bool { return n.embedded.server.NumRemotes() == 2 })
		n.journal = must(journal.Open(ctx, n.Conn(), journal.Config{Replicas: 3, MaxBytes: testBytes}))
	}
	checkBackend(ctx, t, key, nodes[0], nodes[2])
}

func TestRefusedStarts(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	good := Config{Name: "a", Dir: t.TempDir()}
	running := startAll(ctx, t, good)[0]
	refused := func(cfg Config, want string, seeds ...*node) {
		t.Helper()
		n := join(t, cfg, seeds...)
		defer n.stop()
		if err := n.start(ctx, t, cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	holding := func(manifest string) string {
		dir := t.TempDir()
		ok(t, os.WriteFile(filepath.Join(dir, manifestFile), []byte(manifest), 0o600))
		return dir
	}
	must(Connect(running.ClientURL(), nil)).Close()
	refused(good, "in use")
	refused(Config{Name: "b", Dir: t.TempDir(), Port: running.embedded.cfg.Port}, "listen")
	refused(Config{Name: "b", Dir: t.TempDir()}, "share a store only", running)
	refused(Config{Name: "b", Dir: t.TempDir(), Expect: 2}, "1 or 3")
	refused(Config{Name: "b", Dir: t.TempDir(), Bind: "192.0.2.1"}, "needs a secret")
	refused(Config{Name: "b", Dir: holding(`{"format":4,"expect":"new"}`)}, "format 4")
	refused(Config{Name: "b", Dir: holding(`{"format":3,"name":"b","expect":1,"store_id":"a b"}`)}, "damaged")
	refused(Config{Name: "b", Dir: holding(`{"form`)}, "damaged")
	refused(Config{Name: "b", Dir: holding(`{"format":1,"name":"a","expect":3}`), Expect: 3}, "--name a")

	id := schema.ZoneID{Match: "m", Zone: "z"}
	must(journalwriter.Create(ctx, running.journal, id, "a", make([]byte, 7<<20)))
	running.stop()
	refused(Config{Name: "a", Dir: holding(`{"format":1,"name":"a","expect":3}`)}, "start with --expect 3")
	good.Secret = secret.New()
	if h := must(startAll(ctx, t, good)[0].journal.Load(ctx, id)); len(h.Records[0]) != 7<<20 {
		t.Fatal("the checkpoint is lost")
	}
}

func TestOutsideNATS(t *testing.T) {
	t.Parallel()
	ctx, authority, dir := deadline(t), secret.New(), t.TempDir()
	port := testkit.FreePort(t) // it stays free through the outage
	serve := func() *server.Server {
		o := &server.Options{}
		ok(t, o.ProcessConfigString(`NODE_USERS: [{user: node, password: hunter2}]
			BACKEND_USERS: []
			SYSTEM_USERS: []
			`+string(must(os.ReadFile("accounts.conf")))))
		o.Host, o.Port, o.JetStream, o.StoreDir = "127.0.0.1", port, true, dir
		o.TLSConfig, o.TLSTimeout = loopbackTLS(t, dir), 10
		return testkit.ServeNATS(t, o)
	}
	ns := serve()
	config := func(name, password string) Config {
		file := filepath.Join(dir, "tls.pem")
		return Config{Name: name, Secret: authority, URL: fmt.Sprintf("tls://node:%s@127.0.0.1:%d", password, port), Access: Access{CAFile: file, CertFile: file, KeyFile: file}}
	}
	for _, password := range []string{"wrong", "wro%ng"} {
		cfg := config("x", password)
		if err := join(t, cfg).start(ctx, t, cfg); err == nil || ctx.Err() != nil || strings.Contains(err.Error(), "wro") {
			t.Fatal(err)
		} else if password == "wrong" && !errors.Is(err, nats.ErrAuthorization) {
			t.Fatal(err)
		}
	}
	nodes := startAll(ctx, t, config("a", "hunter2"), config("b", "hunter2"))
	a, b := nodes[0], nodes[1]
	if url := a.ClientURL(); strings.Contains(url, "hunter2") || a.Replicas() != 1 {
		t.Fatal(url, a.Replicas())
	}
	w := must(journalwriter.Create(ctx, a.journal, schema.ZoneID{Match: "m", Zone: "z"}, "a", nil))
	a.cluster.Own(cluster.Listing{Match: "m", Epoch: 1})
	eventually(ctx, t, "b hears a", func() bool { _, found := b.cluster.Find("m"); return found })

	ns.Shutdown()
	ns.WaitForShutdown()
	done, down := make(chan error), time.Now()
	go func() { done <- w.Append(ctx, nil, schema.Ticks) }()
	a.cluster.Own(cluster.Listing{Match: "m", Epoch: 2})
	alive := func() bool {
		if !b.cluster.Alive(a.cluster.Self().Address()) {
			t.Fatal("an outage of NATS was taken for a death")
		}
		return true
	}
	eventually(ctx, t, "the outage shows", func() bool {
		return alive() && w.Trouble() != nil && a.Healthy() != nil && time.Since(down) > time.Second
	})
	serve()
	eventually(ctx, t, "the directory is repaired", func() bool { l, _ := b.cluster.Find("m"); return alive() && l.Epoch == 2 })
	ok(t, errors.Join(<-done, w.Trouble()))
	eventually(ctx, t, "every connection is back", func() bool { return a.Healthy() == nil })
}
