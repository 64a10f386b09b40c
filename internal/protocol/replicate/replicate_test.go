package replicate

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
)

func TestConvergesOverABadLink(t *testing.T) {
	for seed := range uint64(60) {
		l := newLink(t, seed, game.Reckoning{Threshold: 10, Turn: 100})
		r := game.Rand(seed)
		l.delay, l.jitter, l.repeats, l.budget = r.IntN(12), r.IntN(6), r.IntN(20), 400+r.IntN(700)
		l.sender.number = 1<<16 - 200 // the numbers on the wire wrap around
		l.sender.Reset()
		l.check = func(truth, held []game.Entity) {
			if want := avatarOf(seen(truth)); want.Avatar && avatarOf(held) != want {
				t.Fatalf("seed %d, update %d: the avatar is %v, want %v", seed, l.now, avatarOf(held), want)
			}
		}
		var table []game.Entity
		tick, loss, outage := game.Tick(1000), r.IntN(40), r.IntN(300)
		for i := range 400 {
			l.loss = loss
			if i >= outage && i < outage+int(seed)*2 {
				l.loss = 100
			}
			tick += game.Tick([...]int{1, 1, 1, 1, 0, 3}[r.IntN(6)])
			if r.IntN(300) == 0 {
				tick -= 5
			}
			table = entitytest.Churn(&r, table)
			l.send(tick, table)
		}
		table = slices.Clone(table)
		for i := range table {
			table[i].Vel, table[i].Acc = game.Vec{}, game.Vec{}
		}
		l.loss = 5
		for range 150 {
			tick++
			l.send(tick, table)
		}
		if !slices.Equal(l.held, seen(table)) {
			t.Fatalf("seed %d: holds %v, want %v", seed, l.held, seen(table))
		}
	}
}

// replay sends a match to seat 0 with a round trip of three ticks.
func replay(t *testing.T, play entitytest.Play, r game.Reckoning, loss int, check func(truth, held []game.Entity)) Stats {
	l := newLink(t, 1, r)
	l.loss, l.check = loss, check
	for tick, table := range play.Tables {
		l.send(game.Tick(tick), table)
	}
	return l.sender.Stats()
}

func TestArenaStaysWithinItsThresholds(t *testing.T) {
	r := arena.Game.Reckoning
	replay(t, entitytest.Arena(1, 2000), r, 0, func(truth, held []game.Entity) {
		if !slices.EqualFunc(seen(truth), held, func(a, b game.Entity) bool {
			return a.ID == b.ID && a.Fields == b.Fields && a.Teleports == b.Teleports &&
				max(entity.Apart(a.Pos.X, b.Pos.X), entity.Apart(a.Pos.Y, b.Pos.Y)) <= int64(r.Threshold) &&
				entity.Apart(a.Angle.Sub(b.Angle), 0) <= int64(r.Turn)
		}) {
			t.Fatalf("holds %v, want close to %v", held, seen(truth))
		}
	})
}

func TestThresholdsHalveTheEntitiesSent(t *testing.T) {
	play := entitytest.Arena(1, 3000)
	exact := replay(t, play, game.Reckoning{}, 0, nil)
	for _, loss := range []int{0, 10} {
		got := replay(t, play, arena.Game.Reckoning, loss, nil)
		t.Logf("%d%% loss: %+v; without thresholds or loss: %+v", loss, got, exact)
		if loss == 0 && got.Entities*2 > exact.Entities {
			t.Errorf("%d entities were sent, and %d without thresholds", got.Entities, exact.Entities)
		}
		if mean := got.Bytes / got.Updates; mean > 60 {
			t.Errorf("at %d%% loss an update has %d bytes on average", loss, mean)
		}
	}
}

