package render

import (
	"cmp"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
)

const (
	ms   = time.Millisecond
	tick = entitytest.Tick
)

type arrival struct {
	tick game.Tick
	at   time.Duration
}

// schedule returns when tables arrive over a link with 30 ms of delay, and loss in percent.
func schedule(ticks int, jitter time.Duration, loss int) (list []arrival) {
	r := game.Rand(1)
	for n := 1; n <= ticks; n++ {
		if at := time.Duration(n)*tick + 30*ms + time.Duration(r.IntN(int(jitter)+1)); r.IntN(100) >= loss {
			list = append(list, arrival{game.Tick(n), at})
		}
	}
	slices.SortFunc(list, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	return list
}

// run feeds a scene, and draws a frame at a fixed interval until the last table has arrived.
func run(s *Scene, list []arrival, tables func(game.Tick) []game.Entity, every time.Duration, draw func(now time.Duration)) {
	for now := time.Duration(0); len(list) > 0; now += every {
		for ; len(list) > 0 && list[0].at <= now; list = list[1:] {
			s.Add(list[0].tick, list[0].at, tables(list[0].tick))
		}
		draw(now)
	}
}

// runner moves 40 units a tick, which is 1 a millisecond.
func runner(n game.Tick) []game.Entity {
	return []game.Entity{{ID: 1, Pos: game.Vec{X: 40 * int32(n)}, Vel: game.Vec{X: 40}}}
}

func near(a, b float64) bool { return math.Abs(a-b) < 1e-3 }

func TestDelayFollowsTheJitterAndMotionStaysEven(t *testing.T) {
	for _, every := range []time.Duration{4 * ms, 16667 * time.Microsecond, 100 * ms} {
		for _, jitter := range []time.Duration{0, 20 * ms, 100 * ms} {
			s := sceneOf(game.Game{}, tick, game.Nobody)
			last := 0.0
			run(s, schedule(500, jitter, 0), runner, every, func(now time.Duration) {
				view := s.View(nil, now)
				if now < time.Second {
					return
				}
				speed := (view[0].Pos.X - last) / (float64(every) / float64(ms))
				if last > 0 && math.Abs(speed-1) > 0.101 {
					t.Fatalf("frames of %v, jitter %v: at %v the speed is %.2f of the true one", every, jitter, now, speed)
				}
				last = view[0].Pos.X
			})
			if extra := s.Delay() - 30*ms - tick; extra < jitter*8/10 || extra > jitter {
				t.Errorf("jitter %v: the delay is %v", jitter, s.Delay())
			}
			if st := s.Stats(); st.Extrapolated*20 > st.Views {
				t.Errorf("jitter %v: %d of %d views were extrapolated", jitter, st.Extrapolated, st.Views)
			}
		}
	}
}

func TestDelayRecoversFromAnOutageAtOnce(t *testing.T) {
	list := schedule(250, 0, 0)
	for i := 100; i < 225; i++ {
		list[i].at = list[225].at
	}
	s := sceneOf(game.Game{}, tick, game.Nobody)
	var x float64
	run(s, list, runner, 10*ms, func(now time.Duration) {
		if view := s.View(nil, now); len(view) > 0 {
			x = view[0].Pos.X
		}
	})
	if behind := 250*40 - x; behind > 750 {
		t.Errorf("a second after the outage, the picture is %.0f ms behind", behind)
	}
}

func TestDeadReckoningStopsAtTheHorizon(t *testing.T) {
	s := sceneOf(game.Game{Reckoning: game.Reckoning{Horizon: 3 * tick}}, tick, game.Nobody)
	e := game.Entity{Vel: game.Vec{X: 10}, Acc: game.Vec{Z: -2}}
	s.Add(0, 0, []game.Entity{e})
	for n := range 10 {
		want := e
		want.Coast(uint16(min(n, 3)))
		if got := s.View(nil, time.Duration(n+1)*tick)[0].Pos; got != VecOf(want.Pos) {
			t.Errorf("after %d ticks: at %v, want %v", n, got, want.Pos)
		}
	}
}

func TestCorrectionsFadeAndTeleportsDoNot(t *testing.T) {
	for _, every := range []time.Duration{ms, 20 * ms} {
		for teleports := range uint8(2) {
			s := sceneOf(game.Game{}, tick, game.Nobody)
			s.Add(0, 0, []game.Entity{{}})
			s.View(nil, 100*ms)
			s.Add(0, 100*ms, []game.Entity{{Pos: game.Vec{X: 1000}, Angle: 1 << 14, Teleports: teleports}})
			at := map[time.Duration]Entity{}
			for d := time.Duration(0); d <= 100*ms; d += every {
				at[d] = s.View(nil, 100*ms+d)[0]
			}
			st := s.Stats().Others
			if teleports == 1 {
				if at[0].Pos.X != 1000 || st.Count != 0 {
					t.Errorf("a teleport is drawn at %v, with %+v", at[0].Pos, st)
				}
			} else if x, end := at[20*ms].Pos.X, at[100*ms]; at[0].Pos.X != 0 || at[0].Angle != 0 || x < 400 || x > 500 ||
				end.Pos.X < 950 || end.Angle < 0.95*math.Pi/2 || st != (Corrections{1, 1000, 1000}) {
				t.Errorf("frames of %v: a correction goes %v, %v, %v, with %+v", every, at[0].Pos.X, x, end.Pos.X, st)
			}
		}
	}
}

func TestBetweenTwoTables(t *testing.T) {
	s := sceneOf(game.Game{}, tick, game.Nobody)
	s.Add(0, 0, []game.Entity{{ID: 1, Angle: 1<<16 - 1000}, {ID: 2}, {ID: 3, Vel: game.Vec{Y: 8}}})
	s.Add(1, tick, []game.Entity{{ID: 1, Angle: 1000}, {ID: 2, Pos: game.Vec{X: 900}, Teleports: 1}, {ID: 4}})
	v := s.View(nil, tick+tick/2)
	if len(v) != 3 || !near(v[0].Angle, 0) || v[1].Pos.X != 0 || v[2].Pos.Y != 4 {
		t.Errorf("want the short turn, no slide to a teleport, and the last half tick of what vanishes; got %+v", v)
	}
}

func TestDeadReckoningHalvesTheErrorAtTenPercentLoss(t *testing.T) {
	play := entitytest.Arena(1, 2000)
	reckoned, held := positionErrors(play)
	t.Logf("mean error of a player: %.2f with dead reckoning, %.2f at the last known position", reckoned, held)
	if held == 0 || reckoned*2 > held {
		t.Error("dead reckoning does not halve the error")
	}
}

// positionErrors compares a scene with one that has the same buffer, but shows the last known
// position when that runs dry. Bullets are left out: they would be too easy.
func positionErrors(play entitytest.Play) (reckoned, held float64) {
	tables := func(n game.Tick) []game.Entity { return play.Tables[n] }
	measure := func(horizon time.Duration, view func(*Scene, time.Duration) []Entity) float64 {
		s := sceneOf(game.Game{Reckoning: game.Reckoning{Horizon: horizon}}, tick, game.Nobody)
		var sum, count float64
		run(s, schedule(len(play.Tables)-5, 10*ms, 10), tables, 16*ms, func(now time.Duration) {
			for _, e := range view(s, now) {
				n, part := math.Modf(max(s.ticks(now-s.Delay()), 0))
				a, b := avatar(play.Tables[int(n)], e.State.Owner), avatar(play.Tables[int(n)+1], e.State.Owner)
				if e.State.Avatar && a != nil && same(a, &e.State) && same(a, b) {
					sum += e.Pos.Distance(Vec{}.Plus(VecOf(a.Pos), 1-part).Plus(VecOf(b.Pos), part))
					count++
				}
			}
		})
		return sum / count
	}
	reckoned = measure(0, func(s *Scene, now time.Duration) []Entity { return s.View(nil, now) })
	held = measure(1, func(s *Scene, now time.Duration) []Entity {
		s.advance(now)
		return s.sample(nil, now-s.Delay(), now)
	})
	return reckoned, held
}

func TestMovePredictsTheAvatarExactly(t *testing.T) {
	play := entitytest.Arena(2, 600)
	s := sceneOf(arena.Game, tick, 3)
	exact := 0
	tables := func(n game.Tick) []game.Entity { return play.Tables[n] }
	run(s, schedule(590, 60*ms, 10), tables, tick, func(now time.Duration) {
		n := game.Tick(now / tick)
		s.Control(n+1, play.Inputs[n+1][3].Controls)
		view := s.View(nil, now)
		if !slices.IsSortedFunc(view, func(a, b Entity) int { return cmp.Compare(a.State.ID, b.State.ID) }) {
			t.Fatalf("tick %d: the view is not sorted", n)
		}
		for _, e := range view {
			// Only a death or a respawn is beyond what Move can know.
			want := avatar(play.Tables[n], 3)
			if e.State.AvatarOf(3) && same(&e.State, want) && want.Fields[arena.FieldHealth] > 0 {
				exact++
				if e.Pos.Distance(VecOf(want.Pos)) > 1 {
					t.Fatalf("tick %d: the avatar is drawn at %v, want %v", n, e.Pos, want.Pos)
				}
			}
		}
	})
	if exact < 300 {
		t.Errorf("the avatar was only checked %d times", exact)
	}
}

var walk = game.Game{Move: func(e *game.Entity, c game.Controls, _ time.Duration) { e.Pos.X += 40 * int32(c.Buttons) }}

func me(x int32) []game.Entity { return []game.Entity{{Avatar: true, Pos: game.Vec{X: x}}} }

func TestTheAvatarAnswersAtOnceAndIsReconciledSmoothly(t *testing.T) {
	s := sceneOf(walk, tick, 0)
	s.Add(0, 10*ms, me(0))
	s.View(nil, 10*ms)
	s.Control(1, game.Controls{Buttons: 1})
	if x := s.View(nil, 20*ms)[0].Pos.X; x <= 10 {
		t.Errorf("10 ms after the press, the avatar is at %v", x)
	}
	before := s.View(nil, 500*ms)[0].Pos.X
	if own := s.Stats().Own; !near(before, 500) || own.Count != 0 {
		t.Errorf("the avatar is at %v, with %+v", before, own)
	}
	s.Add(10, 500*ms, me(300)) // it was held up for 100 units
	if x := s.View(nil, 500*ms)[0].Pos.X; !near(x, before) {
		t.Errorf("the avatar jumped from %v to %v", before, x)
	}
	if x, own := s.View(nil, 600*ms)[0].Pos.X, s.Stats().Own; x < 500 || x > 505 || own != (Corrections{1, 100, 100}) {
		t.Errorf("100 ms later it is at %v, with %+v", x, own)
	}
	if x := s.View(nil, time.Minute)[0].Pos.X; !near(x, 1300) {
		t.Errorf("without tables it ran on to %v, and should stop after a second", x)
	}
}

func TestAnAvatarFromTheSimulation(t *testing.T) {
	s := sceneOf(walk, tick, 0)
	s.SetLead(2 * tick)
	s.Add(1, tick, append(me(-5), runner(1)...))
	s.Predict(4, me(400))
	s.Predict(5, me(500))
	if v := s.View(nil, 100*ms); len(v) != 2 || v[0].Pos.X != 450 {
		t.Fatalf("got %+v, want the avatar at 450", v)
	}
	s.Predict(4, me(200))
	s.Predict(5, me(200))
	if x, own := s.View(nil, 100*ms)[0].Pos.X, s.Stats().Own; x != 450 || own.Max != 200 {
		t.Errorf("after a rollback it is at %v, with %+v", x, own)
	}
	if x := s.View(nil, 200*ms)[0].Pos.X; x > 215 {
		t.Errorf("100 ms later it is at %v, want close to 200", x)
	}
	s.Reset()
	if len(s.View(nil, 0)) != 0 {
		t.Error("something is drawn after Reset")
	}
}

func TestRewindNamesTheTickThatIsDrawn(t *testing.T) {
	for _, lead := range []time.Duration{0, 3 * tick} {
		s := sceneOf(game.Game{}, tick, 0)
		s.SetLead(lead)
		run(s, schedule(200, 30*ms, 5), runner, 7*ms, func(now time.Duration) {
			if view := s.View(nil, now); now > time.Second {
				judged := runner(game.Tick((now+lead)/tick) + 1 - game.Tick(s.Rewind(now)))[0].Pos
				if view[0].Pos.Distance(VecOf(judged)) > 20.001 {
					t.Fatalf("at %v the target is drawn at %v, and judged at %v", now, view[0].Pos, judged)
				}
			}
		})
	}
}

func BenchmarkAddAndView(b *testing.B) {
	play := entitytest.Arena(1, 1000)
	s := sceneOf(arena.Game, tick, 0)
	var view []Entity
	b.ReportAllocs()
	for n := game.Tick(1); b.Loop(); n++ {
		s.Add(n, s.time(n)+30*ms, play.Tables[1+n%1000])
		view = s.View(view[:0], s.time(n)+50*ms)
	}
}

func sceneOf(g game.Game, tick time.Duration, seat game.Seat) *Scene {
	prepared, _ := g.Prepare(game.Setup{}) // these games have no level
	move, _ := prepared.NewMove()
	s := New(g.Reckoning, Timing{Tick: tick}, seat)
	s.SetMove(move)
	return s
}

func TestExtrasAreOfTheTickThatIsDrawn(t *testing.T) {
	s := New(game.Reckoning{}, Timing{Tick: tick}, 0)
	s.SetMove(func(e *game.Entity, x *game.Extras, _ game.Controls, _ time.Duration) {
		e.Fields[0]++
		x.Private = game.NumbersOf(x.Private.At(0) + 1)
	})
	for n := range int32(50) {
		now, number := time.Duration(n)*tick+3*tick, game.NumbersOf(n)
		s.Add(game.Tick(n), now, []game.Entity{{Avatar: true, Fields: [6]int32{n}}, {ID: 1, Fields: [6]int32{n}}},
			game.Extras{Private: number}, game.Extras{ID: 1, More: number})
		view := s.View(nil, now+tick/2)
		own, other := &view[0].State, &view[1].State
		if own.Fields[0] != n+3 || s.Extras(own).Private.At(0) != n+3 || other.Fields[0] != max(n-1, 0) || s.Extras(other).More.At(0) != other.Fields[0] {
			t.Fatalf("after tick %d, %v has %v, and %v has %v", n, own, s.Extras(own), other, s.Extras(other))
		}
	}
}
