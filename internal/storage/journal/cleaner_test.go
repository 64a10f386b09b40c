package journal

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// A yard is a small store whose cleaners run only when told to, at any time of the test's choosing.
type yard struct {
	testing.TB
	*Store
	ctx      context.Context
	js       jetstream.JetStream
	cleaners map[string]*cleaner
}

func newYard(t testing.TB, maxBytes int64) *yard {
	nc := testkit.JetStream(t, nats.NoEcho())
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	s := must(Open(ctx, nc, Config{Retention: time.Hour, MaxBytes: maxBytes, Log: testkit.Logger(t, 0)}))
	return &yard{t, s, ctx, must(jetstream.New(nc)), map[string]*cleaner{}}
}

func (y *yard) clean(later time.Duration) {
	y.Helper()
	for _, k := range y.monitors {
		if y.cleaners[k.stream] == nil {
			y.cleaners[k.stream] = &cleaner{Store: y.Store, stream: k.stream}
		}
		info := must(y.info(y.ctx, k.stream))
		is(y, y.cleaners[k.stream].clean(y.ctx, info, limitsOf(info.Config), time.Now().Add(later)), nil)
		k.observe(usageOf(must(y.info(y.ctx, k.stream))))
	}
}

// mainOf returns a main zone in shard 0, whose match's id begins with the name.
func mainOf(name string) schema.ZoneID {
	for schema.Shard(name) != 0 {
		name += "x"
	}
	return schema.ZoneID{Match: name, Zone: protocol.MainZone}
}

// play starts a zone, and writes checkpoints of 10 kB with a record after each.
func (y *yard) play(id schema.ZoneID, checkpoints int) *Writer {
	w := must(y.Create(y.ctx, id, "a", []byte("genesis")))
	y.more(w, checkpoints)
	return w
}

func (y *yard) more(w *Writer, checkpoints int) {
	for range checkpoints {
		is(y, w.Append(y.ctx, make([]byte, 10_000), schema.Checkpoint), nil)
		is(y, w.Append(y.ctx, []byte("ticks"), schema.Ticks), nil)
	}
}

func (y *yard) emit(id schema.ZoneID, size int, kinds ...string) {
	_, last, err := y.LastEvent(y.ctx, id.Match)
	is(y, err, nil)
	outbox := y.Outbox(id.Match, 1)
	for i, kind := range kinds {
		is(y, outbox.Publish(y.ctx, schema.Event{Seq: last.Seq + uint64(i+1), Kind: kind, JSON: make([]byte, size)}), nil)
	}
}

func (y *yard) end(w *Writer) {
	if w.id.Zone == protocol.MainZone {
		y.emit(w.id, 0, "ended")
	}
	is(y, w.Append(y.ctx, []byte("end"), schema.Closing), nil)
}

func (y *yard) count(stream, subjects string) (n int) {
	for _, count := range must(must(y.js.Stream(y.ctx, stream)).Info(y.ctx, jetstream.WithSubjectFilter(subjects))).State.Subjects {
		n += int(count)
	}
	return n
}

func (y *yard) holds(id schema.ZoneID, records, events int) {
	y.Helper()
	r, e := y.count(id.Stream(), id.Subject(schema.Records)), y.count(schema.EventStream, schema.Events(id.Match))
	if r != records || e != events {
		y.Errorf("%s has %d records and %d events, and should have %d and %d", id, r, e, records, events)
	}
}

func (y *yard) consumer(name string, filters ...string) jetstream.Consumer {
	return must(y.js.CreateConsumer(y.ctx, schema.EventStream, jetstream.ConsumerConfig{Durable: name, FilterSubjects: filters, AckWait: time.Hour}))
}

func (y *yard) acknowledge(c jetstream.Consumer, n int) {
	for range n {
		is(y, must(c.Next()).DoubleAck(y.ctx), nil)
	}
}

