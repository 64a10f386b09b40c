package rules

import (
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/gametest"
)

// driving reaches the boxes and the finish, which arbitrary bytes seldom do.
var driving = gametest.Controls(func(r *game.Rand, _ game.Seat) game.Controls {
	return game.Controls{Buttons: uint32(r.IntN(2)), Data: []byte{byte(r.IntN(8)), byte(r.IntN(3) - 1)}}
})

func TestDeterminism(t *testing.T) {
	gametest.Check(t, Game)
	gametest.Check(t, Game, driving, gametest.Options(`{"laps": 1}`))
}
