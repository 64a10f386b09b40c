package tests

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/journal"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func (r *rig) stream(name string) *jetstream.StreamInfo {
	return must(must(jetstream.New(r.conn)).Stream(r.ctx, name)).CachedInfo()
}

func TestAStartLowersNoLimit(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	n := startNode(t, node.Config{Data: data, Retention: 720 * time.Hour, MaxStore: 40 << 30})
	before := newRig(t, dial(t, n.NATSURL()), n).stream(journal.EventStream).Config
	_ = n.Close()

	var log testkit.Buffer
	n = startNode(t, node.Config{Data: data, Log: slog.New(slog.NewTextHandler(&log, nil))})
	after := newRig(t, dial(t, n.NATSURL()), n).stream(journal.EventStream).Config
	if after.MaxBytes != 4<<30 || after.MaxAge != before.MaxAge || after.Metadata["tickmesh.retention"] != "720h0m0s" {
		t.Errorf("the stream was %+v, and is %+v", before, after)
	}
	if !strings.Contains(log.String(), "higher than this node's settings") {
		t.Errorf("the log has only %s", log.String())
	}
}

func TestAFullStoreRefusesNewMatchesAndLosesNoEvent(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{MaxStore: 4 << 20})
	reader := must(must(jetstream.New(r.conn)).CreateConsumer(r.ctx, journal.EventStream, jetstream.ConsumerConfig{Durable: "slow", AckWait: time.Hour}))
	r.create("quiet", "relay", quick)
	r.command("quiet", "first", "hello")
	r.create("busy", "relay", quick)
	// Each command is a key event of 1.5 kB, and the event stream has room for 419 kB.
	const commands = 320
	replies := make(chan string, commands)
	for i := range commands {
		go func() {
			replies <- codeOf(r.request("match.command", "%s", commandBody("busy", fmt.Sprint(i), strings.Repeat("x", 1000))))
		}()
	}
	for range commands {
		if code := <-replies; code != "" {
			t.Fatal("a command gets", code)
		}
	}
	r.await("the stream to fill", func() bool { return r.stream(journal.EventStream).State.Bytes > 410_000 })
	if first := r.stream(journal.EventStream).State.FirstSeq; first != 1 {
		t.Fatalf("%d events were deleted unread", first-1)
	}
	r.await("the metric", func() bool { return r.metric("store_full") == 1 && r.metric("store_used_percent") >= 80 })
	r.refused(r.send("match.create", `{"id": "new", "game": "relay"}`, nil), "full", "the store is full")
	r.refused(r.send("match.join", `{"game": "arena", "player": "ann"}`, nil), "full", "the store is full")
	r.create("quiet", "relay", quick) // a retry is still answered
	r.ticks("quiet")
	r.ticks("busy")

	r.end("busy")
	seen := map[string]uint64{}
	for ended := false; !ended; {
		m := must(reader.Next(jetstream.FetchMaxWait(testkit.Patience)))
		e := parse[api.Event](r, &nats.Msg{Data: m.Data()})
		if seen[e.Match]++; e.Seq != seen[e.Match] {
			t.Fatalf("event %d of %s is %+v", seen[e.Match], e.Match, e)
		}
		must(0, m.Ack())
		ended = e.Kind == "ended"
	}
	if seen["quiet"] != 1 || seen["busy"] != commands+1 {
		t.Errorf("the consumer got %v", seen)
	}
	r.await("room", func() bool { return r.metric("store_full") == 0 })
	r.create("new", "relay", quick)
}