// The queue's journal is never closed, and must not keep the stream's start from being cut off.
func TestTheQueueKeepsOnlyWhatFollowsItsBase(t *testing.T) {
	t.Parallel()
	y, id := newYard(t, 64<<20), schema.Queue
	w := must(y.Create(y.ctx, id, "a", []byte("first")))
	write := func(text string) { is(y, w.Append(y.ctx, []byte(text), schema.Ticks), nil) }
	write("old")
	y.clean(1000 * time.Hour)
	y.holds(id, 2, 0)
	write("copy")
	base := w.Last()
	is(y, y.MarkQueue(y.ctx), nil)
	w.Rebase(base)
	write("copied")
	is(y, y.CompactQueue(y.ctx, base), nil)
	write("new")
	y.clean(2000 * time.Hour)
	y.holds(id, 3, 0)
	if h := must(y.Load(y.ctx, id)); len(h.Records) != 3 || string(h.Records[0]) != "copy" || len(must(y.Live(y.ctx))) != 1 {
		t.Errorf("the journal is %q, or is not live", h.Records)
	}
	if sp := y.cleaners[id.Stream()].open[id]; sp.first != base {
		t.Errorf("the cleaner keeps the stream from %d on, and the base is %d", sp.first, base)
	}
}

func TestAgeTakesOnlyWhatHasEnded(t *testing.T) {
	t.Parallel()
	y := newYard(t, 64<<20)
	early, running, late, unclosed := mainOf("early"), mainOf("running"), mainOf("late"), mainOf("unclosed")
	stale := y.play(early, 2)
	before := *must(y.Tail(y.ctx, early))
	y.end(stale)
	w := y.play(running, 2)
	y.emit(running, 0, "goal", "goal")
	side := schema.ZoneID{Match: running.Match, Zone: "side"} // closed, while its match winds up
	y.end(y.play(side, 1))
	keyed := y.play(late, 1)
	keys := schema.Prefix(0) + "keys." + late.Match + ".main"
	must(y.js.Publish(y.ctx, keys, nil))
	y.end(keyed)
	y.play(unclosed, 0)
	y.emit(unclosed, 0, "ended") // its owner died before it closed the journal

	y.clean(59 * time.Minute)
	y.holds(early, 6, 1)
	y.clean(1000 * time.Hour)
	y.holds(early, 0, 0)
	y.holds(late, 0, 0)
	y.holds(running, 5, 2)
	y.holds(side, 4, 2)
	y.holds(unclosed, 1, 1)
	if live := must(y.Live(y.ctx)); y.count(late.Stream(), keys) != 0 || len(live) != 2 {
		t.Errorf("the keys are left, or the live zones are %v", live)
	}

	// The purge has reset the fence, which must not let an old owner write again.
	before.Last.Kind = schema.Ticks
	brief, cancel := context.WithTimeout(y.ctx, 300*time.Millisecond)
	defer cancel()
	if _, err := y.Claim(brief, &before, "b", nil); err == nil {
		t.Error("a purged zone was claimed")
	}
	y.end(w)
	y.clean(2000 * time.Hour)
	for _, id := range []schema.ZoneID{early, running, side} {
		y.holds(id, 0, 0)
	}
}

func TestEventsWaitForEveryConsumer(t *testing.T) {
	t.Parallel()
	y := newYard(t, 64<<20)
	a, b := mainOf("a"), mainOf("b")
	all, ends, onlyB := y.consumer("all"), y.consumer("ends", "tickmesh.event.*.ended"), y.consumer("b", schema.EventPrefix+b.Match+".>")
	y.consumer("nothing", "tickmesh.event.*.cheat", "tickmesh.event.other.*")
	for _, id := range []schema.ZoneID{a, b} {
		w := y.play(id, 0)
		y.emit(id, 0, "goal")
		y.end(w)
	}
	y.acknowledge(all, 4)
	delivered := must(ends.Next())
	y.clean(2 * time.Hour)
	y.holds(a, 2, 2)
	is(t, delivered.DoubleAck(y.ctx), nil)
	y.acknowledge(ends, 1)
	y.clean(2 * time.Hour)
	y.holds(a, 0, 0)
	y.holds(b, 2, 2)
	if n := must(onlyB.Info(y.ctx)).NumPending; n != 2 {
		t.Fatalf("the purge has left a consumer %d events", n)
	}
	is(t, y.js.DeleteConsumer(y.ctx, schema.EventStream, "b"), nil)
	y.clean(2 * time.Hour)
	y.holds(b, 0, 0)
}

