package zones_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/zones"
)

// conformance is what every scheme must do. Each case gets a zone with two seats.
var conformance = map[string]func(*testing.T, *rig){
	"agrees with serial execution and with a replica": agrees,

	"keeps a press that is shorter than a tick": func(t *testing.T, r *rig) {
		r.until(110 * ms)
		press := r.input(0, 100*ms, 4)
		r.input(0, 103*ms, 0)
		r.lags[0], r.lags[1] = 0, 0
		r.until(time.Second)
		serially(r.sealed, func(s zones.Sealed, d *digest) {
			if (d.buttons == 4) != (s.Tick == press.Tick) {
				t.Errorf("the press is in tick %d, and tick %d has the buttons %d", press.Tick, s.Tick, d.buttons)
			}
		})
	},

	"orders a tick by seat, not by arrival": func(t *testing.T, r *rig) {
		r.until(20 * ms)
		r.command(game.Nobody, 20*ms, "d")
		r.command(1, 0, "c")
		r.command(0, 10*ms, "a")
		e, _ := r.command(0, 10*ms, "b")
		r.lags[0], r.lags[1] = 0, 0
		r.until(time.Second)
		var order string
		for _, event := range r.sealed[e.Tick-1].Events {
			order += event.Kind
		}
		if order != "abcd" {
			t.Errorf("the order is %q", order)
		}
	},

	"holds stamps and rewinds to what is possible": func(t *testing.T, r *rig) {
		r.lags[0], r.lags[1] = 10*ms, 10*ms
		r.until(time.Second)
		honest, _ := r.command(0, r.now, "x")
		old, _ := r.command(1, 0, "x")
		future, _ := r.Submit(zones.Action{Entry: zones.Entry{Seat: 1, Kind: zones.Command, Rewind: 255}, Sent: time.Hour, Arrived: r.now})
		if old.Tick != honest.Tick-1 || future.Tick != honest.Tick || future.Rewind != 5 {
			t.Errorf("honest %+v\nold %+v\nfuture %+v", honest, old, future)
		}
	},

	"goes on without a silent peer, and releases its controls": func(t *testing.T, r *rig) {
		r.lags[1] = 0
		r.input(0, 0, 1)
		r.until(3 * time.Second)
		if buttons := r.sim.State().(*digest).buttons; r.frame.Shown != 75 || r.lastSealed() < 65 || buttons != 0 {
			t.Errorf("shown %d, sealed %d, buttons %d", r.frame.Shown, r.lastSealed(), buttons)
		}
		if e, _ := r.command(0, time.Second, "x"); e.Kind != zones.Dropped || e.Reason != zones.Stale {
			t.Errorf("a command that is 2 s old gives %+v", e)
		}
	},

	"hands over through a snapshot": func(t *testing.T, r *rig) {
		r.lags[0], r.lags[1] = 0, 0
		r.input(0, 0, 2)
		r.until(time.Second)
		if _, err := r.Settle(r.keep); err != nil || r.lastSealed() != 25 {
			t.Fatalf("settled up to %d: %v", r.lastSealed(), err)
		}
		next := simulation(t, r.config)
		if err := next.Load(25, r.sim.Snapshot()); err != nil {
			t.Fatal(err)
		}
		r.sim, r.Zone = next, zones.New(r.config, next)
		r.until(2 * time.Second)
		_, _ = r.Settle(r.keep)
		if want := serially(r.sealed, nil); *next.State().(*digest) != want || want.buttons != 2 {
			t.Errorf("the successor has %+v, want %+v", next.State(), want)
		}
	},

	"stops at the game's end": func(t *testing.T, r *rig) {
		r.lags[0], r.lags[1] = 0, 0
		e, _ := r.command(0, 0, "over")
		r.until(time.Second)
		if r.lastSealed() != e.Tick || !r.sealed[e.Tick-1].Over {
			t.Errorf("the game ended in tick %d, and %d is sealed", e.Tick, r.lastSealed())
		}
	},

	"turns a panic into an error": func(t *testing.T, r *rig) {
		r.lags[0], r.lags[1] = 0, 0
		e, _ := r.command(0, 0, "panic")
		r.now = 200 * ms
		var fault *zones.Fault
		if err := r.advance(); !errors.As(err, &fault) || fault.Tick != e.Tick || fault.Cause != "as asked" {
			t.Errorf("got %v", err)
		}
	},

	"tells of a cosmetic event once, however often its tick runs": func(t *testing.T, r *rig) {
		told := 0
		r.sim.Cosmetic = func(game.Tick, game.Event) { told++ }
		r.Submit(zones.Action{Entry: zones.Entry{Kind: zones.Command, Data: []byte("spark")}})
		r.until(100 * ms)
		r.input(1, 0, 1)
		r.lags[0], r.lags[1] = 0, 0
		r.until(time.Second)
		if told != 1 {
			t.Errorf("told %d times", told)
		}
	},
}