// If the bytes are the same with and without the hidden entities, they say nothing about them.
func TestHiddenEntitiesLeaveNoTrace(t *testing.T) {
	for _, seat := range []game.Seat{0, 1, game.Nobody} {
		with, without := newLink(t, 1, game.Reckoning{}), newLink(t, 1, game.Reckoning{})
		for _, l := range []*link{with, without} {
			l.seat, l.loss, l.budget = seat, 10, 150
		}
		r, hidden := game.Rand(7), 0
		var table []game.Entity
		for tick := range game.Tick(1000) {
			table = entitytest.Churn(&r, table)
			visible := slices.DeleteFunc(slices.Clone(table), func(e game.Entity) bool { return e.Secret && !e.SeenBy.Has(seat) })
			hidden += len(table) - len(visible)
			with.send(tick, table)
			without.send(tick, visible)
			if !slices.EqualFunc(with.down, without.down, func(a, b packet) bool { return bytes.Equal(a.update, b.update) }) {
				t.Fatalf("seat %d, tick %d: hidden entities changed the update", seat, tick)
			}
		}
		if hidden == 0 {
			t.Fatal("nothing was hidden")
		}
	}
}

func TestALargeWorldFlowsAtTheBudget(t *testing.T) {
	r := game.Rand(1)
	table := make([]game.Entity, 4000)
	for i := range table {
		table[i] = game.Entity{ID: game.EntityID(i), Pos: game.Vec{X: int32(r.IntN(1 << 20)), Y: int32(r.IntN(1 << 20))}}
	}
	l := newLink(t, 1, game.Reckoning{})
	l.delay, l.loss = 5, 5
	for tick := game.Tick(0); !slices.Equal(l.held, table); tick++ {
		// The world is about 60 updates' worth. One for each round trip would take 600.
		l.send(tick, table)
		if tick == 120 {
			t.Fatalf("holds %d of %d entities", len(l.held), len(table))
		}
	}
}

func TestPrioritiesShareTheBudgetAndNothingStarves(t *testing.T) {
	l := newLink(t, 1, game.Reckoning{})
	l.budget = 60
	var fresh [40]int
	l.check = func(truth, held []game.Entity) {
		for _, e := range held {
			if e.Fields == truth[e.ID].Fields {
				fresh[e.ID]++
			}
		}
	}
	for tick := range game.Tick(1000) {
		table := make([]game.Entity, len(fresh))
		for i := range table {
			table[i] = game.Entity{ID: game.EntityID(i), Priority: uint8(i % 2 * 7), Fields: [6]int32{int32(tick)}}
		}
		l.send(tick, table)
	}
	for i := 0; i < len(fresh); i += 2 {
		if low, high := fresh[i], fresh[i+1]; low < 20 || high < 4*low {
			t.Errorf("entity %d of priority 0 was sent %d times, and the next of priority 7 %d times", i, low, high)
		}
	}
}

func TestHeartbeatEndsAToleratedError(t *testing.T) {
	l := newLink(t, 1, game.Reckoning{Threshold: 100, Heartbeat: 10 * entitytest.Tick})
	l.delay = 0
	l.send(0, []game.Entity{{}})
	for tick := game.Tick(1); tick < 100; tick++ {
		l.send(tick, []game.Entity{{Pos: game.Vec{X: 100}}})
		if exact := l.held[0].Pos.X == 100; exact != (tick >= 10) {
			t.Fatalf("tick %d: holds %v", tick, l.held[0].Pos)
		}
	}
	if n := l.sender.Stats().Entities; n != 2 {
		t.Errorf("an entity at rest was sent %d times, want 2", n)
	}
}

func TestCorruptionIsReportedAndHealed(t *testing.T) {
	table := []game.Entity{{ID: 1}, {ID: 2, Kind: 9}}
	l := newLink(t, 1, game.Reckoning{})
	l.delay, l.expectMismatch = 3, true
	for tick := range game.Tick(40) {
		l.send(tick, table)
		if tick == 20 {
			l.receiver.newest()[1].values[entity.Kind]++
		}
	}
	if len(l.mismatches) != 1 || l.mismatches[0] < 20 || l.mismatches[0] > 27 {
		t.Errorf("mismatches at ticks %v, want one within a round trip of 20", l.mismatches)
	}
	if restarts := l.sender.Stats().Restarts; !slices.Equal(l.held, table) || restarts != 1 {
		t.Errorf("holds %v after %d restarts", l.held, restarts)
	}
}

