package arena

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/gametest"
)

const ms = time.Millisecond

// match drives a state by hand, and keeps its key events as text.
type match struct {
	*state
	t        testing.TB
	controls map[game.Seat]game.Controls
	keys     []string
	over     bool
}

// start seats one player for each team name, 4 m apart in a row along the X axis, facing along it.
func start(t testing.TB, tick time.Duration, options string, teams ...string) *match {
	s, err := Game.New(game.Setup{Seed: 1, Tick: tick, Options: []byte(options)})
	if err != nil {
		t.Fatal(err)
	}
	m := &match{state: s.(*state), t: t, controls: map[game.Seat]game.Controls{}}
	step := game.Step{Tick: 1}
	for i, team := range teams {
		step.Joins = append(step.Joins, game.Join{Seat: game.Seat(i), Team: team})
	}
	m.Step(&step)
	for i := range m.players {
		m.players[i].body = body{pos: point{int32(i%5*4+1) * Metre, Size / 2}}
	}
	return m
}

func (m *match) run(ticks int, commands ...game.Command) {
	for ; ticks > 0 && !m.over; ticks-- {
		step := game.Step{Tick: m.tick + 1, Commands: commands}
		for _, p := range m.players {
			step.Inputs = append(step.Inputs, game.Input{Seat: p.seat, Controls: m.controls[p.seat]})
		}
		m.Step(&step)
		for _, e := range step.Events {
			if e.Key != json.Valid(e.Data) {
				m.t.Errorf("event %+v: key events, and no others, have JSON data", e)
			}
			if e.Key {
				m.keys = append(m.keys, fmt.Sprintf("%s %d %s", e.Kind, e.Seat, e.Data))
			}
		}
		m.over, commands = step.Over, nil
	}
}

func beamBy(seat game.Seat, rewind uint8) game.Command {
	return game.Command{Seat: seat, Data: []byte(CommandBeam), Rewind: rewind}
}

func randomControls(r *game.Rand, _ game.Seat) game.Controls {
	return Controls(int8(r.IntN(101)-50), int8(r.IntN(81)-40), int8(r.IntN(17)-8), r.IntN(2) == 0)
}

func TestDeterminism(t *testing.T) {
	gametest.Check(t, Game)
	beams := gametest.Commands(func(*game.Rand, game.Seat) []byte { return []byte(CommandBeam) })
	for _, tick := range []time.Duration{minTick, 16 * ms, 40 * ms, maxTick} {
		gametest.Check(t, Game, gametest.Tick(tick), gametest.Matches(1), gametest.Controls(randomControls), beams)
	}
	gametest.Check(t, Game, gametest.Players(MaxPlayers), gametest.Matches(1), gametest.Ticks(150), gametest.Options(`{"frags": 3}`))
}

func TestADuel(t *testing.T) {
	for _, tick := range []time.Duration{16 * ms, 40 * ms, 200 * ms} {
		m := start(t, tick, `{"frags": 2}`, "", "")
		m.controls[0] = Controls(0, 0, 0, true)
		m.run(int(time.Second / tick))
		m.players[1].item.cloak = false
		m.players[0].health = 10
		m.controls[0] = Controls(MaxForward, 0, 0, false)
		m.run(int(time.Second / tick))
		if a, b := m.players[0].health, m.players[1].health; a != 10+itemHealth || b != 0 {
			t.Errorf("tick %v: health is %d and %d", tick, a, b)
		}
		m.controls[0] = game.Controls{}
		m.run(int(1500 * ms / tick))
		if health := m.players[1].health; health != MaxHealth {
			t.Errorf("tick %v: health is %d after the respawn", tick, health)
		}
		m.players[1].pos, m.players[1].health = point{Size, Size / 2}, beamDamage
		m.run(5, beamBy(0, 0))
		want := []string{
			`death 1 {"by":0,"weapon":"bullet"}`, `drop 1 {"item":`, `pickup 0 {"item":"health"}`,
			`death 1 {"by":0,"weapon":"beam"}`, `drop 1 {"item":`, `victory 0 {"reason":"frags","frags":2}`,
		}
		if !m.over || !slices.EqualFunc(m.keys, want, strings.HasPrefix) {
			t.Errorf("tick %v: over is %t, after %q", tick, m.over, m.keys)
		}
	}
}

