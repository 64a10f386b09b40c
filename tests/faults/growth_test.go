//go:build faults && linux

package faults

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// A follower is a backend that reads every key event through one durable consumer, and never makes it again.
type follower struct {
	mu      sync.Mutex
	acked   map[string]bool // by match and seq; false if the acknowledgement had no answer
	repeats []string
}

func (c *cluster) follow() *follower {
	f := &follower{acked: map[string]bool{}}
	consumer := func(open func(context.Context, jetstream.JetStream) (jetstream.Consumer, error)) (jetstream.Consumer, error) {
		ctx, cancel := context.WithTimeout(c.life, tryFor)
		defer cancel()
		js, err := jetstream.New(c.any(&c.backends))
		if err != nil {
			return nil, err
		}
		return open(ctx, js)
	}
	await(c.t, "a consumer", func() error {
		_, err := consumer(func(ctx context.Context, js jetstream.JetStream) (jetstream.Consumer, error) {
			return js.CreateOrUpdateConsumer(ctx, schema.EventStream, jetstream.ConsumerConfig{Durable: "results", AckWait: 3 * time.Second})
		})
		return err
	})
	c.playing.Go(func() {
		for pause(c.life, 50*time.Millisecond) {
			results, err := consumer(func(ctx context.Context, js jetstream.JetStream) (jetstream.Consumer, error) {
				return js.Consumer(ctx, schema.EventStream, "results")
			})
			if err != nil {
				continue
			}
			if batch, err := results.Fetch(100, jetstream.FetchMaxWait(500*time.Millisecond)); err == nil {
				for m := range batch.Messages() {
					f.take(c.life, m)
				}
			}
		}
	})
	return f
}

func (f *follower) take(ctx context.Context, m jetstream.Msg) {
	ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	var e api.Event
	_ = json.Unmarshal(m.Data(), &e) // the audit reads the same bytes
	meta, err := m.Metadata()
	key, acked := fmt.Sprint(e.Match, " ", e.Seq), m.DoubleAck(ctx) == nil
	f.mu.Lock()
	defer f.mu.Unlock()
	// A redelivery may cross an acknowledgement. A first delivery of it means that the consumer has lost its position.
	if f.acked[key] && err == nil && meta.NumDelivered == 1 {
		f.repeats = append(f.repeats, key)
	}
	f.acked[key] = f.acked[key] || acked
}

// check comes after the cluster's last audit.
func (f *follower) check(c *cluster) {
	await(c.t, "the consumer to have every key event", func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		if len(f.repeats) > 0 {
			c.t.Fatalf("the consumer was given %v again", f.repeats)
		}
		for _, m := range c.matches {
			for _, e := range c.history.zone(m.id).events {
				if _, got := f.acked[fmt.Sprint(m.id, " ", e.Seq)]; !got {
					return fmt.Errorf("it lacks event %d of %s", e.Seq, m.id)
				}
			}
		}
		return nil
	})
}

// playVia is play with a bot on each of some nodes.
func (c *cluster) playVia(via []string, settings ...api.Settings) {
	c.t.Helper()
	for _, s := range settings {
		m := c.track(c.create(s))
		m.addBots(via...)
		m.playing.Go(m.command)
	}
	c.progress(5)
}

// grow starts two nodes beside a single one, and restarts that as one of three.
func (c *cluster) grow() {
	first := c.nodes[0]
	c.addNode()
	c.addNode()
	first.signal(syscall.SIGTERM)
	first.awaitCleanExit()
	first.command = append(first.command, "--expect", "3")
	first.start()
}

// changeStore asks for a change, and returns once it has been stored.
func (c *cluster) changeStore(change api.ChangeStore) {
	c.t.Helper()
	await(c.t, fmt.Sprintf("the change %+v", change), func() error {
		_, err := api.Client{Conn: c.any(&c.admins)}.ChangeStore(c.life, change)
		return err
	})
}

func (c *cluster) awaitStore(nodes, journals int) (s api.Store) {
	c.t.Helper()
	await(c.t, "the store to settle", func() (err error) {
		s, err = api.Client{Conn: c.any(&c.admins)}.Store(c.life)
		behind := slices.ContainsFunc(s.Streams, func(st api.StoreStream) bool { return len(st.Behind) > 0 || len(st.Nodes) != 3 })
		return cmp.Or(err, unless(s.Settled && !behind && len(s.Nodes) == nodes && s.Journals == journals, "it is %+v", s))
	})
	return s
}

func needsLong(t *testing.T) {
	if !*long {
		t.Skip("it needs -long")
	}
}

