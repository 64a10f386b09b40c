package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func (r *rig) duel() *Plan {
	r.Helper()
	r.send(enter(duels, "a", 1000))
	r.send(enter(duels, "b", 1000))
	return r.plan("[a:1 b:2]")
}

func TestNothingIsAnsweredBeforeItsRecordIsStored(t *testing.T) {
	r := newRig(t)
	for _, call := range []*pb.QueueCall{enter(duels, "a", 1), get("a"), get("none"), enter(duels, "b", 1, "a"), cancel("a")} {
		if answer := r.Call(0, 0, call); answer != nil {
			t.Errorf("%v is answered at once with %v", call, answer)
		}
	}
	if r.Advance(0, r.wall()) == nil || len(r.Outbox()) > 0 {
		t.Error("there is no record, or the outcome is published before it is stored")
	}
	r.Call(0, 0, get("a"))
	if effects := r.Stored(); len(effects.Replies) != 5 || len(r.Outbox()) != 1 {
		t.Errorf("one record gives %+v", effects)
	}
}

func TestARepeatGetsItsTicketAndAPlayerIsInOnlyOne(t *testing.T) {
	r := newRig(t)
	r.is(r.ask(enter(pairs, "t", 1, "a", "b")), "waiting")
	r.takeOver()
	again := enter(pairs, "t", 1, "a", "b")
	again.UnlessKnown = errFull
	r.is(r.ask(again), "waiting")
	r.is(r.ask(enter(pairs, "t", 2, "a", "b")), protocol.Conflict)
	r.is(r.ask(enter(duels, "u", 1, "b")), protocol.Conflict)
	r.is(r.ask(enter(quick, "u", 1, "b")), protocol.Conflict)
	r.is(r.ask(cancel("t")), "cancelled")
	r.is(r.ask(again), "cancelled")
	again.GetEnter().Id = "v"
	r.is(r.ask(again), protocol.Full)
	r.is(r.ask(enter(duels, "u", 1, "b")), "waiting")
}

func TestACancelThatRacesAMatchHasOneOutcome(t *testing.T) {
	r := newRig(t)
	p := r.duel()
	r.is(r.ask(cancel("a")), protocol.Unavailable)
	r.run(2 * time.Minute) // nor does it expire
	r.seat(p)
	if got := r.is(r.ask(cancel("a")), "matched"); got.Match != p.Match || got.Nonce != 7 || got.Team != "1" {
		t.Errorf("got %v", got)
	}

	r = newRig(t)
	p = r.duel()
	r.ask(cancel("a"))
	r.fail(p, protocol.Full, "")
	r.is(r.ask(get("a")), "cancelled")
	r.is(r.ask(get("b")), "waiting")
}

func TestASuccessorGoesOnWithAPlanUntilItIsASuspect(t *testing.T) {
	r := newRig(t)
	first := r.duel()
	r.HandOver()
	r.is(r.ask(get("a")), protocol.Unavailable)
	if !r.Released() {
		t.Fatal("the handover is not complete")
	}
	for crashes := range maxFailures + 1 {
		r.takeOver()
		p := r.plan("[a:1 b:2]")
		if p.Match != first.Match || !p.Resumed || !p.Creates || p.Suspect != (crashes == maxFailures) {
			t.Fatalf("after %d crashes the plan is %+v", crashes, p)
		}
		first = p
	}
	r.fail(first, protocol.EndCrash, "")
	if got := r.is(r.ask(get("b")), "cancelled"); got.Refusal.Reason != protocol.EndCrash || got.Match != "" {
		t.Errorf("got %v", got)
	}
}

func TestARefusedPlayerCostsOnlyItsOwnTicket(t *testing.T) {
	r := newRig(t)
	p := r.duel()
	r.send(enter(duels, "c", 1000))
	r.fail(p, protocol.Refused, "b")
	r.plan("[a:1 c:2]")
	if got := r.is(r.ask(get("b")), "cancelled"); got.Refusal.Detail != "why" {
		t.Errorf("got %v", got)
	}
}