func TestWhatIsLeftOfALostMatchExpires(t *testing.T) {
	t.Parallel()
	y := newYard(t, 64<<20)
	damaged, orphan := mainOf("damaged"), mainOf("orphan")
	y.play(damaged, 1)
	must(y.js.Publish(y.ctx, damaged.Subject(schema.Records), []byte{schema.Format, 1, 2}))
	y.emit(orphan, 0, "goal")
	y.clean(59 * time.Minute)
	y.holds(damaged, 4, 0)
	y.holds(orphan, 0, 1)
	y.clean(2 * time.Hour)
	y.holds(damaged, 0, 0)
	y.holds(orphan, 0, 0)
}

// A shard of the smallest store holds about 124 of the checkpoints.
func TestAFullJournalGivesUpEndedMatchesFirst(t *testing.T) {
	t.Parallel()
	y := newYard(t, MinBytes)
	quiet, busy, unread, oldest, newest := mainOf("quiet"), mainOf("busy"), mainOf("unread"), mainOf("oldest"), mainOf("newest")
	y.consumer("slow", schema.Events(unread.Match))
	y.play(quiet, 0)
	y.end(y.play(unread, 10))
	y.end(y.play(oldest, 30))
	y.end(y.play(newest, 10))
	w := y.play(busy, 45)
	y.clean(2 * time.Minute)
	y.holds(oldest, 0, 0)
	y.holds(newest, 22, 1)
	y.holds(unread, 22, 1)
	is(t, y.Full(), nil)

	y.more(w, 40)
	y.clean(2 * time.Minute)
	y.more(w, 17)
	y.clean(2 * time.Minute)
	y.holds(newest, 0, 0)
	y.holds(unread, 1, 1)
	y.holds(busy, 205, 0)
	if err := y.Full(); err == nil || !strings.Contains(err.Error(), schema.StreamName(0)) || y.Trimmed() != 0 {
		t.Fatalf("%+v gives %v, and %d bytes are trimmed", y.Usage(), err, y.Trimmed())
	}
	for range 30 {
		y.more(w, 7)
		y.clean(2 * time.Minute)
	}
	y.holds(quiet, 1, 0)
	if h := must(y.Load(y.ctx, busy)); len(h.Records) != 2 || y.Full() == nil || y.Trimmed() == 0 || len(must(y.Live(y.ctx))) != 2 {
		t.Fatalf("%d records since the checkpoint, at %+v", len(h.Records), y.Usage())
	}
	// History that is older than the retention does not keep new matches out.
	y.clean(2 * time.Hour)
	is(t, y.Full(), nil)
	y.more(w, 1)
}

// The event stream of the smallest store holds about 100 of these events.
func TestAFullEventStreamKeepsWhatIsUnread(t *testing.T) {
	t.Parallel()
	y := newYard(t, MinBytes)
	id, reader := mainOf("m"), y.consumer("slow")
	y.play(id, 0)
	y.emit(id, 4000, strings.Fields(strings.Repeat("goal ", 98))...)
	y.clean(2 * time.Hour)
	y.holds(id, 1, 98)
	if err := y.Full(); err == nil || !strings.Contains(err.Error(), "consumer") {
		t.Fatal(err)
	}
	y.acknowledge(reader, 5)
	y.clean(2 * time.Hour)
	y.holds(id, 1, 93)
	y.acknowledge(reader, 93)
	y.clean(2 * time.Hour)
	is(t, y.Full(), nil)
	if _, last, _ := y.LastEvent(y.ctx, id.Match); last.Seq != 98 {
		t.Fatal("the last event is", last.Seq)
	}
}

