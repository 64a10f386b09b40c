package render

import (
	"math"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/zones"
)

func stateScene(mode zones.Mode) *Scene {
	return New(game.Reckoning{}, TimingOf(mode, tick, true), game.Nobody)
}

func TestTheBufferIsCutOnlyAsFarAsTheBudgetAsks(t *testing.T) {
	for late, want := range map[time.Duration]time.Duration{5 * ms: 45 * ms, 25 * ms: 60 * ms, 35 * ms: 65 * ms, 100 * ms: 130 * ms} {
		s := stateScene(zones.Timewarp)
		if s.Add(1, tick+late, runner(1)); s.Delay() != want {
			t.Errorf("with tables %v late, the delay is %v, want %v", late, s.Delay(), want)
		}
	}
}

func TestSteadyMotionStaysEvenWithTheBufferCut(t *testing.T) {
	for _, mode := range []zones.Mode{zones.Bucket, zones.Timewarp} {
		s := stateScene(mode)
		tables := func(n game.Tick) []game.Entity {
			return append(runner(n), game.Entity{ID: 2, Pos: game.Vec{Y: -40 * int32(n)}, Angle: game.Angle(400 * n)})
		}
		run(s, schedule(200, 0, 0), tables, ms, func(now time.Duration) {
			v, at := s.View(nil, now), float64((now-s.Delay())/ms)
			if now > time.Second && (!near(v[0].Pos.X, at) || !near(v[1].Pos.Y, -at) || !near(Wrap(v[1].Angle-10*at*Radians), 0)) {
				t.Fatalf("%s: the picture of %v ms has %+v", mode, at, v)
			}
		})
		if st := s.Stats(); st.Extrapolated < st.Views/5 || st.Others.Count > 2 {
			t.Errorf("%s: %+v", mode, st)
		}
	}
}

func TestASingleStepIsNotOvershot(t *testing.T) {
	s := stateScene(zones.Timewarp)
	tables := func(n game.Tick) []game.Entity {
		return []game.Entity{{Pos: game.Vec{X: int32(n / 3 * 1000)}, Angle: game.Angle(n / 3 * 100)}}
	}
	var last Entity
	run(s, schedule(100, 0, 0), tables, ms, func(now time.Duration) {
		for _, e := range s.View(nil, now) {
			if e.Pos.X < last.Pos.X-1e-3 || e.Angle < last.Angle-1e-6 {
				t.Fatalf("at %v it goes back from %+v to %+v", now, last, e)
			}
			last = e
		}
	})
	if math.Abs(last.Pos.X-33_000) > 1000 {
		t.Errorf("it ends at %v", last.Pos)
	}
}

func TestFieldsFromAGuessedTableAreDrawnAtTheirOwnTick(t *testing.T) {
	for mode, want := range map[zones.Mode]int32{zones.Bucket: 1, zones.Timewarp: 2} {
		s := stateScene(mode)
		s.Add(1, tick, runner(1))
		shot := game.Entity{ID: 2, Pos: game.Vec{X: 500}, Vel: game.Vec{X: 100}}
		s.Add(2, 2*tick, append(runner(2), shot), game.Extras{ID: 1, More: game.NumbersOf(7)})
		v := s.View(nil, 2*tick+tick/2)
		if len(v) != int(want) || v[0].Pos.X != 60 || v[0].State.Pos.X != 40*want || s.Extras(&v[0].State).More.At(0) != 7*(want-1) ||
			want == 2 && v[1].Pos.X != 450 {
			t.Errorf("%s: half way between two tables: %+v", mode, v)
		}
	}
}
