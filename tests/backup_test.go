package tests

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/storage/backup"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/bots"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
	"github.com/tickmesh/tickmesh/replay"
)

// A saved cluster is a backup, and what was true around its instant.
type saved struct {
	file     []byte
	events   []string // the stream's, up to the instant
	commands int      // that had been answered before it
	// The consumer had acknowledged so many events before the backup, and had been sent so many after it.
	acknowledged, delivered uint64
}

func TestABackupOfAClusterInPlayIsRestored(t *testing.T) {
	t.Parallel()
	var s saved
	outside := outsideCluster(t) // which elects its leader meanwhile
	if !t.Run("backup", func(t *testing.T) { s = backUpInPlay(startCluster(t, 3, node.Config{}, doorsGame)) }) {
		return
	}
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint("to a cluster of ", size), func(t *testing.T) {
			t.Parallel()
			data := t.TempDir()
			must(backup.ToFolder(t.Context(), bytes.NewReader(s.file), data, func(backup.StreamSummary) {}))
			s.goesOn(startCluster(t, size, node.Config{Data: data}, doorsGame))
		})
	}
	t.Run("to an outside NATS of three servers", func(t *testing.T) {
		t.Parallel()
		testkit.Await(t, "the servers to meet", func() bool {
			return slices.ContainsFunc(outside, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == len(outside) })
		})
		url := outside[0].ClientURL()
		must(backup.ToNATS(t.Context(), bytes.NewReader(s.file), dial(t, url), func(backup.StreamSummary) {}))
		s.goesOn(startCluster(t, 1, node.Config{NATSURL: url}, doorsGame))
	})
}

func TestANodePutsOffItsDeletionsForABackupWhileItHasRoom(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{MaxStore: 4 << 20})
	js, commands := must(jetstream.New(r.conn)), 0
	fill := func(id string, percent uint64) {
		for s := r.eventStream(); 100*s.State.Bytes < percent*uint64(s.Config.MaxBytes) && s.State.FirstSeq <= 1; s = r.eventStream() {
			commands++
			r.command(id, fmt.Sprint("k", commands), strings.Repeat("x", 1000))
		}
	}
	// Over 70%, the events of an ended match are due as soon as no consumer needs them.
	must(js.CreateConsumer(r.ctx, schema.EventStream, jetstream.ConsumerConfig{Durable: "slow"}))
	r.create("over", "relay", quick)
	r.create("running", "relay", quick)
	r.flood("over", 160)
	fill("over", 71)
	r.end("over")

	copier := journal.Reader(r.conn).Copier()
	defer copier.Close()
	cut := must(copier.Cut(r.ctx))
	read := func() error {
		return copier.Read(r.ctx, cut.Streams[len(cut.Streams)-1], func(streams.Message) error { return nil })
	}
	succeed(t, js.DeleteConsumer(r.ctx, schema.EventStream, "slow"))
	// The node measures a stream in each round, just before it would clean it.
	for _, percent := range []uint64{73, 75} {
		fill("running", percent)
		r.await("the node's next round", func() bool {
			succeed(t, read())
			return r.metric("store_used_percent") >= float64(percent)
		})
	}
	fill("running", 78)
	r.await("the node to delete, although the backup goes on", func() bool { return errors.Is(read(), journal.ErrDeleted) })
}

func outsideCluster(t *testing.T) (servers []*server.Server) {
	ports := []int{testkit.FreePort(t), testkit.FreePort(t), testkit.FreePort(t)}
	var routes []*url.URL
	for _, port := range ports {
		routes = append(routes, must(url.Parse(fmt.Sprint("nats://127.0.0.1:", port))))
	}
	for _, port := range ports {
		servers = append(servers, testkit.ServeNATS(t, &server.Options{ServerName: fmt.Sprint("s", port), Host: "127.0.0.1", Port: -1, JetStream: true,
			JetStreamMaxStore: 1 << 40, Routes: routes, Cluster: server.ClusterOpts{Name: "outside", Host: "127.0.0.1", Port: port}}))
	}
	return servers
}

