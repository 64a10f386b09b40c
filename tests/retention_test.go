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
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func (r *rig) eventStream() *jetstream.StreamInfo {
	return must(must(jetstream.New(r.conn)).Stream(r.ctx, schema.EventStream)).CachedInfo()
}

// flood has a relay match emit key events of 1.5 kB each.
func (r *rig) flood(id string, events int) {
	replies := make(chan string, events)
	for i := range events {
		go func() {
			replies <- codeOf(r.request("match.command", "%s", commandBody(id, fmt.Sprint(i), strings.Repeat("x", 1000))))
		}()
	}
	for range events {
		if code := <-replies; code != "" {
			r.Fatal("a command gets", code)
		}
	}
}

func TestAStartLowersNoLimit(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	n := startNode(t, node.Config{Data: data, Retention: 720 * time.Hour, MaxStore: 40 << 30})
	before := newRig(t, dial(t, n.NATSURL()), n).eventStream().Config
	_ = n.Close()

	var log testkit.Buffer
	n = startNode(t, node.Config{Data: data, Log: slog.New(slog.NewTextHandler(&log, nil))})
	after := newRig(t, dial(t, n.NATSURL()), n).eventStream().Config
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
	reader := must(must(jetstream.New(r.conn)).CreateConsumer(r.ctx, schema.EventStream, jetstream.ConsumerConfig{Durable: "slow", AckWait: time.Hour}))
	r.create("quiet", "relay", quick)
	r.command("quiet", "first", "hello")
	r.create("busy", "relay", quick)
	const commands = 320 // the event stream has room for 419 kB
	r.flood("busy", commands)
	r.await("the stream to fill", func() bool { return r.eventStream().State.Bytes > 410_000 })
	if first := r.eventStream().State.FirstSeq; first != 1 {
		t.Fatalf("%d events were deleted unread", first-1)
	}
	r.await("the metric", func() bool { return r.metric("store_full") == 1 && r.metric("store_used_percent") >= 80 })
	r.full(r.send("match.create", `{"id": "new", "game": "relay"}`, nil), "store", "the store is full")
	r.full(r.send("match.join", `{"game": "arena", "player": "ann"}`, nil), "store", "the store is full")
	r.full(r.send("queue.enter", `{"ticket": "t", "game": "arena", "teams": 2, "team_size": 1, "party": [{"player": "ann"}]}`, nil), "store", "the store is full")
	r.create("quiet", "relay", quick) // a retry is still answered
	r.ticks("quiet")
	r.ticks("busy")

	r.end("busy")
	seen := map[string]uint64{}
	for ended := false; !ended; {
		m := must(reader.Next(jetstream.FetchMaxWait(testkit.Patience)))
		e := parse[api.Event](r, &nats.Msg{Data: m.Data()})
		seen[e.Match]++
		if e.Seq != seen[e.Match] {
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

func TestAnOutageLongerThanTheRetentionCostsOnlyWhatIsDone(t *testing.T) {
	t.Parallel()
	config := node.Config{Data: t.TempDir(), Retention: time.Minute}
	n := startNode(t, config)
	r := newRig(t, dial(t, n.NATSURL()), n)
	must(must(jetstream.New(r.conn)).CreateConsumer(r.ctx, schema.EventStream, jetstream.ConsumerConfig{Durable: "away", FilterSubject: "tickmesh.event.unread.*"}))
	for _, id := range []string{"live", "unread", "done"} {
		r.create(id, "relay", quick)
		r.command(id, "before", "hello")
	}
	for _, id := range []string{"unread", "done"} {
		r.end(id)
		r.await("the journal to close", func() bool { return r.get(id).Node == "" })
	}
	_ = n.Close()
	time.Sleep(config.Retention + time.Second)

	n = startNode(t, config)
	r = newRig(t, dial(t, n.NATSURL()), n)
	r.await("the ended match to expire", func() bool { return codeOf(r.request("match.get", `{"id": "done"}`)) == "not_found" })
	r.command("live", "after", "hello")
	r.end("live")
	if live, unread := r.history("live"), r.history("unread"); len(live) != 3 || len(unread) != 2 {
		t.Errorf("the events are %+v and %+v", live, unread)
	}
}

// The nodes' own NATS servers must have room for streams that are larger than their own settings say.
func TestThreeNodesFollowTheStoredLimits(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 3, node.Config{MaxStore: 4 << 20})
	store := journal.Reader(r.conn)
	set := func(l journal.Limits) {
		r.await("the limits to change", func() bool { return store.SetLimits(r.ctx, l) == nil })
		r.await("the stream to follow", func() bool { return r.eventStream().Config.MaxBytes == l.MaxBytes/10 })
	}
	set(journal.Limits{Retention: time.Hour, MaxBytes: 40 << 30})
	reader := must(must(jetstream.New(r.conn)).CreateConsumer(r.ctx, schema.EventStream, jetstream.ConsumerConfig{Durable: "slow", AckWait: time.Hour}))
	r.create("m", "relay", quick)
	r.flood("m", 250)
	r.end("m")
	r.await("the journal to close", func() bool { return r.get("m").Node == "" })

	r.await("the limits to change", func() bool {
		return store.SetLimits(r.ctx, journal.Limits{Retention: time.Hour, MaxBytes: 4 << 20}) == nil
	})
	r.await("a full store", func() bool { return r.metric("store_full") == 1 })
	for seq := range uint64(251) {
		m := must(reader.Next(jetstream.FetchMaxWait(testkit.Patience)))
		if e := parse[api.Event](r, &nats.Msg{Data: m.Data()}); e.Seq != seq+1 {
			t.Fatalf("event %d is %+v", seq+1, e)
		}
		must(0, m.Ack())
	}
	r.await("room", func() bool { return r.metric("store_full") == 0 })
	set(journal.Limits{Retention: time.Hour, MaxBytes: 4 << 20})
}
