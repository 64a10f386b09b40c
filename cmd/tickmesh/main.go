// Command tickmesh runs nodes with the built-in games, and has every other command too.
package main

import (
	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/game/relay"
)

// A match that names no version gets the first, which for plaza is the one that every client has.
func main() { tickmesh.Main(arena.Game, plaza.Game, plaza.V2, relay.Game) }