// backUpInPlay takes a backup while bots play, a player walks between zones, and a backend commands and consumes.
func backUpInPlay(r *rig) (s saved) {
	c := api.Client{Conn: r.conn}
	r.create("over", "relay", quick)
	r.command("over", "k", "only")
	r.end("over")
	nodetest.Insist(r, c.ChangeStore, api.ChangeStore{Streams: 5})
	must(c.Push(r.ctx, api.Module{Code: wasmtest.Counter("counter", "1")}))
	r.create("module", "counter", quick)
	r.create("chat", "relay", quick)
	r.create("bots", "arena", quick)
	r.create("house", "doors", house)
	parse[api.Ticket](r, r.request("queue.enter", `{"ticket": "t", "game": "relay", "teams": 2, "team_size": 1, "party": [{"player": "bo"}], "timeout": "10m"}`))
	ann, consumer := r.connect(r.join("house", "ann"), loopback), r.results()

	var commands, acknowledged, delivered, walked atomic.Uint64
	var playing atomic.Bool
	var all sync.WaitGroup
	busy, rest := context.WithCancel(r.ctx)
	defer all.Wait()
	defer rest()
	repeat := func(do func()) {
		all.Go(func() {
			for ; busy.Err() == nil; time.Sleep(10 * time.Millisecond) {
				do()
			}
		})
	}
	repeat(func() {
		n := fmt.Sprint(commands.Load() + 1)
		if codeOf(r.send("match.command", commandBody("chat", n, n), nil)) == "" {
			commands.Add(1)
		}
	})
	repeat(func() {
		if m, err := consumer.Next(jetstream.FetchMaxWait(250 * time.Millisecond)); err == nil {
			seq := must(m.Metadata()).Sequence.Stream
			if delivered.Store(max(delivered.Load(), seq)); m.DoubleAck(busy) == nil {
				acknowledged.Store(seq)
			}
		}
	})
	heading := "main"
	repeat(func() {
		if info := ann.Info(); info.Zone == heading {
			heading = []string{"main", "hall", "attic"}[walked.Add(1)%3]
			_, _ = ann.Command([]byte("hello")) // a failure shows as a walk that does not go on
			_, _ = ann.Command([]byte("go " + heading))
		}
	})
	all.Go(func() {
		for again := true; again; {
			report, err := bots.Run(r.ctx, bots.Options{NATS: r.conn, Games: games, Match: "bots", Players: 3, Duration: 2 * time.Second},
				func(p bots.Progress) { playing.Store(playing.Load() || p.Stage >= bots.Playing) })
			if again = nodetest.Passing(err) && r.ctx.Err() == nil; !again && (err != nil || report.Err() != nil) {
				r.Errorf("the bots: %v, %v", err, report.Err())
			}
		}
	})
	r.await("play", func() bool {
		return playing.Load() && commands.Load() >= 3 && acknowledged.Load() >= 3 && walked.Load() >= 2
	})

	s.commands, s.acknowledged = int(commands.Load()), acknowledged.Load()
	path := filepath.Join(r.TempDir(), "backup")
	summary := must(backup.Save(r.ctx, r.conn, path, func(backup.StreamSummary) {}))
	s.file, s.delivered = must(os.ReadFile(path)), delivered.Load()
	s.events = r.firstEvents(int(summary.Streams[len(summary.Streams)-1].Messages))
	answered, steps := commands.Load(), walked.Load()
	r.await("play after the backup", func() bool { return commands.Load() > answered+1 && walked.Load() > steps+1 })
	return s
}

// results finds or makes a backend's durable consumer, which takes one event at a time.
func (r *rig) results() (c jetstream.Consumer) {
	r.await("the consumer", func() bool {
		ctx, cancel := context.WithTimeout(r.ctx, 5*time.Second)
		defer cancel()
		var err error
		c, err = must(jetstream.New(r.conn)).CreateOrUpdateConsumer(ctx, schema.EventStream, jetstream.ConsumerConfig{Durable: "results", MaxAckPending: 1, AckWait: time.Second})
		return err == nil
	})
	return c
}

