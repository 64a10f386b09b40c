package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

var zone = schema.ZoneID{Match: "m", Zone: "z"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func open(t testing.TB) (context.Context, *Store, jetstream.JetStream) {
	nc := testkit.JetStream(t, nats.NoEcho())
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	return ctx, must(Open(ctx, nc, Config{MaxBytes: 256 << 20})), must(jetstream.New(nc))
}

func text(h *schema.History) string { return string(bytes.Join(h.Records, []byte(" "))) }

func TestLifeOfAZone(t *testing.T) {
	ctx, s, _ := open(t)
	is(t, errOf(s.Load(ctx, zone)), schema.ErrNotFound)
	a := must(s.Create(ctx, zone, "a", []byte("c0")))
	is(t, errOf(s.Create(ctx, zone, "a", []byte("c0"))), schema.ErrExists)
	is(t, a.Append(ctx, []byte("t1"), schema.Ticks), nil)
	stale := must(s.Load(ctx, zone))
	is(t, a.Append(ctx, []byte("c2"), schema.Checkpoint), nil)
	is(t, a.Append(ctx, make([]byte, 2<<20), schema.Ticks), streams.ErrTooLarge)
	is(t, a.Append(ctx, []byte("t3"), schema.Ticks), nil)
	is(t, errOf(s.Claim(ctx, stale, "b", nil)), schema.ErrFenced)

	b := must(s.Claim(ctx, must(s.Tail(ctx, zone)), "b", []byte("claim")))
	is(t, a.Append(ctx, []byte("late"), schema.Ticks), schema.ErrFenced)
	if h := must(s.Load(ctx, zone)); text(h) != "c2 t3 claim" || h.Epoch != 2 || b.Epoch() != 2 || h.Owner != "b" || h.Closed {
		t.Fatalf("%+v", h)
	}
	if live := must(s.Live(ctx)); !slices.Equal(live, []schema.ZoneID{zone}) {
		t.Fatal(live)
	}
	is(t, b.Append(ctx, []byte("end"), schema.Closing), nil)
	is(t, b.Append(ctx, nil, schema.Ticks), schema.ErrClosed)
	is(t, errOf(s.Claim(ctx, must(s.Load(ctx, zone)), "c", nil)), schema.ErrClosed)
	is(t, errOf(s.Create(ctx, zone, "c", nil)), schema.ErrExists) // which leaves a marker for Live to remove
	if live := must(s.Live(ctx)); len(live) != 0 || marked(ctx, s, zone) {
		t.Fatal("still marked", live)
	}
	var all []string
	span := must(s.Span(ctx, zone, 0))
	is(t, s.Scan(ctx, zone, span.From, span.To, func(e schema.Record) bool {
		all = append(all, fmt.Sprintf("%d%s:%s", e.Epoch, e.Owner, e.Data))
		return true
	}), nil)
	if got := strings.Join(all, " "); got != "1a:c0 1a:t1 1a:c2 1a:t3 2b:claim 2b:end" {
		t.Fatal(got)
	}
	if _, err := s.Load(ctx, schema.ZoneID{Match: "*", Zone: "z"}); err == nil || errors.Is(err, schema.ErrNotFound) {
		t.Fatal("a wildcard as an id:", err)
	}
}

func TestOneClaimWins(t *testing.T) {
	ctx, s, _ := open(t)
	must(s.Create(ctx, zone, "a", nil))
	for range 30 {
		h := must(s.Tail(ctx, zone))
		var won, fenced atomic.Int32
		var claims sync.WaitGroup
		for range 4 {
			claims.Go(func() {
				if _, err := s.Claim(ctx, h, "same", nil); err == nil {
					won.Add(1)
				} else if errors.Is(err, schema.ErrFenced) {
					fenced.Add(1)
				}
			})
		}
		claims.Wait()
		if won.Load() != 1 || fenced.Load() != 3 {
			t.Fatalf("%d won, %d were fenced", won.Load(), fenced.Load())
		}
	}
}

func TestLostAnswer(t *testing.T) {
	ctx, s, _ := open(t)
	log := &faultyLog{Log: s.log}
	s.log = log
	w := must(s.Create(ctx, zone, "a", []byte("c")))
	unanswered := func(data string) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		log.loseAnswer = cancel
		is(t, w.Append(ctx, []byte(data), schema.Ticks), context.Canceled)
	}
	unanswered("1")
	is(t, w.Append(ctx, []byte("1"), schema.Ticks), nil)
	unanswered("2")
	is(t, w.Append(ctx, []byte("3"), schema.Ticks), nil)
	unanswered("4")
	must(s.Claim(ctx, must(s.Tail(ctx, zone)), "b", []byte("claim")))
	is(t, w.Append(ctx, []byte("4"), schema.Ticks), nil)
	is(t, w.Append(ctx, []byte("5"), schema.Ticks), schema.ErrFenced)
	if got := text(must(s.Load(ctx, zone))); got != "c 1 2 3 4 claim" {
		t.Fatal(got)
	}
}

