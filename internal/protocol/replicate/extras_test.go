package replicate

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
)

func (l *link) sendView(tick game.Tick, view entitytest.Decorated) {
	l.t.Helper()
	l.sender.SetGlobals(view.Globals)
	l.send(tick, view.Table, view.Extras...)
}

func TestExtrasConvergeOverABadLink(t *testing.T) {
	for seed := range uint64(12) {
		l, r := newLink(t, seed, game.Reckoning{}), game.Rand(seed)
		l.delay, l.jitter, l.repeats, l.budget = r.IntN(12), r.IntN(6), r.IntN(20), MaxUpdate
		l.check = func(truth, _ []game.Entity) {
			want := game.FindExtras(l.down[0].extras, 0)
			if got := game.FindExtras(l.receiver.Extras(), 0); avatarOf(seen(truth)).Avatar && got != want {
				t.Fatalf("seed %d, update %d: the avatar has %v, want %v", seed, l.now, got, want)
			}
		}
		var view entitytest.Decorated
		loss, outage := r.IntN(40), r.IntN(200)
		for i := range 450 {
			l.loss = loss
			if i >= outage && i < outage+int(seed)*7 {
				l.loss = 100
			}
			if i < 300 {
				view.Churn(&r)
			} else {
				view.Table, l.loss = slices.Clone(view.Table), 5
				for i := range view.Table {
					view.Table[i].Vel, view.Table[i].Acc = game.Vec{}, game.Vec{}
				}
			}
			l.sendView(game.Tick(i), view)
		}
		if !slices.Equal(l.held, seen(view.Table)) || !slices.Equal(l.receiver.Extras(), view.ExtrasFor(0)) || l.receiver.Globals() != view.Globals {
			t.Fatalf("seed %d: holds %v, %v and %v, want %v", seed, l.held, l.receiver.Extras(), l.receiver.Globals(), view)
		}
	}
}

// sameBytes demands that a sender's updates are those of another, which is given views with something taken out.
func sameBytes(t *testing.T, with, without *link, strip func(*entitytest.Decorated)) {
	r, stripped := game.Rand(7), 0
	with.loss, with.budget, without.loss, without.budget = 10, 300, 10, 300
	var view entitytest.Decorated
	for tick := range game.Tick(600) {
		view.Churn(&r)
		bare := view
		strip(&bare)
		if !slices.Equal(bare.Extras, view.Extras) {
			stripped++
		}
		with.sendView(tick, view)
		without.sendView(tick, bare)
		if !slices.EqualFunc(with.down, without.down, func(a, b packet) bool { return bytes.Equal(a.update, b.update) }) {
			t.Fatalf("seat %d, tick %d: the updates differ", with.seat, tick)
		}
	}
	if stripped == 0 {
		t.Fatal("nothing was taken out")
	}
}

func TestExtrasThatAreHiddenOrPrivateLeaveNoTrace(t *testing.T) {
	for _, seat := range []game.Seat{0, 1, game.Nobody} {
		with, without := newLink(t, 1, game.Reckoning{}), newLink(t, 1, game.Reckoning{})
		with.seat, without.seat = seat, seat
		sameBytes(t, with, without, func(view *entitytest.Decorated) { view.Extras = view.ExtrasFor(seat) })
	}
}

func TestAReceiverThatReadsNoExtrasIsSentNone(t *testing.T) {
	old := newLink(t, 1, game.Reckoning{})
	old.sender.OmitExtras()
	sameBytes(t, old, newLink(t, 1, game.Reckoning{}), func(view *entitytest.Decorated) { *view = entitytest.Decorated{Table: view.Table} })
}

func TestOnlyTheNumbersThatChangeAreSent(t *testing.T) {
	l, r := newLink(t, 1, game.Reckoning{}), game.Rand(1)
	l.delay = 0
	_, x := largest(&r, 1)
	l.send(0, []game.Entity{{ID: 1}}, x)
	before := l.sender.Stats().Bytes
	x.Private = x.Private.With(17, x.Private.At(17)-1)
	l.send(1, []game.Entity{{ID: 1}}, x)
	if n := l.sender.Stats().Bytes - before; n > 13 || l.receiver.Extras()[0] != x {
		t.Errorf("%d bytes bring %v", n, l.receiver.Extras())
	}
}