func TestConformance(t *testing.T) {
	for _, mode := range modes {
		for _, name := range slices.Sorted(maps.Keys(conformance)) {
			t.Run(string(mode)+"/"+name, func(t *testing.T) { conformance[name](t, newRig(t, zones.Config{Mode: mode}, 2)) })
		}
	}
}

// serially executes sealed ticks straight on the game, with none of the package's code. It knows
// seats 0 and 1, which join in tick 1.
func serially(ticks []zones.Sealed, each func(zones.Sealed, *digest)) (d digest) {
	var held [2]uint32
	var absent [2]bool
	for _, s := range ticks {
		step := game.Step{Tick: s.Tick}
		var pressed [2]uint32
		for _, seat := range []game.Seat{0, 1, game.Nobody} {
			for _, e := range s.Entries {
				switch {
				case e.Seat != seat:
				case e.Kind == zones.Join:
					step.Joins = append(step.Joins, game.Join{Seat: seat, Visitor: e.Ticket})
				case e.Kind == zones.Command:
					step.Commands = append(step.Commands, game.Command{Seat: seat, Data: e.Data, Key: e.Key})
				case e.Kind == zones.Input:
					held[seat], pressed[seat] = e.Buttons, pressed[seat]|e.Buttons
				case e.Kind == zones.Absent || e.Kind == zones.Present:
					absent[seat] = e.Kind == zones.Absent
				}
			}
		}
		for seat := range game.Seat(2) {
			step.Inputs = append(step.Inputs, game.Input{Seat: seat})
			if !absent[seat] {
				step.Inputs[seat].Buttons = held[seat] | pressed[seat]
			}
		}
		d.Step(&step)
		if each != nil {
			each(s, &d)
		}
	}
	return d
}

// agrees plays at random over links whose lag keeps changing, so that some actions are late.
func agrees(t *testing.T, first *rig) {
	for seed := range uint64(10) {
		r, random := newRig(t, first.config, 2), rand.New(rand.NewPCG(seed, 0))
		replica := simulation(t, r.config)
		r.onFrame = func() {
			for _, e := range r.frame.Entries {
				replica.Add(e)
			}
			if random.IntN(10) == 0 {
				_, _ = replica.Run(r.frame.Shown + game.Tick(random.IntN(5)))
			}
			_ = replica.Seal(r.lastSealed(), nil)
			if at, hash := replica.Sealed(); r.lastSealed() > r.frame.Shown || at > 0 && hash != r.sealed[at-1].Hash {
				t.Fatalf("seed %d: the replica differs at tick %d, with %d shown", seed, at, r.frame.Shown)
			}
		}
		var placed [2][]zones.Entry
		var through [2]time.Duration
		for r.now < 5*time.Second {
			r.until(r.now + time.Duration(random.IntN(30))*ms)
			seat := game.Seat(random.IntN(2))
			through[seat] = max(through[seat], r.now-time.Duration(random.IntN(900))*ms)
			e := r.input(seat, through[seat], random.Uint32N(4))
			c, _ := r.command(seat, through[seat], fmt.Sprint(r.now))
			placed[seat] = append(placed[seat], e, c)
			r.Consent(seat, through[seat], r.now)
		}
		r.lags[0], r.lags[1] = 0, 0
		r.until(7 * time.Second)
		_, _ = r.Settle(r.keep)
		for _, s := range r.sealed {
			for _, e := range slices.DeleteFunc(slices.Clone(s.Entries), func(e zones.Entry) bool { return !e.Kind.IsAction() }) {
				if next := placed[e.Seat]; len(next) == 0 || !next[0].SameAction(&e) || next[0].Tick != s.Tick {
					t.Fatalf("seed %d: tick %d has %+v out of turn", seed, s.Tick, e)
				}
				placed[e.Seat] = placed[e.Seat][1:]
			}
		}
		if got, want := *r.sim.State().(*digest), serially(r.sealed, nil); got != want || len(placed[0])+len(placed[1]) > 0 {
			t.Errorf("seed %d: the zone has %+v, and serial execution %+v; never sealed: %v", seed, got, want, placed)
		}
	}
}
