package rules

import "github.com/tickmesh/tickmesh/game"

// V1 is the version before the starting grid. A server that has it can still run and replay its matches.
var V1 = game.Game{Name: "kart", Version: "1", MaxPlayers: seats, Move: move, New: func(setup game.Setup) (game.State, error) {
	state, err := start(setup)
	if r, ok := state.(*race); ok {
		clear(r.grid[:])
	}
	return state, err
}}
