// Package moves has the client modules of arena and plaza, with which the playground's page predicts. Go's own
// compiler would make 3 MB of each, so tools/generate translates the games' Move functions with the program in translate.
package moves

import (
	"embed"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

//go:embed *.wasm
var files embed.FS

// For returns the modules of those bundled games that a program has, by the name of their file.
func For(games protocol.Games) map[string][]byte {
	modules := map[string][]byte{}
	for _, g := range []game.Game{arena.Game, plaza.V2} {
		if _, ok := games.Find(g.Name, g.Version); ok {
			modules[g.Name+".wasm"], _ = files.ReadFile(g.Name + ".wasm") // both are embedded
		}
	}
	return modules
}
