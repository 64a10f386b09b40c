//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

type repeated struct {
	name  string
	times int
	fault fault
}

func needLong(t *testing.T) {
	if !*long {
		t.Skip("give -long to run it")
	}
	t.Parallel()
}

// TestLong deals its faults to four clusters, in each of which the same matches live through them all.
func TestLong(t *testing.T) {
	needLong(t)
	common := []repeated{
		{"kill -9 of a match's node", 12, kill(owner)},
		{"kill -9 of a gateway", 6, kill(gateway)},
		{"SIGSTOP for 1 s", 12, stop(time.Second)},
		{"SIGSTOP for 20 s", 2, stop(20 * time.Second)},
		{"drain", 5, drain},
		{"rolling restart", 2, rollingRestart},
		{"all three killed", 2, killAll},
		{"50 ms links, and kill -9", 1, slowLinks(kill(owner))},
	}
	embedded := func(way direction, name string) []repeated {
		return slices.Concat(common, []repeated{
			{"kill -9 of the store's leader", 6, kill(leader)},
			{"a subscriber that never reads", 1, deafSubscriber},
			{"a full disk", 1, fullDisk},
			{"two minutes' partition, " + name, 1, partition(way, 2*time.Minute)},
		})
	}
	for i, test := range []struct {
		setup  setup
		faults []repeated
	}{
		{setup{smallDisk: true}, embedded(bothWays, "both ways")},
		{setup{smallDisk: true}, embedded(inbound, "inbound")},
		{setup{smallDisk: true}, embedded(outbound, "outbound")},
		{setup{outside: true}, slices.Concat(common, []repeated{
			{"NATS killed for 2 s", 8, killNATS(2 * time.Second)},
			{"NATS killed for 20 s", 2, killNATS(20 * time.Second)},
			{"two minutes' partition, both ways", 1, partition(bothWays, 2*time.Minute)},
		})},
	} {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			t.Parallel()
			var deck []repeated
			for _, f := range test.faults {
				deck = append(deck, slices.Repeat([]repeated{f}, f.times)...)
			}
			random := rand.New(rand.NewPCG(*seed, uint64(i)))
			random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
			c := newCluster(t, test.setup)
			c.play(mix...)
			for n, f := range deck {
				t.Logf("%s: seed %d, fault %d of %d: %s", time.Now().Format(time.TimeOnly), *seed, n+1, len(deck), f.name)
				f.fault(c, c.matches[random.IntN(len(c.matches))])
				if c.recover(); random.IntN(3) == 0 {
					c.rebalance()
				}
			}
			c.finish()
			t.Logf("%d faults: %s", len(deck), c.totals())
		})
	}
}

// leaders returns who leads each stream and since when, which also shows a lead that was lost and won again.
func (c *cluster) leaders() map[string]string {
	leaders := map[string]string{}
	for _, stream := range []string{schema.EventStream, schema.StreamName(0), schema.StreamName(1), schema.StreamName(2)} {
		await(c.t, "the leader of "+stream, func() error {
			ctx, cancel := context.WithTimeout(c.life, tryFor)
			defer cancel()
			var info server.StreamInfo
			if err := journal.CallJetStream(ctx, c.any(&c.admins), "STREAM.INFO."+stream, nil, &info); err != nil {
				return err
			}
			if info.Cluster == nil || info.Cluster.LeaderSince == nil {
				return fmt.Errorf("it has %+v", info.Cluster)
			}
			leaders[stream] = fmt.Sprint(info.Cluster.Leader, " since ", info.Cluster.LeaderSince.Format(time.StampMilli))
			return nil
		})
	}
	return leaders
}

// TestBusy keeps every core busy for ten minutes, in which no match may change hands, and no stream its leader.
func TestBusy(t *testing.T) {
	needLong(t)
	c := newCluster(t, setup{})
	c.play(mix...)
	before := c.leaders()
	for range runtime.NumCPU() {
		hog := exec.Command(self())
		hog.Env, hog.SysProcAttr = []string{roleVariable + "=busy"}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		c.check(hog.Start())
		t.Cleanup(func() {
			_ = hog.Process.Kill()
			_ = hog.Wait()
		})
		c.check(syscall.Setpriority(syscall.PRIO_PROCESS, hog.Process.Pid, 0))
	}
	for began := time.Now(); time.Since(began) < *busyFor; time.Sleep(10 * time.Second) {
		c.recover()
	}
	if after := c.leaders(); !maps.Equal(before, after) {
		t.Errorf("the streams' leaders were %v, and are %v", before, after)
	}
	var longest time.Duration
	for _, m := range c.matches {
		for _, b := range m.bots {
			gap, _ := b.takeGap()
			longest = max(longest, gap)
		}
	}
	c.finish()
	for _, m := range c.matches {
		if epochs := c.history.zone(m.id).epochs; len(epochs) != 1 {
			t.Errorf("%s has had these owners: %+v", m.id, epochs)
		}
	}
	t.Logf("%s; the longest gap was %v", c.totals(), longest)
}
