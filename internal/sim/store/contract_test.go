package store_test

import (
	"context"
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/sim/clock"
	"github.com/tickmesh/tickmesh/internal/sim/network"
	"github.com/tickmesh/tickmesh/internal/sim/store"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// A rig is three hosts, each with a replica and a client of it.
type rig struct {
	*testing.T
	clock   scheduler.Clock
	logs    [store.Replicas]streams.Log
	leader  func() (host int, known bool)
	isolate func(host int) // from the other two
	heal    func()
}

// contract is what the journal relies on, and what it has to bear. Both stores must show all of it.
func contract(r *rig) {
	r.appendsAndReads()
	r.streamIsMissing()
	r.followerIsStale()
	r.leaderIsDeposed()
	r.timeoutLeavesOneCopy()
}

func TestTheSimulatedStoreKeepsTheContract(t *testing.T) {
	for seed := range uint64(50) {
		a := clock.NewAgenda(seed)
		n, p := network.New(a, store.Replicas), a.NewProcess(clock.Clock{})
		s, done := store.New(a, n, [...]network.Host{0, 1, 2}, schema.EventStream), false
		r := &rig{T: t, clock: p, heal: n.Heal}
		r.leader = func() (int, bool) {
			host, known := s.Leader(schema.EventStream)
			return int(host), known
		}
		r.isolate = func(host int) {
			for other := range network.Host(store.Replicas) {
				n.Cut(network.Host(host), other, time.Hour)
				n.Cut(other, network.Host(host), time.Hour)
			}
		}
		for host := range r.logs {
			r.logs[host] = s.Log(network.Host(host), p)
		}
		p.Go(func() {
			contract(r)
			done = true
		})
		if !a.RunUntil(time.Hour, func() bool { return done }) || t.Failed() {
			t.Fatalf("with seed %d", seed)
		}
		a.Close()
	}
}

func TestJetStreamKeepsTheContract(t *testing.T) { contract(jetStreamRig(t)) }

func (r *rig) await(what string, holds func(context.Context) bool) {
	r.Helper()
	for limit := r.clock.Now() + testkit.Patience; ; r.clock.Sleep(r.Context(), 50*time.Millisecond) {
		ctx, cancel := r.clock.WithTimeout(r.Context(), time.Second)
		done := holds(ctx)
		cancel()
		if done {
			return
		}
		if r.clock.Now() > limit {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

// streamIsMissing is how a node learns how many journal streams there are.
func (r *rig) streamIsMissing() {
	for fromLeader, want := range []error{streams.ErrNoLeader, streams.ErrNoStream} {
		r.await("the answer that "+want.Error(), func(ctx context.Context) bool {
			_, err := r.logs[0].Read(ctx, streams.Query{Stream: schema.StreamName(schema.Shards), LastFor: "none", Leader: fromLeader == 1})
			return errors.Is(err, want)
		})
	}
}

func write(match, kind, data string, after uint64) streams.Write {
	return streams.Write{Stream: schema.EventStream, Subject: schema.EventPrefix + match + "." + kind, Data: []byte(data),
		Header: map[string][]string{"Note": {data}}, LastOf: schema.Events(match), LastSeq: after}
}

// try makes one attempt at a write.
func (r *rig) try(host int, w streams.Write, timeout time.Duration) error {
	ctx, cancel := r.clock.WithTimeout(r.Context(), timeout)
	defer cancel()
	_, err := r.logs[host].Append(ctx, w)
	return err
}

// store repeats a write as the journal's writer does, and demands that it is what follows the message that it names.
func (r *rig) store(host int, w streams.Write) (seq uint64) {
	r.Helper()
	r.await("a write of "+string(w.Data), func(ctx context.Context) bool {
		var err error
		seq, err = r.logs[host].Append(ctx, w)
		if errors.Is(err, streams.ErrConflict) {
			next, _ := r.logs[host].Read(ctx, streams.Query{Stream: w.Stream, NextFor: w.LastOf, Seq: w.LastSeq + 1, Leader: true})
			seq = next.Seq
			return string(next.Data) == string(w.Data)
		}
		return err == nil
	})
	return seq
}

func (r *rig) read(host int, q streams.Query) (m streams.Message) {
	r.Helper()
	q.Stream = schema.EventStream
	r.await("a read", func(ctx context.Context) bool {
		var err error
		m, err = r.logs[host].Read(ctx, q)
		return err == nil
	})
	return m
}

// settle waits until every host has a match's messages, and no others, and returns the leader.
func (r *rig) settle(match, want string) (leader int) {
	r.Helper()
	for _, log := range r.logs {
		for range 10 { // any replica may answer
			r.await("every replica to have "+want, func(ctx context.Context) bool {
				batch, err := log.ReadBatch(ctx, schema.EventStream, schema.Events(match), 1)
				got := ""
				for _, m := range batch {
					got += string(m.Data)
				}
				return err == nil && got == want
			})
		}
	}
	r.await("a leader", func(context.Context) (known bool) {
		leader, known = r.leader()
		return known
	})
	return leader
}

func (r *rig) appendsAndReads() {
	a := r.store(0, write("calm", "goal", "a", 0))
	r.store(1, write("other", "goal", "x", 0))
	b := r.store(2, write("calm", "foul", "b", a))
	for _, after := range []uint64{0, a, b + 1} {
		if err := r.try(0, write("calm", "goal", "no", after), testkit.Patience); !errors.Is(err, streams.ErrConflict) {
			r.Errorf("a write after %d, where the last is %d: %v", after, b, err)
		}
	}
	huge := write("calm", "goal", "", b)
	huge.Data = make([]byte, 64<<20)
	if err := r.try(0, huge, testkit.Patience); !errors.Is(err, streams.ErrTooLarge) || !errors.As(err, new(streams.Permanent)) {
		r.Errorf("a write of 64 MiB: %v", err)
	}
	unacknowledged := write("calm", "goal", "c", b)
	unacknowledged.NoAck = true
	if err := r.try(0, unacknowledged, testkit.Patience); err != nil {
		r.Error(err)
	}
	r.settle("calm", "abc")

	all := schema.Events("calm")
	second := r.read(0, streams.Query{Seq: b, Leader: true})
	for _, c := range []struct {
		q    streams.Query
		want string
	}{
		{streams.Query{LastFor: all}, "c"},
		{streams.Query{LastFor: second.Subject}, "b"},
		{streams.Query{LastFor: schema.Events("none")}, ""},
		{streams.Query{NextFor: all, Seq: a + 1}, "b"},
		{streams.Query{NextFor: all, Seq: b + 2}, ""},
		{streams.Query{Seq: a + 1}, "x"},
	} {
		c.q.Leader = true
		if m := r.read(1, c.q); string(m.Data) != c.want || (m.Seq == 0) != (c.want == "") || m.Header != nil {
			r.Errorf("%+v gives %+v", c.q, m)
		}
	}
	r.await("a replica to find a message by its time, with its header", func(context.Context) bool {
		return r.read(1, streams.Query{NextFor: all, Since: second.Time}).Get("Note") == "b"
	})

	r.await("a purge", func(ctx context.Context) bool {
		return r.logs[0].Purge(ctx, streams.Purge{Stream: schema.EventStream, Filter: all, Before: b}) == nil
	})
	r.settle("calm", "bc")
	counts, state, err := r.logs[2].Subjects(r.Context(), schema.EventStream, all)
	if !maps.Equal(counts, map[string]uint64{second.Subject: 1, unacknowledged.Subject: 1}) || state.Messages != 3 || state.FirstSeq != a+1 {
		r.Errorf("after a purge the stream has %v, %+v, %v", counts, state, err)
	}
}

// uncertain reports whether a failure leaves it open whether the write is stored.
func uncertain(err error) bool {
	return errors.Is(err, streams.ErrTimeout) || errors.Is(err, streams.ErrNoLeader)
}

func (r *rig) followerIsStale() {
	a := r.store(0, write("stale", "goal", "a", 0))
	leader := r.settle("stale", "a")
	follower := (leader + 1) % store.Replicas
	r.isolate(follower)
	r.await("the follower to have a copy of its own", func(context.Context) bool {
		return r.read(follower, schema.LastEvent("stale", false)).Seq == a
	})
	b := r.store(leader, write("stale", "goal", "b", a))
	if m := r.read(follower, schema.LastEvent("stale", false)); m.Seq != a {
		r.Errorf("a follower that is cut off gives %+v", m)
	}
	if err := r.try(follower, write("stale", "goal", "no", b), time.Second); !uncertain(err) {
		r.Errorf("a write beside that follower: %v", err)
	}
	r.heal()
	r.settle("stale", "ab")
}

func (r *rig) leaderIsDeposed() {
	a := r.store(0, write("election", "goal", "a", 0))
	old := r.settle("election", "a")
	r.isolate(old)
	if err := r.try(old, write("election", "goal", "lost", a), time.Second); !uncertain(err) {
		r.Errorf("a write to a leader that is cut off: %v", err)
	}
	r.store((old+1)%store.Replicas, write("election", "goal", "b", a))
	// Until it notices, it says that the acknowledged write does not exist. It never shows the one that it took alone.
	ctx, cancel := r.clock.WithTimeout(r.Context(), time.Second)
	defer cancel()
	if m, err := r.logs[old].Read(ctx, schema.LastEvent("election", true)); m.Seq != a && !uncertain(err) {
		r.Errorf("the old leader gives %+v, %v", m, err)
	}
	r.heal()
	r.settle("election", "ab")
}

func (r *rig) timeoutLeavesOneCopy() {
	a := r.store(0, write("timeout", "goal", "a", 0))
	leader := r.settle("timeout", "a")
	for host := range store.Replicas {
		r.isolate(host)
	}
	w := write("timeout", "goal", "b", a)
	if err := r.try(leader, w, streams.WriteTimeout); !uncertain(err) {
		r.Errorf("a write without a majority: %v", err)
	}
	r.heal()
	b := r.store(leader, w)
	r.store(leader, write("timeout", "goal", "c", b))
	r.settle("timeout", "abc")
}