func TestGrowth(t *testing.T) {
	needsLong(t)
	began := time.Now()
	step := func(what string) { t.Logf("%5.1f s: %s", time.Since(began).Seconds(), what) }
	c := startCluster(t, setup{single: true, zones: 3})
	c.nodes[0].awaitReadyz(http.StatusOK)
	results := c.follow()
	c.playVia([]string{"a", "a"}, mix[:4]...)
	c.progress(provenTicks)
	step("one node plays")

	c.grow()
	step("it has been restarted beside two more")
	c.progress(1)
	step("its matches go on")
	c.settle()
	c.play(mix[4])

	added := []string{"d", "e", "f", "g", "h", "i"}
	for range added {
		c.addNode()
	}
	c.settle()
	step("there are nine nodes")
	c.changeStore(api.ChangeStore{Add: added})
	c.playVia(added[:3], mix[0], mix[2])
	for _, stream := range c.awaitStore(9, 9).Streams {
		zones := map[byte]bool{}
		for _, name := range stream.Nodes {
			zones[(name[0]-'a')%3] = true
		}
		if len(zones) != 3 {
			t.Errorf("%s is on %v", stream.Name, stream.Nodes)
		}
	}
	step("all nine hold the store")
	c.playVia(added[3:], mix[0], mix[2], mix[4])
	c.progress(provenTicks)

	lost := []*process{c.node("b"), c.node("e"), c.node("h")}
	for _, p := range lost {
		p.kill()
	}
	c.progress(1)
	step("play goes on without a failure domain")
	for _, p := range lost {
		p.start()
	}
	c.awaitStore(9, 9)
	c.progress(provenTicks)

	c.changeStore(api.ChangeStore{Remove: added})
	c.awaitStore(3, 9)
	step("three hold the store again")
	for _, name := range added {
		c.node(name).signal(syscall.SIGTERM)
		c.node(name).awaitCleanExit()
	}
	c.progress(provenTicks)
	step("the other six have gone")
	c.repeatFirstCommands()
	c.finish()
	results.check(c)
	if c.history.pointers == 0 {
		t.Error("no match was in an added stream")
	}
	t.Log(c.totals())
}

// Nodes are killed at random points of the step from one to three, and of the moves that follow.
func TestInterruptedGrowth(t *testing.T) {
	needsLong(t)
	random := rand.New(rand.NewPCG(*seed, 0))
	c := startCluster(t, setup{single: true})
	c.nodes[0].awaitReadyz(http.StatusOK)
	results := c.follow()
	c.playVia([]string{"a"}, mix[0], mix[2])
	c.progress(provenTicks)
	c.grow()
	strike := func(within time.Duration, victims ...*process) {
		time.Sleep(time.Duration(random.Int64N(int64(within)))) // the point of the fault
		for _, p := range victims {
			p.kill()
		}
		for _, p := range victims {
			p.start()
		}
	}
	first := c.nodes[0]
	has := func(path ...string) bool {
		_, err := os.Stat(filepath.Join(first.data, filepath.Join(path...)))
		return err == nil
	}
	for _, victims := range [][]*process{{first}, c.nodes[1:2], c.nodes} {
		await(t, "the streams to be copied", func() error {
			return unless(has("single") && has("jetstream", "TICKMESH", "streams", schema.EventStream) || first.readyz() == http.StatusOK, "they are not")
		})
		strike(200*time.Millisecond, victims...)
		t.Logf("%d nodes were killed; the copy was unfinished: %t", len(victims), has("single"))
	}
	c.progress(provenTicks)
	c.addNode()
	c.addNode()
	c.settle()
	c.changeStore(api.ChangeStore{Add: []string{"d", "e"}})
	strike(2*time.Second, c.nodes[random.IntN(5)])
	c.awaitStore(5, 5)
	c.playVia([]string{"c"}, mix[0], mix[2])
	c.progress(provenTicks)
	c.changeStore(api.ChangeStore{Remove: []string{"a", "b"}})
	strike(2*time.Second, c.nodes[random.IntN(5)])
	c.awaitStore(3, 5)
	c.progress(provenTicks)
	c.finish()
	results.check(c)
	t.Log(c.totals())
}

// refusesToRaise is for a cluster that has a node of the last release.
func (c *cluster) refusesToRaise() {
	c.t.Helper()
	await(c.t, "a refusal to add streams", func() error {
		_, err := api.Client{Conn: c.any(&c.admins)}.ChangeStore(c.life, api.ChangeStore{Streams: 4})
		if err == nil {
			c.t.Fatal("a stream has been added beside an older node")
		}
		return unless(api.Code(err) == protocol.Conflict, "%v", err)
	})
}

// keepsOut adds streams to a cluster that has been upgraded, which the last release then cannot join.
func (c *cluster) keepsOut() {
	c.t.Helper()
	c.changeStore(api.ChangeStore{Streams: 6})
	p := c.addNode()
	code := p.wait()
	if log, _ := os.ReadFile(p.log); code == 0 || !bytes.Contains(log, []byte("upgrade this node")) {
		c.t.Fatalf("the older node has exited with %d:\n%s", code, log)
	}
	c.play(mix[0], mix[2])
}
