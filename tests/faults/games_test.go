//go:build faults && linux

package faults

import (
	"cmp"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/relay"
)

const (
	// poison is the command that the games "panics" and "overflows" do not survive.
	poison = "poison"
	// versionVariable gives a node another version of the game "rare".
	versionVariable = "FAULTS_RARE_VERSION"
)

func nodeGames(rareVersion string) []game.Game {
	return []game.Game{arena.Game, relay.Game, variant("rare", cmp.Or(rareVersion, "1"), func() {}),
		variant("panics", "1", func() { panic("poisoned") }), variant("overflows", "1", func() { descend(0) })}
}

// safeGames are the same games for bots and the audit, which must outlive the poison.
var safeGames = []game.Game{arena.Game, relay.Game, variant("rare", "1", func() {}), variant("rare", "2", func() {}),
	variant("panics", "1", func() {}), variant("overflows", "1", func() {})}

// variant is relay, but for what the poison does to it.
func variant(name, version string, poisoned func()) game.Game {
	return game.Game{Name: name, Version: version, New: func(setup game.Setup) (game.State, error) {
		state, err := relay.Game.New(setup)
		return &fragile{state, poisoned}, err
	}}
}

type fragile struct {
	game.State
	poisoned func()
}

func (f *fragile) Step(step *game.Step) {
	for _, c := range step.Commands {
		if string(c.Data) == poison {
			f.poisoned()
		}
	}
	f.State.Step(step)
}

func descend(depth int) int {
	if depth < 0 {
		return 0
	}
	return descend(depth+1) + 1
}