func TestARoundTripLongerThanTheWindow(t *testing.T) {
	l := newLink(t, 1, game.Reckoning{})
	l.delay, l.loss = Window, 10
	applied := 0
	l.check = func(truth, held []game.Entity) {
		applied++
		if !slices.Equal(truth, held) {
			t.Fatalf("holds %v, want %v", held, truth)
		}
	}
	for tick := range game.Tick(400) {
		l.send(tick, []game.Entity{{ID: 1, Kind: 3}, {ID: 2, Pos: game.Vec{X: int32(tick / 7)}}})
	}
	if applied < 250 {
		t.Errorf("only %d updates were applied", applied)
	}
}

func TestAnyBudgetIsKept(t *testing.T) {
	play := entitytest.Arena(1, 200)
	l := newLink(t, 1, game.Reckoning{})
	for tick, table := range play.Tables {
		l.budget = maxHeaderBytes + tick%40
		l.send(game.Tick(tick)<<24, table)
	}
	if b := l.sender.Append(nil, 0, play.Tables[9], 0, maxHeaderBytes-1); len(b) != 0 {
		t.Errorf("appended %d bytes", len(b))
	}
}

func FuzzDecode(f *testing.F) {
	tables := entitytest.Arena(1, 3).Tables
	start := func(t testing.TB) *link {
		l := newLink(t, 1, game.Reckoning{})
		l.delay = 0
		l.send(1, tables[1])
		return l
	}
	f.Add(start(f).sender.Append(nil, 2, tables[2], 0, 1100), uint64(0))
	f.Add(NewSender(game.Reckoning{}, entitytest.Tick).Append(nil, 2, tables[2], 0, 1100), uint64(1<<64-1))
	decorated := start(f).sender
	decorated.SetGlobals(game.Globals{Fields: game.NumbersOf(1, 2), Text: "a"})
	f.Add(decorated.Append(nil, 2, []game.Entity{{}}, 0, 1100, game.Extras{More: game.NumbersOf(0, -1), Private: game.NumbersOf(3), Text: "b"}), uint64(0))
	f.Fuzz(func(t *testing.T, update []byte, ack uint64) {
		l := start(t)
		for _, r := range []*Receiver{{}, &l.receiver} {
			before := r.Ack()
			_, table, err := r.Decode(update)
			if errors.Is(err, ErrMalformed) && r.Ack() != before {
				t.Error("a malformed update changed the acknowledgement")
			}
			if err := game.CheckView(table); err != nil {
				t.Error(err)
			}
			if bad := errors.Join(game.CheckExtras(table, r.Extras()), game.CheckGlobals(r.Globals())); err == nil && bad != nil {
				t.Error(bad)
			}
		}
		l.sender.Append(nil, 2, tables[2], 0, 1100)
		l.sender.Ack(ack)
		if b := l.sender.Append(nil, 3, tables[3], 0, 100); len(b) == 0 || len(b) > 100 {
			t.Errorf("after the acknowledgement %#x, an update has %d bytes", ack, len(b))
		}
	})
}

func BenchmarkAppend(b *testing.B) {
	tables := entitytest.Arena(1, 1000).Tables
	s := NewSender(arena.Game.Reckoning, entitytest.Tick)
	var out []byte
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		out = s.Append(out[:0], game.Tick(i), tables[i%len(tables)], 0, 1100)
		s.Ack(ackValid | uint64(uint16(i-1))<<ackNumberShift)
	}
	b.ReportMetric(float64(s.Stats().Bytes)/float64(b.N), "bytes/update")
}
