package rules

import (
	"flag"
	"os"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/gametest"
)

var movesFile = flag.String("moves", "", "a file to write for the page's test of its move")

// driving reaches the boxes and the finish, which arbitrary bytes seldom do.
var driving = gametest.Controls(func(r *game.Rand, _ game.Seat) game.Controls {
	return game.Controls{Buttons: uint32(r.IntN(2)), Data: []byte{byte(r.IntN(8)), byte(r.IntN(3) - 1)}}
})

func TestDeterminism(t *testing.T) {
	gametest.Check(t, Game)
	gametest.Check(t, Game, driving, gametest.Options(`{"laps": 1}`))
}

func TestMoves(t *testing.T) {
	moves, err := gametest.Moves(Game, driving, gametest.Matches(1))
	if err == nil && *movesFile != "" {
		err = os.WriteFile(*movesFile, moves, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}
