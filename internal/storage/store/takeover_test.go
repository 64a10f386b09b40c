//go:build unix

package store

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

const victimMatches = 20

func ready(m *membership.Member) {
	m.Status, m.Games = membership.Ready, map[string][]string{"g": {"1"}}
}

// TestMain lets the test binary be the node that BenchmarkTakeover kills.
func TestMain(m *testing.M) {
	seed := os.Getenv("VICTIM_SEED")
	if seed == "" {
		os.Exit(m.Run())
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cfg := Config{Name: "c", Dir: os.Getenv("VICTIM_DIR"), Expect: 3, MaxBytes: testBytes}
	c := must(cluster.Join(cluster.Config{Name: cfg.Name, Key: cfg.Secret.GossipKey(), Seeds: []string{seed}}))
	s := must(Start(ctx, cfg, c))
	must(0, c.Connect(cluster.NATS(s.Conn())))
	j := must(journal.Open(ctx, s.Conn(), journal.Config{Replicas: 3, MaxBytes: testBytes}))
	must(0, s.Settle(ctx))
	for i, n := 0, 0; n < victimMatches; i++ {
		if match := fmt.Sprint(i); !slices.Contains(c.Self().Leads, schema.Shard(match)) {
			n++
			w := must(journalwriter.Create(ctx, j, schema.ZoneID{Match: match, Zone: protocol.MainZone}, c.Self().Address(), make([]byte, 4096)))
			c.Own(cluster.Listing{Match: match, Game: "g", Version: "1", Epoch: 1})
			go every(ctx, 200*time.Millisecond, func() { _ = w.Append(ctx, make([]byte, 400), schema.Ticks) })
		}
	}
	<-ctx.Done()
}

// BenchmarkTakeover measures from the signal until the survivors have claimed every match of a real process.
func BenchmarkTakeover(b *testing.B) {
	for name, signal := range map[string]syscall.Signal{"kill": syscall.SIGKILL, "stop": syscall.SIGSTOP} {
		b.Run(name, func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				times = append(times, takeover(b, signal))
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(times[len(times)/2].Milliseconds()), "median-ms")
			b.ReportMetric(float64(times[len(times)-1].Milliseconds()), "worst-ms")
		})
	}
}

func takeover(b *testing.B, signal syscall.Signal) time.Duration {
	ctx := deadline(b)
	configs := []Config{{Name: "a", Dir: b.TempDir(), Expect: 3}, {Name: "b", Dir: b.TempDir(), Expect: 3}}
	nodes := []*node{join(b, configs[0])}
	nodes = append(nodes, join(b, configs[1], nodes[0]))
	victim := exec.Command(os.Args[0])
	victim.Env = append(os.Environ(), "VICTIM_SEED="+nodes[0].cluster.Self().Gossip, "VICTIM_DIR="+b.TempDir())
	ok(b, victim.Start())
	defer func() {
		_ = victim.Process.Kill()
		_ = victim.Wait()
		nodes[0].stop()
		nodes[1].stop()
	}()
	claimed := make(chan struct{}, 4*victimMatches)
	var started sync.WaitGroup
	for i, n := range nodes {
		started.Go(func() {
			must(0, n.start(ctx, b, configs[i]))
			must(0, n.Settle(ctx))
			n.cluster.Update(ready)
			n.cluster.Watch(ctx, cluster.Watcher{
				Shard:  schema.Shard,
				Marked: func(context.Context) ([]string, error) { return nil, context.Canceled },
				Open:   func(context.Context, string) (bool, error) { return true, nil },
				Adopt:  func(match string) { go n.adopt(ctx, match, claimed) },
			})
		})
	}
	started.Wait()
	since := time.Now()
	eventually(ctx, b, "the victim plays", func() bool {
		return len(nodes[0].cluster.Held()) == victimMatches && time.Since(since) > 2*time.Second
	})
	since = time.Now()
	ok(b, victim.Process.Signal(signal))
	for range victimMatches {
		select {
		case <-claimed:
		case <-ctx.Done():
			b.Fatal("a match was not taken over")
		}
	}
	return time.Since(since)
}

func (n *node) adopt(ctx context.Context, match string, claimed chan<- struct{}) {
	h, err := n.journal.Load(ctx, schema.ZoneID{Match: match, Zone: protocol.MainZone})
	if err != nil || n.cluster.Alive(h.Owner) {
		return
	}
	if w, err := journalwriter.Claim(ctx, n.journal, h, n.cluster.Self().Address(), nil); err == nil {
		n.cluster.Own(cluster.Listing{Match: match, Game: "g", Version: "1", Epoch: w.Epoch()})
		claimed <- struct{}{}
	}
}
