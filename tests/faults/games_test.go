//go:build (faults || soak) && linux

package faults

import (
	"cmp"
	"runtime/debug"
	"sync"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

const (
	// poison is the command that the games "panics", "overflows" and "sinks" do not survive.
	poison = "poison"
	// versionVariable gives a node another version of the game "rare".
	versionVariable = "FAULTS_RARE_VERSION"
)

func nodeGames(rareVersion string) []game.Game {
	return []game.Game{arena.Game, plaza.Game, relay.Game, variant("rare", cmp.Or(rareVersion, "1"), func() {}),
		variant("panics", "1", func() { panic("poisoned") }), variant("overflows", "1", overflowAt(1<<20)),
		variant("sinks", "1", overflowAt(64<<20))}
}

// safeGames are the same games for bots and the audit, which must outlive the poison.
var safeGames = protocol.Games{arena.Game, plaza.Game, relay.Game, variant("rare", "1", func() {}), variant("rare", "2", func() {}),
	variant("panics", "1", func() {}), variant("overflows", "1", func() {}), variant("sinks", "1", func() {}),
	arenaAs("first"), arenaAs("second")}

func arenaAs(version string) game.Game {
	g := arena.Game
	g.Version = version
	return g
}

// moduleHashes has the hash of each version of arena that has been pushed.
var moduleHashes sync.Map

// auditGames lets safeGames stand in for modules, which must then give the same hashes.
type auditGames struct{}

func (auditGames) Lookup(name, version string) (protocol.Rules, bool) {
	rules, ok := safeGames.Lookup(name, version)
	if hash, pushed := moduleHashes.Load(version); pushed {
		rules.Hash = hash.([]byte)
	}
	return rules, ok
}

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

// overflowAt spares the machine Go's own limit, a gigabyte. A small stack overflows at once. On the way to
// a large one the node stutters for seconds, and still takes matches over.
func overflowAt(bytes int) func() {
	return func() {
		debug.SetMaxStack(bytes)
		panic(descend(0))
	}
}

func descend(depth int) int {
	if depth < 0 {
		return 0
	}
	return descend(depth+1) + 1
}