func (r *rig) firstEvents(count int) (events []string) {
	r.await("the stream's events", func() bool {
		ctx, cancel := context.WithTimeout(r.ctx, 5*time.Second)
		defer cancel()
		stream, err := must(jetstream.New(r.conn)).Stream(ctx, schema.EventStream)
		for err == nil && len(events) < count {
			var m *jetstream.RawStreamMsg
			if m, err = stream.GetMsg(ctx, uint64(len(events)+1)); err == nil {
				events = append(events, fmt.Sprintf("%v %s %s %s", m.Time, m.Subject, m.Header.Get(schema.NonceHeader), m.Data))
			}
		}
		return err == nil
	})
	return events
}

// goesOn checks a cluster that has been restored.
func (s saved) goesOn(r *rig) {
	if events := r.firstEvents(len(s.events)); !slices.Equal(events, s.events) {
		r.Errorf("the stream begins with\n%s\nand not\n%s", strings.Join(events, "\n"), strings.Join(s.events, "\n"))
	}
	if t := r.ticket("t"); t.Status != "waiting" {
		r.Errorf("the ticket is %+v", t)
	}
	r.create("second", "counter", quick)
	running := []string{"module", "second", "chat", "bots", "house"}
	for _, id := range running {
		r.ticks(id)
	}
	// The backend repeats its last commands, and sends some that the backup lacks.
	for n := s.commands - 1; n <= s.commands+4; n++ {
		r.command("chat", fmt.Sprint(n), fmt.Sprint(n))
	}
	ann := r.connect(r.join("house", "ann"), loopback)
	must(ann.KeyCommand([]byte("back")))
	r.await("the player's word", func() bool { return bytes.HasSuffix(r.next(ann).Data, []byte(" back")) })
	for _, id := range running {
		r.end(id)
	}

	var total uint64
	for _, id := range append(running, "over") {
		events := r.history(id)
		if last := events[len(events)-1]; last.Reason != "backend" {
			r.Errorf("%s ends with %+v", id, last)
		}
		// Each of the backend's commands is there once, and the player's count has crossed every border once.
		switch id {
		case "chat":
			r.numberedOnce(events, "message", s.commands+4)
		case "house":
			r.numberedOnce(events, "said", 2)
		}
		result, err := must(r.replay(replay.Source{ID: id})).Verify(r.ctx, replay.Check{Games: append([]game.Game{doorsGame}, games...)})
		if err != nil || !result.Verified || result.FirstTick != 0 {
			r.Errorf("%s replays as %+v, %v", id, result, err)
		}
		total += uint64(len(events))
	}

	consumer := r.results()
	var first, last uint64
	r.await("the consumer to read all events", func() bool {
		for last < total {
			m, err := consumer.Next(jetstream.FetchMaxWait(time.Second))
			if err != nil {
				return false
			}
			seq := must(m.Metadata()).Sequence.Stream
			if first == 0 {
				first = seq
			} else if seq != last && seq != last+1 {
				r.Fatalf("the consumer gets event %d after %d", seq, last)
			}
			last, _ = seq, m.Ack() // without it, the event comes again
		}
		return true
	})
	if first <= s.acknowledged || first > s.delivered+1 || first > uint64(len(s.events))+1 {
		r.Errorf("the consumer goes on with event %d, and was between %d and %d", first, s.acknowledged, s.delivered)
	}
}

// numberedOnce checks that the events of a kind begin with the numbers from 1 to at least so many, each once.
func (r *rig) numberedOnce(events []record, kind string, least int) {
	var numbers []int
	for _, e := range events {
		if n := 0; e.Kind == kind {
			must(fmt.Sscan(string(e.Data), &n))
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	if n := len(numbers); n < least || numbers[0] != 1 || numbers[n-1] != n || len(slices.Compact(slices.Clone(numbers))) != n {
		r.Errorf("the events of the kind %s have the numbers %v", kind, numbers)
	}
}
