package rules

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/gametest"
)

// drive reaches the boxes and the finish, which arbitrary bytes seldom do.
func drive(r *game.Rand, _ game.Seat) game.Controls {
	return game.Controls{Buttons: uint32(r.IntN(2)), Data: []byte{byte(r.IntN(8)), byte(r.IntN(3) - 1)}}
}

func TestDeterminism(t *testing.T) {
	gametest.Check(t, Game)
	gametest.Check(t, Game, gametest.Controls(drive), gametest.Options(`{"laps": 1}`))
}

func TestTheKartsStartApartAndBehindTheLine(t *testing.T) {
	state, err := Game.New(game.Setup{Tick: 40 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	for seat := range game.Seat(seats) {
		state.Step(&game.Step{Joins: []game.Join{{Seat: seat}}})
	}
	karts := state.(game.Viewer).View(nil)[:seats]
	for i, a := range karts {
		if a.Pos.X >= 0 || max(a.Pos.Y, -a.Pos.Y) > edge {
			t.Errorf("seat %d starts at %v", i, a.Pos)
		}
		for _, b := range karts[:i] {
			if max(a.Pos.X-b.Pos.X, b.Pos.X-a.Pos.X, a.Pos.Y-b.Pos.Y, b.Pos.Y-a.Pos.Y) < 1500 {
				t.Errorf("karts start at %v and %v", a.Pos, b.Pos)
			}
		}
	}
}