func TestDamage(t *testing.T) {
	ctx, s, js := open(t)
	var stream jetstream.Stream // of the zone that was written last
	write := func(name string, n int) (schema.ZoneID, *Writer, []uint64) {
		id := schema.ZoneID{Match: zone.Match, Zone: name}
		stream = must(js.Stream(ctx, id.Stream()))
		w := must(s.Create(ctx, id, "a", nil))
		seqs := []uint64{must(s.Tail(ctx, id)).Last.Seq}
		for range n {
			is(t, w.Append(ctx, nil, schema.Ticks), nil)
			seqs = append(seqs, must(s.Tail(ctx, id)).Last.Seq)
		}
		return id, w, seqs
	}
	id, _, seqs := write("long", batchRecords+50)
	if n := len(must(s.Load(ctx, id)).Records); n != len(seqs) {
		t.Fatalf("%d of %d records", n, len(seqs))
	}
	is(t, stream.DeleteMsg(ctx, seqs[batchRecords]), nil)
	is(t, errOf(s.Load(ctx, id)), schema.ErrDamaged)

	id, _, seqs = write("headless", 3)
	is(t, stream.DeleteMsg(ctx, seqs[0]), nil)
	is(t, errOf(s.Load(ctx, id)), schema.ErrDamaged)
	must(js.Publish(ctx, id.Subject(schema.Records), []byte{schema.Format, 1, 2}))
	is(t, errOf(s.Tail(ctx, id)), schema.ErrDamaged)
	must(js.Publish(ctx, id.Subject(schema.Records), []byte{schema.Format + 1}))
	is(t, errOf(s.Tail(ctx, id)), schema.ErrFormat)

	s.log, s.clock = &faultyLog{Log: s.log, older: abandonAfter}, hastyClock{s.clock}
	id, w, _ := write("purged", 1)
	is(t, stream.Purge(ctx, jetstream.WithPurgeSubject(id.Subject(schema.Records))), nil)
	is(t, w.Append(ctx, nil, schema.Ticks), schema.ErrDamaged)
	if live := must(s.Live(ctx)); len(live) != 2 || marked(ctx, s, id) {
		t.Fatal(live)
	}
}

func TestOpenAgain(t *testing.T) {
	ctx, s, js := open(t)
	must(Open(ctx, s.js.nc, Config{Retention: time.Minute, MaxBytes: 1000 << 20}))
	config := must(js.Stream(ctx, schema.EventStream)).CachedInfo().Config
	if limitsOf(config) != (Limits{DefaultRetention, 100 << 20}) || config.MaxBytes != 100<<20 {
		t.Fatalf("%+v", config)
	}
	config.Metadata[formatKey] = "3"
	must(js.UpdateStream(ctx, config))
	is(t, errOf(Open(ctx, s.js.nc, Config{MaxBytes: 100 << 20})), schema.ErrFormat)
}

func TestOutbox(t *testing.T) {
	ctx, s, js := open(t)
	core := must(s.js.nc.SubscribeSync("tickmesh.event.m.*"))
	event := func(seq uint64) schema.Event {
		return schema.Event{Seq: seq, Kind: []string{"even", "odd"}[seq%2], JSON: fmt.Append(nil, seq), Traceparent: "trace"}
	}
	owners := []*Outbox{s.Outbox("m", 1), s.Outbox("m", 1), s.Outbox("m", 1)}
	var race sync.WaitGroup
	for _, o := range owners {
		race.Go(func() {
			for seq := range uint64(50) {
				if err := o.Publish(ctx, event(seq+1)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	race.Wait()
	is(t, s.Outbox("m", 1).Publish(ctx, event(52)), schema.ErrGap)
	is(t, s.Outbox("m", 2).Publish(ctx, event(1)), nil)
	is(t, owners[0].Publish(ctx, event(51)), schema.ErrFenced)
	for i := range 51 {
		if m := must(core.NextMsgWithContext(ctx)); string(m.Data) != fmt.Sprint(i%50+1) || m.Header.Get("traceparent") != "trace" {
			t.Fatalf("message %d is %s, %v", i, m.Data, m.Header)
		}
	}
	consumer := must(js.CreateConsumer(ctx, schema.EventStream, jetstream.ConsumerConfig{FilterSubject: "tickmesh.event.m.odd"}))
	if n := consumer.CachedInfo().NumPending; n != 26 {
		t.Fatalf("%d odd events are stored", n)
	}
}

func BenchmarkAppend(b *testing.B) {
	ctx, s, _ := open(b)
	var zones atomic.Int32
	b.ReportAllocs()
	b.SetParallelism(100)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		w, data := must(s.Create(ctx, schema.ZoneID{Match: fmt.Sprint(zones.Add(1)), Zone: "z"}, "a", nil)), make([]byte, 400)
		for pb.Next() {
			if err := w.Append(ctx, data, schema.Ticks); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	ctx, s, _ := open(b)
	w := must(s.Create(ctx, zone, "a", make([]byte, 4096)))
	for range 50 {
		is(b, w.Append(ctx, make([]byte, 400), schema.Ticks), nil)
	}
	for b.Loop() {
		must(s.Load(ctx, zone))
	}
}

func BenchmarkLiveAmong10000Closed(b *testing.B) {
	ctx, s, _ := open(b)
	for i := range 10100 {
		if w := must(s.Create(ctx, schema.ZoneID{Match: fmt.Sprint(i), Zone: "z"}, "a", nil)); i%101 != 0 {
			is(b, w.Append(ctx, nil, schema.Closing), nil)
		}
	}
	for b.Loop() {
		if n := len(must(s.Live(ctx))); n != 100 {
			b.Fatal(n)
		}
	}
}
