package typescript

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestLevelsExtrasAndGlobals(t *testing.T) {
	needPackage(t)
	t.Parallel()
	c := nodetest.Start(t, 1, node.Config{}, entitytest.Corridor).Client
	create(t, c, "m", api.Settings{Game: "corridor", Seed: new(uint64(0)), Zones: []api.Zone{{Name: "cellars"}},
		Options: json.RawMessage(`{"speed": 100, "code": 7, "ballast": 50000}`)})
	script, err := os.ReadFile("corridor.mjs")
	check(t, err)
	path := filepath.Join(project, "corridor.mjs")
	check(t, os.WriteFile(path, script, 0o600))
	ticket, err := json.Marshal(join(t, c, "m", "ann", ""))
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	got, err := exec.CommandContext(ctx, "node", path, string(ticket)).CombinedOutput()
	const want = `[1,50002,{"speed":100},600,"ann",97,[6,7,97]]
[2,50002,{"speed":100},900,"ann",97,[9,7,97]]
`
	if err != nil || string(got) != want {
		t.Errorf("got %s%v\nwant %s", got, err, want)
	}
}
