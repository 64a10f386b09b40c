package journal

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// copied returns a store that follows backups, and a copier of it.
func copied(t *testing.T) (*yard, *Copier) {
	nc := testkit.JetStream(t)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	s := must(Open(ctx, nc, Config{Retention: time.Hour, MaxBytes: 64 << 20}))
	var upkeep sync.WaitGroup
	upkeep.Go(func() { s.Maintain(ctx) })
	t.Cleanup(func() {
		cancel()
		upkeep.Wait()
	})
	copier := Reader(nc).Copier()
	testkit.Await(t, "the node to listen", func() bool {
		copier.ask(keepSubject, maxKeep)
		return s.js.pause.keeps(time.Now(), schema.EventStream)
	})
	return &yard{t, s, ctx, must(jetstream.New(nc)), map[string]*cleaner{}}, copier
}

func (y *yard) awaitKeeping(want bool) {
	testkit.Await(y, "the backup's request", func() bool { return y.Store.js.pause.keeps(time.Now(), schema.EventStream) == want })
}

func TestACutHasAllThatWasAcknowledgedBeforeAnyOfItsMessages(t *testing.T) {
	y, copier := copied(t)
	// Each number is written after the one before has been acknowledged, in another stream.
	var acknowledged atomic.Int64
	var writer sync.WaitGroup
	writing, stop := context.WithCancel(y.ctx)
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for n := 1; ; n++ {
			w := streams.Write{Stream: schema.StreamName(n % 3), Subject: schema.Prefix(n%3) + "keys.m.main", Data: []byte(strconv.Itoa(n))}
			if _, err := y.log.Append(writing, w); err != nil {
				return
			}
			acknowledged.Store(int64(n))
		}
	})
	for last, round := 0, 0; round < 40; round++ {
		testkit.Await(t, "more writes", func() bool { return int(acknowledged.Load()) > last+10 })
		before, numbers := int(acknowledged.Load()), []int{}
		for _, info := range must(copier.Cut(y.ctx)).Streams {
			is(t, copier.Read(y.ctx, info, func(m streams.Message) error {
				numbers = append(numbers, must(strconv.Atoi(string(m.Data))))
				return nil
			}), nil)
		}
		if last = slices.Max(numbers); last != len(numbers) || last < before {
			t.Fatalf("the cut has %d numbers up to %d, and %d were acknowledged before it", len(numbers), last, before)
		}
	}
	copier.Close()
	for shard := range schema.Shards {
		if n := y.count(schema.StreamName(shard), schema.Prefix(shard)+probeTopic+".>"); n != 0 {
			t.Errorf("%d probes are left in shard %d", n, shard)
		}
	}
}

func TestACutKeepsTheMarkersOfAZoneThatEndsWhileItIsCopied(t *testing.T) {
	y, copier := copied(t)
	id, read := mainOf("m"), func(streams.Message) error { return nil }
	w := y.play(id, 1)
	cut := must(copier.Cut(y.ctx))
	y.awaitKeeping(true)
	y.end(w)
	is(t, copier.Read(y.ctx, cut.Streams[0], read), nil)

	copier.Close()
	y.awaitKeeping(false)
	if must(y.IsOpen(y.ctx, id)) || marked(y.ctx, y.Store, id) {
		t.Error("the markers outlast the backup")
	}
	is(t, copier.Read(y.ctx, cut.Streams[0], read), ErrDeleted)
}

func TestAHoldStopsWritesUntilItExpires(t *testing.T) {
	y, copier := copied(t)
	id := mainOf("m")
	copier.ask(holdSubject, 200*time.Millisecond) // and then the backup dies
	var until time.Time
	testkit.Await(t, "the hold", func() bool {
		y.Store.js.pause.mu.Lock()
		defer y.Store.js.pause.mu.Unlock()
		until = y.Store.js.pause.heldUntil
		return !until.IsZero()
	})
	y.play(id, 1)
	if first := must(y.log.Read(y.ctx, id.Next(1, true))); first.Time.Before(until) {
		t.Errorf("a record was stored at %v, in a hold until %v", first.Time, until)
	}
}

func TestANodeLimitsWhatABackupAsks(t *testing.T) {
	var p pause
	start := time.Now()
	var held time.Duration
	const step, steps = 10 * time.Millisecond, 4000
	for i := range steps {
		now := start.Add(time.Duration(i) * step)
		if p.hold(now, time.Hour); now.Before(p.heldUntil) {
			held += step
		}
		if run := p.heldUntil.Sub(p.heldFrom); run > time.Second {
			t.Fatalf("a hold lasts %v", run)
		}
	}
	if held != steps*step/4 {
		t.Errorf("asked without end, a node holds for %v of %v", held, steps*step)
	}

	p.keep(start, time.Hour)
	for _, c := range []struct {
		after   time.Duration
		percent int64
		want    bool
	}{{9 * time.Second, 77, true}, {10 * time.Second, 77, false}, {0, 78, false}} {
		if p.delaysCleaner(start.Add(c.after), Usage{schema.EventStream, c.percent, 100}) != c.want {
			t.Errorf("whether the cleaner waits is wrong for %+v", c)
		}
	}
}