func TestTicksOfAnyLengthPlayAlike(t *testing.T) {
	var ends []body
	for _, tick := range []time.Duration{16 * ms, 40 * ms} {
		m := start(t, tick, "", "")
		m.controls[0] = Controls(MaxForward, 10, 1, false)
		m.run(int(1600 * ms / tick))
		ends = append(ends, m.players[0].body)
	}
	a, b := ends[0], ends[1]
	if d := a.pos.sub(b.pos); d.dot(d) > Metre*Metre/16 || max(a.angle.Sub(b.angle), b.angle.Sub(a.angle)) > 100 {
		t.Errorf("at 16 ms it ends at %v, at 40 ms at %v", a, b)
	}
	// 56 turns of 1/256 to the left, over about 9 m.
	if turn := b.angle.Sub(56 * 256); turn < -100 || turn > 0 || b.pos.x < 6*Metre || b.pos.y < Size/2+3*Metre {
		t.Errorf("it ends at %v", b)
	}
}

func TestBeamIsJudgedAsTheShooterSaw(t *testing.T) {
	for _, c := range []struct {
		since  int // ticks since the target left the line of fire
		rewind uint8
		hit    bool
	}{{0, 0, true}, {1, 0, false}, {3, 2, false}, {3, 3, true}, {5, 5, true}, {5, 255, true}, {6, 6, false}, {6, 255, false}} {
		m := start(t, 40*ms, "", "", "")
		m.run(10)
		if c.since > 0 {
			m.players[1].vel.y = 3 * Metre
			m.run(c.since - 1)
		}
		m.run(1, beamBy(0, c.rewind))
		if (m.players[1].health < MaxHealth) != c.hit {
			t.Errorf("%+v: health is %d", c, m.players[1].health)
		}
	}
}

func TestBeamHitsTheFirstEnemyAndRecharges(t *testing.T) {
	m := start(t, 40*ms, "", "blue", "red", "red", "blue", "")
	m.run(19, beamBy(1, 0), beamBy(1, 0))
	m.run(1, beamBy(1, 0))
	for i, want := range []uint8{100, 100, 100, 50, 100} {
		if m.players[i].health != want {
			t.Errorf("seat %d has health %d, want %d", i, m.players[i].health, want)
		}
	}
	m.run(1, beamBy(1, 0))
	if m.players[3].health != 0 {
		t.Error("the beam has not recharged after 800 ms")
	}
}

func TestCloak(t *testing.T) {
	m := start(t, 40*ms, "", "red", "red", "blue", "", "")
	m.players[1].item = item{m.players[0].pos, 5, true}
	m.players[2].item = item{m.players[3].pos, 5, true}
	m.run(1)
	seers := func(of int) (seats []game.Seat) {
		for _, seat := range []game.Seat{0, 1, 2, 3, 4, game.Nobody} {
			if m.View(nil)[of].VisibleTo(seat) {
				seats = append(seats, seat)
			}
		}
		return seats
	}
	if a, b := seers(0), seers(3); !slices.Equal(a, []game.Seat{0, 1}) || !slices.Equal(b, []game.Seat{3}) {
		t.Errorf("a red player is seen by %v, and one without a team by %v", a, b)
	}
	m.run(125)
	if len(seers(0)) != 6 {
		t.Errorf("after 5 s it is seen by %v", seers(0))
	}
}