func TestRunningZonesExceedALimitThatTheyCannotRunIn(t *testing.T) {
	t.Parallel()
	y := newYard(t, MinBytes)
	ctx, stop := context.WithCancel(y.ctx)
	kept := make(chan struct{})
	go func() {
		defer close(kept)
		y.Maintain(ctx)
	}()
	defer func() { stop(); <-kept }()
	w := y.play(mainOf("m"), 0)
	for range 2 {
		is(t, w.Append(y.ctx, make([]byte, 700_000), schema.Checkpoint), nil)
	}
	y.end(w)
	testkit.Await(t, "the limit to hold again", func() bool {
		return must(y.info(y.ctx, schema.StreamName(0))).Config.MaxBytes == MinBytes/10*3
	})
}

func TestLimitsAreLoweredOnlyOnRequest(t *testing.T) {
	t.Parallel()
	y := newYard(t, 64<<20)
	has := func(want Limits) {
		t.Helper()
		for _, k := range y.monitors {
			info := must(y.info(y.ctx, k.stream))
			is(t, k.reconcile(y.ctx, info), nil)
			c := must(y.info(y.ctx, k.stream)).Config
			if limitsOf(c) != want.share(k.stream, schema.Shards) || c.MaxAge != 0 || c.Discard != jetstream.DiscardNew || c.MaxBytes < limitsOf(c).MaxBytes {
				t.Fatalf("want %+v, and a stream has %+v", want, c)
			}
		}
	}
	// A node of 0.1.0 starts with lower limits.
	for _, stream := range StreamNames(schema.Shards) {
		c := must(y.info(y.ctx, stream)).Config
		c.MaxAge, c.Duplicates, c.MaxBytes = time.Minute, time.Minute, 1<<20
		must(y.js.UpdateStream(y.ctx, c))
	}
	has(Limits{time.Hour, 64 << 20})
	must(Open(y.ctx, y.js.Conn(), Config{Retention: 2 * time.Hour, MaxBytes: 8 << 20}))
	has(Limits{2 * time.Hour, 64 << 20})

	running, ended := mainOf("running"), mainOf("ended")
	y.play(running, 60)
	y.end(y.play(ended, 100))
	lower := Limits{time.Minute, MinBytes}
	if e := must(y.Preview(y.ctx, lower))[0]; e.Deleted < 700_000 || e.Deleted > 1_020_000 || e.Full() {
		t.Errorf("%+v", e)
	}
	y.holds(ended, 202, 1)
	is(t, y.SetLimits(y.ctx, lower), nil)
	has(lower)
	y.holds(running, 121, 0)
	y.clean(2 * time.Minute)
	y.holds(ended, 0, 0)
	y.holds(running, 121, 0)
	if err := y.SetLimits(y.ctx, Limits{time.Second, MinBytes}); err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Error("a retention of a second gives", err)
	}
}

func FuzzSubjects(f *testing.F) {
	f.Add("tickmesh.event.m.goal")
	f.Add("tickmesh.*.*.>")
	f.Add("tickmesh.journal.0.zone.m.main")
	f.Fuzz(func(t *testing.T, subject string) {
		if id, _ := parseSubject(subject); id != (schema.ZoneID{}) && id.Check() != nil {
			t.Errorf("a purge would name %q", id)
		}
		if narrowed, passes := intersect(subject, "m"); passes && !strings.HasPrefix(narrowed, schema.EventPrefix+"m.") {
			t.Errorf("%q is not of the match", narrowed)
		}
	})
}

// BenchmarkClean deletes matches of 100 records that ran 100 at a time, with and without an older one that runs on.
func BenchmarkClean(b *testing.B) {
	for _, pinned := range []bool{false, true} {
		b.Run(fmt.Sprint("pinned=", pinned), func(b *testing.B) {
			y := newYard(b, 1<<30)
			if pinned {
				y.play(mainOf("world"), 0)
			}
			for round := 0; b.Loop(); round++ {
				b.StopTimer()
				writers := make([]*Writer, 100)
				for i := range 100 * 100 {
					if i < 100 {
						writers[i] = y.play(mainOf(fmt.Sprint(round, "-", i, "-")), 0)
					} else if i < 9900 {
						is(b, writers[i%100].Append(y.ctx, make([]byte, 400), schema.Ticks), nil)
					} else {
						y.end(writers[i%100])
					}
				}
				b.StartTimer()
				y.clean(2 * time.Hour)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(100*b.N), "µs/match")
		})
	}
}
