package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func eventually(t testing.TB, what string, f func() bool) {
	t.Helper()
	testkit.Await(t, "this: "+what, f)
}

var testKey = bytes.Repeat([]byte{1}, 32)

func join(t testing.TB, cfg Config) *Cluster {
	cfg.Key, cfg.Log = testKey, testkit.Logger(t, slog.LevelInfo)
	c := must(Join(cfg))
	t.Cleanup(c.Leave)
	return c
}

// refusal returns why a node cannot join. If its seed is slow to answer, that shows only after Join.
func refusal(t *testing.T, cfg Config) error {
	c, err := Join(cfg)
	if err == nil {
		defer c.Leave()
		eventually(t, "it is refused", func() bool { err = c.Err(); return err != nil })
	}
	return err
}

func TestJoin(t *testing.T) {
	t.Parallel()
	a := join(t, Config{Name: "a", Bind: fmt.Sprint("127.0.0.1:", testkit.FreePort(t))}) // it stays free while a is down
	seed := a.Self().Gossip
	if err := refusal(t, Config{Name: "b", Key: make([]byte, 32), Seeds: []string{seed}}); !errors.Is(err, ErrWrongSecret) {
		t.Error(err)
	}
	if err := refusal(t, Config{Name: "a", Key: testKey, Seeds: []string{seed}}); !errors.Is(err, ErrDuplicateName) {
		t.Error(err)
	}
	for _, bad := range []Config{{Name: "a b"}, {Name: "b", Bind: "192.0.2.1:1"}, {Name: "b", Seeds: []string{"nats://x:1"}}} {
		if _, err := Join(bad); err == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}

	// b's seed dies without a word. It returns at the same address, knowing nobody, and b finds it.
	_, port, _ := net.SplitHostPort(seed)
	b := join(t, Config{Name: "b", Seeds: []string{"localhost:" + port}})
	eventually(t, "b finds a", func() bool { return len(b.Members()) == 2 })
	crash(a)
	a = join(t, Config{Name: "a", Bind: seed})
	eventually(t, "b finds the new a", func() bool { return len(a.Members()) == 2 && b.Members()[0].Address() == a.Self().Address() })

	// A namesake that no longer answers is no duplicate.
	crash(b)
	b = join(t, Config{Name: "b", Seeds: []string{seed}})
	eventually(t, "a finds the new b", func() bool {
		members := a.Members()
		return len(members) == 2 && members[1].Gossip == b.Self().Gossip
	})
}

// crash stops a node that is not connected, without a goodbye.
func crash(c *Cluster) {
	c.stop()
	g := c.gossip.(*gossip)
	g.stop()
	g.tasks.Wait()
	_ = g.list.Shutdown()
}

type connectedNode struct {
	*Cluster
	nc *nats.Conn
}

func (n connectedNode) crash() {
	n.nc.Close()
	crash(n.Cluster)
}

func connected(t testing.TB, names ...string) []connectedNode {
	ns := testkit.ServeNATS(t, &server.Options{DontListen: true})
	var all []connectedNode
	for _, name := range names {
		nc := testkit.DialNATS(t, "", nats.InProcessServer(ns), nats.NoEcho())
		c := join(t, Config{Name: name, Self: membership.Member{Status: membership.Ready, Games: map[string][]string{"g": {"1"}}}})
		must(0, c.Connect(NATS(nc)))
		all = append(all, connectedNode{c, nc})
	}
	for _, c := range all {
		eventually(t, "all are heard", func() bool { return len(c.Members()) == len(names) })
	}
	return all
}

func TestTakeover(t *testing.T) {
	t.Parallel()
	nodes := connected(t, "a", "b", "c")
	var changed atomic.Bool
	nodes[2].OnChange(func(string) { changed.Store(true) })
	for _, c := range nodes {
		c.Watch(t.Context(), Watcher{
			Shard:  func(string) int { return 0 },
			Marked: func(context.Context) ([]string, error) { return []string{"m"}, nil },
			Open:   func(context.Context, string) (bool, error) { return true, nil },
			Adopt: func(match string) {
				l, _ := c.Find(match)
				c.Own(Listing{Match: match, Game: "g", Epoch: l.Epoch + 1})
			},
		})
	}
	last := nodes[2]
	eventually(t, "the unlisted match is adopted", func() bool { _, ok := last.Find("m"); return ok && changed.Load() })
	eventually(t, "a's clock is known", func() bool { _, ok := last.Offset(nodes[0].address); return ok })
	nodes[0].Own(Listing{Match: "m", Game: "g", Epoch: 100})
	eventually(t, "a has it", func() bool { l, _ := last.Find("m"); return l.Epoch >= 100 })
	nodes[0].crash()
	eventually(t, "a survivor has it", func() bool { l, _ := last.Find("m"); return l.Epoch > 100 && !last.Alive(nodes[0].address) })
	eventually(t, "only b is heard", func() bool { return slices.Equal(last.Heard(), []string{"b"}) })
	nodes[1].Leave()
	eventually(t, "the last one has it", func() bool { l, _ := last.Find("m"); return l.Owner == last.address && len(last.Members()) == 1 })
	eventually(t, "a is lost, and b has left", func() bool {
		lost := last.Lost()
		return len(lost) == 1 && lost[0].Name == "a" && len(last.Heard()) == 0
	})
}