func TestAFullClusterIsWaitedForAndABrokenMatchIsNot(t *testing.T) {
	for reason, want := range map[string]string{protocol.Full: "waiting", protocol.Invalid: "cancelled"} {
		r := newRig(t)
		p := r.duel()
		for i := range maxFailures {
			r.fail(p, reason, "")
			r.plan("[]")
			if i < maxFailures-1 {
				p = r.plan("[a:1 b:2]")
			}
		}
		r.is(r.ask(get("a")), want)
	}
}

func TestFewerMatchesAreMadeAtOnceWhileTheyAreSlow(t *testing.T) {
	r := newRig(t)
	for i := range 400 {
		r.send(enter(duels, fmt.Sprint(i), 0))
	}
	for i, step := range []struct {
		took time.Duration
		want int
	}{{roundEvery, minWindow}, {roundEvery, 2 * minWindow}, {2 * slowPlan, 4 * minWindow}, {roundEvery, minWindow}, {stuckPlan + time.Second, 4 * minWindow}} {
		r.run(step.took)
		if len(r.plans) != step.want {
			t.Fatalf("step %d has %d plans, want %d", i, len(r.plans), step.want)
		}
		for _, p := range r.plans {
			r.seat(p)
		}
		r.plans = nil
	}
}

func TestATicketAgesThroughAnOutageAndIsKeptAfterIt(t *testing.T) {
	r := newRig(t)
	r.send(enter(duels, "a", 0))
	r.send(enter(duels, "b", 400))
	r.run(14 * time.Second)
	r.plan("[]")
	r.seat(r.plan("[a:1 b:2]"))
	r.ask(enter(duels, "c", 0))
	r.now += time.Hour
	r.takeOver()
	r.is(r.ask(get("c")), "waiting") // the request came before the first round
	r.is(r.ask(get("c")), "expired")
	r.run(keepAtLeast - time.Second)
	r.is(r.ask(get("a")), "matched")
	r.run(keepFor - keepAtLeast)
	r.is(r.ask(get("a")), protocol.NotFound)
	r.is(r.ask(get("c")), "expired")
	r.run(2 * time.Second)
	r.ask(get("c"))
	r.takeOver()
	r.is(r.ask(get("c")), protocol.NotFound)
}

func TestAnOutcomeIsPublishedAgainUnlessItHasSurelyLeft(t *testing.T) {
	for _, c := range []struct {
		lived    time.Duration
		handOver bool
		times    int
		paused   time.Duration
	}{{settleAfter / 2, false, 2, 0}, {2 * settleAfter, false, 1, 0}, {0, true, 2, 0}, {2 * settleAfter, true, 1, 0}, {0, false, 2, 2 * settleAfter}} {
		r := newRig(t)
		r.ask(enter(duels, "a", 0))
		r.ask(cancel("a"))
		r.now += c.paused
		r.run(c.lived)
		if c.handOver {
			r.HandOver()
		}
		r.ask(get("a"))
		r.takeOver()
		r.run(time.Second)
		if len(r.published) != c.times {
			t.Errorf("%+v: it is published %d times", c, len(r.published))
		}
	}
}

func TestBackfill(t *testing.T) {
	r := newRig(t)
	asking := func(d *pb.Description) {
		d.Spec.Pool, d.Spec.Rating, d.Admission = pairs.Id, 1000, pb.Admission_ADMISSION_BACKFILL
	}
	r.list("silent", func(d *pb.Description) { asking(d); d.Admission = pb.Admission_ADMISSION_OPEN }, "p1")
	r.list("foreign", func(d *pb.Description) { asking(d); d.Spec.Pool = duels.Id }, "q1")
	r.list("ownerless", func(d *pb.Description) { asking(d); d.Node = "dead" }, "r1")
	r.list("upgraded", func(d *pb.Description) { asking(d); d.Spec.GameVersion = "2" }, "s1")
	r.list("m", asking, "x1", "y1", "z2")
	r.send(enter(pairs, "far", 2000))
	r.send(enter(pairs, "large", 1000, "k", "l"))
	r.send(enter(pairs, "seated", 1000, "x"))
	r.plan("[]")
	r.ask(cancel("seated"))
	r.send(enter(pairs, "a", 1000))
	p := r.plan("[a:2]")
	if p.Match != "m" || p.Nonce != 7 || p.Creates {
		t.Fatalf("the plan is %+v", p)
	}
	r.ask(cancel("large"))
	r.send(enter(pairs, "b", 1000))
	r.fail(p, protocol.Banned, "a")
	r.seat(r.plan("[b:2]"))
	r.send(enter(pairs, "c", 1000))
	r.plan("[]") // though the directory still shows the seat as free
	r.is(r.ask(get("a")), "waiting")
}

