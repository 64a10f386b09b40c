package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/types/known/wrapperspb"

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

func crash(c *Cluster) {
	c.leave.Do(func() {
		c.stop()
		c.tasks.Wait()
		_ = c.gossip.list.Shutdown()
	})
}

func connected(t testing.TB, names ...string) []*Cluster {
	ns := testkit.ServeNATS(t, &server.Options{DontListen: true})
	var all []*Cluster
	for _, name := range names {
		nc := testkit.DialNATS(t, "", nats.InProcessServer(ns), nats.NoEcho())
		c := join(t, Config{Name: name, Self: membership.Member{Status: membership.Ready, Games: map[string][]string{"g": {"1"}}}})
		must(0, c.Connect(nc))
		all = append(all, c)
	}
	for _, c := range all {
		eventually(t, "all are heard", func() bool { return len(c.Members()) == len(names) })
	}
	return all
}

func TestTakeover(t *testing.T) {
	t.Parallel()
	nodes := connected(t, "a", "b", "c")
	changed := make(chan struct{}, 1)
	nodes[2].OnChange(func(string) { signal(changed) })
	for _, c := range nodes {
		c.Watch(t.Context(), Watcher{
			Shard: testShard,
			Live:  func(context.Context) ([]string, error) { return []string{"m"}, nil },
			Adopt: func(match string) {
				l, _, _ := c.Find(match)
				c.Own(Listing{Match: match, Game: "g", Epoch: l.Epoch + 1})
			},
		})
	}
	last := nodes[2]
	eventually(t, "the unlisted match is adopted", func() bool { _, _, ok := last.Find("m"); return ok && len(changed) > 0 })
	eventually(t, "a's clock is known", func() bool { _, ok := last.Offset(nodes[0].address); return ok })
	nodes[0].Own(Listing{Match: "m", Game: "g", Epoch: 100})
	eventually(t, "a has it", func() bool { l, _, _ := last.Find("m"); return l.Epoch >= 100 })
	crash(nodes[0])
	eventually(t, "a survivor has it", func() bool { l, _, _ := last.Find("m"); return l.Epoch > 100 && !last.Alive(nodes[0].address) })
	eventually(t, "only b is heard", func() bool { return slices.Equal(last.Heard(), []string{"b"}) })
	nodes[1].Leave()
	eventually(t, "the last one has it", func() bool { _, owner, _ := last.Find("m"); return owner == last.address && len(last.Members()) == 1 })
	eventually(t, "a is lost, and b has left", func() bool {
		lost := last.Lost()
		return len(lost) == 1 && lost[0].Name == "a" && len(last.Heard()) == 0
	})
}

func quietSystem() *actor.ActorSystem {
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
}

func carried(t testing.TB) (here, there *actor.ActorSystem) {
	var systems []*actor.ActorSystem
	for _, c := range connected(t, "a", "b") {
		s := quietSystem()
		must(0, c.Carry(s))
		must(0, c.nc.Flush())
		systems = append(systems, s)
	}
	return systems[0], systems[1]
}

// counter counts numbers that come in order, and answers a string with the count and a header.
func counter(s *actor.ActorSystem) *actor.PID {
	var n int64
	pid := s.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		switch m := ctx.Message().(type) {
		case *wrapperspb.Int64Value:
			n += int64(count(m.Value == n))
		case *wrapperspb.StringValue:
			ctx.Respond(wrapperspb.Int64(n + int64(len(ctx.MessageHeader().Get("plus")))))
		}
	}))
	return actor.NewPID(pid.Address, pid.Id) // without the shortcut to the local process
}

func TestCarry(t *testing.T) {
	t.Parallel()
	here, there := carried(t)
	pid := counter(there)
	for i := range int64(10000) {
		here.Root.Send(pid, wrapperspb.Int64(i))
	}
	future := actor.NewFuture(here, time.Minute)
	here.Root.Send(pid, &actor.MessageEnvelope{Header: map[string]string{"plus": "123"}, Message: wrapperspb.String(""), Sender: future.PID()})
	if got := must(future.Result()).(*wrapperspb.Int64Value).Value; got != 10003 {
		t.Fatal(got)
	}
	undeliverable := func(pid *actor.PID, message any) {
		t.Helper()
		if err := here.Root.RequestFuture(pid, message, time.Minute).Wait(); !errors.Is(err, actor.ErrDeadLetter) {
			t.Errorf("%T to %s: %v", message, pid, err)
		}
	}
	undeliverable(pid, "not protobuf")
	undeliverable(pid, wrapperspb.Bytes(make([]byte, 2<<20)))
	undeliverable(actor.NewPID("b.>", "x"), wrapperspb.String(""))
	must(0, here.Root.StopFuture(pid).Wait())
	undeliverable(pid, wrapperspb.String(""))
}

func TestCarryIsBounded(t *testing.T) {
	c, system := join(t, Config{Name: "a"}), quietSystem()
	must(0, c.Carry(system))
	big, pid := wrapperspb.Bytes(make([]byte, 1<<20)), actor.NewPID(membership.Member{Name: "b"}.Address(), "x")
	for range MaxQueued>>20 - 1 {
		system.Root.Send(pid, big)
	}
	if err := system.Root.RequestFuture(pid, big, time.Minute).Wait(); !errors.Is(err, actor.ErrDeadLetter) {
		t.Fatal(err)
	}
}

func FuzzLetters(f *testing.F) {
	f.Add(must(letter{target: "t", sender: actor.NewPID("a", "b"), header: map[string]string{"k": "v"}, message: wrapperspb.Int64(1)}.append([]byte{version})))
	f.Fuzz(func(t *testing.T, data []byte) {
		for l, err := range new(names).letters(data) {
			if err != nil {
				continue
			}
			if _, err := l.append(nil); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func BenchmarkCarry(b *testing.B) {
	here, there := carried(b)
	pid := counter(there)
	b.ReportAllocs()
	for i := int64(0); b.Loop(); i++ {
		if here.Root.Send(pid, wrapperspb.Int64(i)); i%1000 == 0 {
			must(here.Root.RequestFuture(pid, wrapperspb.String(""), time.Minute).Result())
		}
	}
}