// largest returns an entity of seat 0 that has nothing in common with any other.
func largest(r *game.Rand, id game.EntityID) (game.Entity, game.Extras) {
	n := func() int32 { return int32(r.Uint64()) }
	x := game.Extras{ID: id, Text: strings.Repeat(string(rune(r.IntN(128))), game.MaxText)}
	for i := range game.MaxNumbers {
		x.More, x.Private = x.More.With(i, n()), x.Private.With(i, n())
	}
	return game.Entity{ID: id, Pos: game.Vec{X: n(), Y: n(), Z: n()}, Vel: game.Vec{X: n(), Y: n(), Z: n()}, Acc: game.Vec{X: n(), Y: n(), Z: n()},
		Fields: [6]int32{n(), n(), n(), n(), n(), n()}}, x
}

// Small entities could fill every update, and the large ones change all the time.
func TestALargeEntityDoesNotStarve(t *testing.T) {
	const large, ofGlobals = 1<<32 - 1, 99
	for _, largeAvatar := range []bool{false, true} {
		l, r := newLink(t, 1, game.Reckoning{}), game.Rand(1)
		l.delay = 0
		fresh := map[game.EntityID]int{}
		var view entitytest.Decorated
		l.check = func(truth, held []game.Entity) {
			for _, e := range held {
				if slices.Contains(truth, e) && game.FindExtras(l.receiver.Extras(), e.ID) == game.FindExtras(view.Extras, e.ID) {
					fresh[e.ID]++
				}
			}
			if l.receiver.Globals() == view.Globals {
				fresh[ofGlobals]++
			}
		}
		for tick := range game.Tick(600) {
			view = entitytest.Decorated{Table: []game.Entity{{Pos: game.Vec{X: int32(tick)}}}}
			e, x := largest(&r, 0)
			view.Globals = (game.Globals{Fields: x.More, Text: x.Text})
			if largeAvatar {
				view.Table[0], view.Extras = e, []game.Extras{x}
			}
			view.Table[0].Avatar = true
			for id := range game.EntityID(20) {
				view.Table = append(view.Table, game.Entity{ID: id + 1, Fields: [6]int32{int32(tick)}})
			}
			e, x = largest(&r, large)
			view.Table, view.Extras = append(view.Table, e), append(view.Extras, x)
			l.budget = max(64, l.sender.Need())
			l.sendView(tick, view)
		}
		for _, id := range []game.EntityID{0, 1, 20, ofGlobals, large} {
			if fresh[id] < 5 {
				t.Errorf("with a large avatar %v, %d was up to date %d times", largeAvatar, id, fresh[id])
			}
		}
	}
}

func TestTheLargestEntityFitsAnUpdate(t *testing.T) {
	const worst = -1 << 31
	v := game.Vec{X: worst, Y: worst, Z: worst}
	all := game.NumbersOf(slices.Repeat([]int32{worst}, game.MaxNumbers)...)
	e := game.Entity{ID: 1<<32 - 1, Kind: 1<<16 - 1, Pos: v, Vel: v, Acc: v, Angle: 1 << 15, Teleports: 255, Avatar: true,
		Fields: [6]int32(slices.Repeat([]int32{worst}, 6))}
	x := game.Extras{ID: e.ID, More: all, Private: all, Text: strings.Repeat("x", game.MaxText)}
	var r Receiver
	_, got, err := r.Decode(NewSender(game.Reckoning{}, entitytest.Tick).Append(nil, 0, []game.Entity{e}, 0, 800, x))
	if err != nil || len(got) != 1 || got[0] != e || r.Extras()[0] != x {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestUpdatesWithoutExtrasAllocateNothing(t *testing.T) {
	s, tables := NewSender(game.Reckoning{}, entitytest.Tick), entitytest.Arena(1, 100).Tables
	var out []byte
	var tick game.Tick
	play := func() {
		for _, table := range tables {
			tick++
			out = s.Append(out[:0], tick, table, 0, MaxUpdate)
			s.Ack(ackValid | uint64(uint16(tick))<<ackNumberShift)
		}
	}
	play()
	if n := testing.AllocsPerRun(2, play); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