func TestQuickPlayPrefersTheOwnMatchAndThenTheFullest(t *testing.T) {
	r := newRig(t)
	r.list("private", func(*pb.Description) {}, "o", "p", "q")
	r.list("closed", func(d *pb.Description) { public(d); d.Admission = pb.Admission_ADMISSION_CLOSED }, "r", "s", "t")
	r.list("queue-0123456789abcdef-m", public, "u", "v", "w")
	r.list("one", public, "x")
	r.list("two", public, "y", "z")
	for _, c := range [][2]string{{"o", "private"}, {"x", "one"}, {"u", "two"}} {
		from := r.send(enter(quick, c[0], 0))
		p := r.plan("[" + c[0] + ":]")
		if p.Match != c[1] || r.answers[from] != nil {
			t.Errorf("%s is sent to %s, and told %v", c[0], p.Match, r.answers[from])
		}
		r.Seated(r.now, p, Result{Seats: []*pb.Answer{{Refusal: protocol.Refuse(protocol.Refused, "why")}}})
		r.run(recordEvery)
		r.is(r.answers[from], "cancelled")
	}
	r.send(enter(quick, "kicked", 0))
	r.Seated(r.now, r.plan("[kicked:]"), Result{Seats: []*pb.Answer{{Refusal: errFull}}})
	if p := r.plan("[kicked:]"); p.Match != "one" {
		t.Errorf("the next try is %s", p.Match)
	}
}

func TestAHandoverSendsQuickPlayOnToTheNextOwner(t *testing.T) {
	r := newRig(t)
	from := r.send(enter(quick, "a", 0))
	first := r.plan("[a:]")
	r.HandOver()
	r.run(recordEvery)
	r.is(r.answers[from], protocol.Unavailable)
	r.takeOver()
	r.seat(r.plan("[a:]"))
	if got := r.is(r.ask(enter(quick, "a", 0)), "matched"); got.Match != first.Match {
		t.Errorf("the plan was for %s, and the outcome is %v", first.Match, got)
	}
}

func TestACrowdOfQuickPlayFillsAsFewMatchesAsItCan(t *testing.T) {
	r := newRig(t)
	var callers []Caller
	for i := range 41 {
		callers = append(callers, r.send(enter(quick, fmt.Sprint("p", i), 0)))
	}
	for range 3 {
		r.run(recordEvery)
		for _, p := range r.plans {
			r.matches[p.Match] = r.seat(p)
		}
		r.plans = nil
	}
	for _, from := range callers {
		r.is(r.answers[from], "matched")
	}
	if len(r.matches) != 11 {
		t.Errorf("41 players have %d matches of four", len(r.matches))
	}
}

// The journal is copied many times, with crashes at every stage of a copy and of a record.
func TestTheJournalKeepsAllThatWasAnsweredAndStaysSmall(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 1))
	told := map[string]*pb.QueueTicket{}
	check := func() {
		kept := r.state().tickets
		for id, was := range told {
			switch now := kept[id]; {
			case now == nil && r.now-protocol.Micros(was.Entered) > keepFor:
				delete(told, id)
			case now == nil || was.Status != waiting && !now.EqualVT(was):
				t.Fatalf("at %v, %v has become %v", r.now, was, now)
			}
		}
	}
	for step := range 3000 {
		for i := range 8 {
			call := enter([]*pb.Pool{duels, pairs}[i%2], fmt.Sprint(step, "-", i), float64(random.IntN(5000)))
			call.GetEnter().Data[0] = make([]byte, protocol.MaxJoinData)
			r.send(call)
		}
		r.send(cancel(fmt.Sprint(step-random.IntN(3), "-", random.IntN(8))))
		r.send(get(fmt.Sprint(step-5, "-", random.IntN(8))))
		for _, p := range r.plans {
			r.seat(p)
		}
		r.plans = nil
		if r.journal.copying && random.IntN(12) == 0 || random.IntN(200) == 0 {
			if w := r.Advance(r.now+recordEvery, r.wall()); w != nil && random.IntN(2) == 0 {
				r.store(w)
			}
			r.takeOver()
			check()
		}
		r.run([]time.Duration{recordEvery, 400 * ms}[random.IntN(2)])
		for _, a := range r.answers {
			if a.Ticket != nil && (told[a.Ticket.Id] == nil || a.Ticket.Status != waiting) {
				told[a.Ticket.Id] = a.Ticket
			}
		}
		clear(r.answers)
	}
	check()
	if size := len(slices.Concat(r.records...)); r.copies < 10 || size > 6<<20 {
		t.Errorf("after %d copies, the journal has %d bytes for %d of tickets", r.copies, size, r.bytes)
	}
	r.run(time.Minute + keepFor + 2*copyEvery)
	if size := len(slices.Concat(r.records...)); len(r.tickets) > 2*len(r.plans)*2 || size > 100<<10 {
		t.Errorf("%d tickets are kept, in %d bytes", len(r.tickets), size)
	}
}

