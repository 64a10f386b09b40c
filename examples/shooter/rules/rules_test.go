package rules

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/gametest"
)

func join(seat game.Seat, hero string) game.Join {
	return game.Join{Seat: seat, Player: hero, Team: teams[seat%2], Data: []byte(hero)}
}

func TestDeterminism(t *testing.T) {
	joins := gametest.Joins(func(r *game.Rand, seat game.Seat) game.Join { return join(seat, heroes[r.IntN(len(heroes))].name) })
	gametest.Check(t, Game, joins) // with arbitrary bytes as the controls
	gametest.Check(t, Game, joins,
		gametest.Controls(func(r *game.Rand, seat game.Seat) game.Controls {
			toward := game.Angle(seat%2)<<15 + game.Angle(r.IntN(1<<15)-1<<14)
			return Controls(toward.Vec(127), toward, r.IntN(2) == 0)
		}))
}

// duel returns a scout in seat 0 against a tank in seat 1, and a function that runs a tick with the scout's controls.
func duel(t *testing.T) (*state, func(game.Controls) *game.Step) {
	prepared, err := Game.Prepare(game.Setup{Seed: 1, Tick: tick})
	if err != nil {
		t.Fatal(err)
	}
	made, err := prepared.NewState()
	if err != nil {
		t.Fatal(err)
	}
	s := made.(*state)
	s.Step(&game.Step{Tick: 1, Joins: []game.Join{join(0, "scout"), join(1, "tank")}})
	return s, func(c game.Controls) *game.Step {
		step := &game.Step{Tick: s.Now + 1, Inputs: []game.Input{{Seat: 0, Controls: c}, {Seat: 1}}}
		s.Step(step)
		return step
	}
}

// at returns a place in the row that has a bush in columns 2 and 3, and a wall in column 5.
func at(column int32) game.Vec { return game.Vec{X: column*Tile + Tile/2, Y: 5*Tile + Tile/2} }

func TestAWallStopsPlayersAndShots(t *testing.T) {
	s, run := duel(t)
	s.Players[0].Pos, s.Players[1].Pos = at(4), at(6)
	for range 50 {
		run(Controls(game.Vec{X: 1}, 0, true))
	}
	if scout, tank := s.Players[0], s.Players[1]; scout.Pos.X+radius >= 5*Tile || scout.Ammo != 0 || tank.Health != 5 {
		t.Errorf("the scout is %+v, and the tank %+v", scout, tank)
	}
}

func TestABushHidesUntilAShotOrANearOpponent(t *testing.T) {
	s, run := duel(t)
	expect := func(when string, opponent, spectator bool) {
		t.Helper()
		if e := s.View(nil)[0]; !e.VisibleTo(0) || e.VisibleTo(1) != opponent || e.VisibleTo(game.Nobody) != spectator {
			t.Errorf("%s, the scout is %+v", when, e)
		}
	}
	expect("in the open", true, true)
	s.Players[0].Pos = at(3)
	expect("in a bush", false, false)
	for s.Players[0].Fired == 0 {
		run(Controls(game.Vec{}, 0, true))
	}
	expect("after a shot", true, true)
	for range exposeTicks {
		run(game.Controls{})
	}
	expect("a while later", false, false)
	s.Players[1].Pos = at(4)
	expect("beside an opponent", true, false)
}

func TestABotBeatsAPlayerWhoStandsStill(t *testing.T) {
	s, run := duel(t)
	s.Step(&game.Step{Tick: 2, Disconnects: []game.Seat{0}})
	step := run(game.Controls{})
	for !step.Over {
		step = run(game.Controls{})
	}
	var r Result
	if err := json.Unmarshal(step.Events[len(step.Events)-1].Data, &r); err != nil || r.Winner != "1" || r.Players[0].Kills != r.Score[0] {
		t.Errorf("the result is %+v, %v", r, err)
	}
}

func TestItAsksForPlayersUntilNearTheEnd(t *testing.T) {
	s, run := duel(t)
	early := run(game.Controls{})
	s.Now = s.endsAt - 1
	if last := run(game.Controls{}); early.Admission != game.Backfill || last.Admission != game.Closed || !last.Over {
		t.Errorf("the second step is %+v, and the last %+v", early, last)
	}
}

func TestAdmitNamesABadChoice(t *testing.T) {
	s, _ := duel(t)
	if err := s.Admit(join(2, "wizard"), nil); err == nil || !strings.Contains(err.Error(), `"wizard"`) {
		t.Errorf("an unknown hero gives %v", err)
	}
	if s.Admit(game.Join{Team: "red", Data: []byte("tank")}, nil) == nil || s.Admit(join(2, "tank"), nil) != nil {
		t.Error("only the teams 1 and 2 may join")
	}
}
