package typescript

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestFollowingAnUpgrade(t *testing.T) {
	needPackage(t)
	t.Parallel()
	first, next := arena.Game, arena.Game
	first.Version, next.Version, next.UpgradesFrom = "first", "next", []string{"first"}
	c := nodetest.Start(t, 1, node.Config{}, first, next).Client
	create(t, c, "m", api.Settings{Game: "arena", Version: "first"})
	script, err := os.ReadFile("upgrade.mjs")
	check(t, err)
	path := filepath.Join(project, "upgrade.mjs")
	check(t, os.WriteFile(path, script, 0o600))
	start := func(name string, versions ...string) *clitest.Process {
		ticket, err := json.Marshal(join(t, c, "m", name, ""))
		check(t, err)
		return clitest.StartProgram(t, "node", nil, append([]string{path, string(ticket)}, versions...)...).Says("first 0")
	}
	open, both, old := start("ann"), start("bob", "first", "next"), start("cid", "first")
	nodetest.Insist(t, c.Upgrade, api.Upgrade{ID: "m", Version: "next"})
	open.Exits(0).Says("next 0")
	both.Exits(0).Says("next 0")
	old.Exits(0).Says("wrong_game false")
}