func TestLimits(t *testing.T) {
	fill := func(r *rig, size int, more func(i int) bool) {
		for i := 0; more(i); i++ {
			call := enter(pairs, fmt.Sprint(i), float64(1000*i))
			call.GetEnter().Data[0] = make([]byte, size)
			r.send(call)
			for r.journal.replies == maxReplies {
				r.run(recordEvery)
			}
		}
		r.run(roundEvery)
	}
	t.Run("waiting tickets, and kept ones", func(t *testing.T) {
		r := newRig(t)
		fill(r, 0, func(i int) bool { return i < maxWaiting })
		r.is(r.ask(enter(pairs, "more", 1)), protocol.Full)
		r.is(r.ask(cancel("0")), "cancelled")
		r.is(r.ask(enter(pairs, "more", 1)), "waiting")
		r.now += time.Minute
		r.run(keepAtLeast + time.Second)
		r.is(r.ask(get("0")), protocol.NotFound)
		r.is(r.ask(get("1")), "expired")
	})
	t.Run("bytes", func(t *testing.T) {
		r := newRig(t)
		fill(r, 60<<10, func(int) bool { return r.bytes < maxBytes })
		r.run(3 * time.Second)
		if a := r.ask(enter(pairs, "more", 1)); !strings.Contains(a.Refusal.GetDetail(), "64 MiB") || r.largest > 512<<10 {
			t.Errorf("got %v, after a record of %d bytes", a, r.largest)
		}
	})
	t.Run("requests", func(t *testing.T) {
		r := newRig(t)
		for range maxReplies {
			r.send(get("a"))
		}
		r.is(r.ask(get("a")), protocol.Busy)
		r.is(r.ask(get("a")), protocol.NotFound)
	})
	t.Run("plans", func(t *testing.T) {
		r := newRig(t)
		r.Queue.plans.window = maxPlans
		for pool := range 5 {
			for i := range 2*maxPoolPlans + 2 {
				r.send(enter(&pb.Pool{Id: uint64(pool + 1), Teams: 2, TeamSize: 1}, fmt.Sprint(pool, "-", i), 0))
			}
			r.run(time.Second)
			if want := min((pool+1)*maxPoolPlans, maxPlans); len(r.plans) != want {
				t.Errorf("%d plans are under way, want %d", len(r.plans), want)
			}
		}
	})
}

func FuzzReadState(f *testing.F) {
	r := newRig(f)
	r.send(enter(quick, "q", 0))
	r.send(enter(pairs, "c", 0))
	r.send(enter(duels, "a", 0))
	r.send(enter(duels, "b", 0))
	r.send(cancel("c"))
	r.run(time.Second)
	f.Add(slices.Concat(r.records...))
	f.Fuzz(func(t *testing.T, record []byte) {
		if _, err := ReadState([][]byte{record}); err != nil {
			return
		}
		r := newRig(t)
		r.records = [][]byte{record}
		r.takeOver()
		for range 3 {
			r.now += time.Second
			r.Advance(r.now, r.wall())
			r.Stored()
		}
	})
}