func TestOnlyABackendOrTheClockFinishes(t *testing.T) {
	m := start(t, 40*ms, `{"frags": 0}`, "", "", "")
	m.players[1].frags, m.players[1].deaths, m.players[2].frags = 30, 1, 30
	m.run(5, game.Command{Seat: 1, Data: []byte(CommandFinish), Key: true}, beamBy(game.Nobody, 0))
	if m.over {
		t.Fatal("a player ended the match")
	}
	m.run(1, game.Command{Seat: game.Nobody, Data: []byte(CommandFinish)})
	if !m.over || !slices.Equal(m.keys, []string{`victory 2 {"reason":"finish","frags":30}`}) {
		t.Errorf("over is %t, after %q", m.over, m.keys)
	}
	m = start(t, 40*ms, `{"seconds": 2}`)
	m.run(100)
	if m.tick != 50 || !slices.Equal(m.keys, []string{`victory 65535 {"reason":"time","frags":0}`}) {
		t.Errorf("an empty match ran to tick %d, with %q", m.tick, m.keys)
	}
}

func TestLimits(t *testing.T) {
	for options, want := range map[string]string{
		`{"frag": 1}`: `"frag"`, `{"frags": -1}`: `"frags"`, `{"frags": 1.5}`: `"frags"`, `{"seconds": 9999999}`: `"seconds"`, ``: "tick",
	} {
		if _, err := Game.New(game.Setup{Options: []byte(options)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error about %s", options, err, want)
		}
	}
	if m := start(t, 40*ms, "", make([]string, MaxPlayers+1)...); len(m.players) != MaxPlayers {
		t.Errorf("%d players got in", len(m.players))
	}
}

// busy returns a match of 8 in full swing.
func busy(t testing.TB) *match {
	m := start(t, 40*ms, `{"frags": 0}`, "", "", "red", "red", "", "", "", "")
	r := game.Rand(1)
	for range 30 {
		for seat := range game.Seat(8) {
			m.controls[seat] = randomControls(&r, seat)
		}
		m.run(10)
	}
	return m
}

func FuzzUnmarshalBinary(f *testing.F) {
	seed, _ := busy(f).AppendBinary(nil)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, b []byte) {
		m := start(t, 40*ms, "", "", "")
		if m.UnmarshalBinary(b) == nil {
			if again, _ := m.AppendBinary(nil); !bytes.Equal(again, b) {
				t.Fatalf("it is encoded again as %x", again)
			}
		}
		m.controls[0] = Controls(50, 40, 9, true)
		m.run(3, beamBy(0, 4))
		if err := game.CheckView(m.View(nil)); err != nil {
			t.Fatal(err)
		}
	})
}

func BenchmarkState(b *testing.B) {
	m := busy(b)
	saved, _ := m.AppendBinary(nil)
	var step game.Step
	for seat := range game.Seat(8) {
		step.Inputs = append(step.Inputs, game.Input{Seat: seat, Controls: m.controls[seat]})
	}
	buf, view := slices.Clone(saved), m.View(nil)
	bench := func(name string, f func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				f()
			}
		})
	}
	bench("AppendBinary", func() { buf, _ = m.AppendBinary(buf[:0]) })
	bench("UnmarshalBinary", func() { _ = m.UnmarshalBinary(saved) })
	bench("View", func() { view = m.View(view[:0]) })
	bench("Step", func() {
		step.Tick, step.Events = m.tick+1, step.Events[:0]
		m.Step(&step)
	})
}

func TestATickWithoutAKeyEventAllocatesNothing(t *testing.T) {
	m := busy(t)
	saved, _ := m.AppendBinary(nil)
	var step game.Step
	for seat := range game.Seat(8) {
		step.Inputs = append(step.Inputs, game.Input{Seat: seat, Controls: m.controls[seat]})
	}
	var buf []byte
	var view []game.Entity
	if n := testing.AllocsPerRun(10, func() {
		_ = m.UnmarshalBinary(saved)
		step.Tick, step.Events = m.tick+1, step.Events[:0]
		m.Step(&step)
		buf, _ = m.AppendBinary(buf[:0])
		view = m.View(view[:0])
	}); n != 0 {
		t.Errorf("a rollback, a step, a snapshot and a view allocate %v times", n)
	}
}
