package typescript

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

// A moduleRig is a node, and players in both languages that have no game of their own.
type moduleRig struct {
	api.Client
	script, cache string
}

func startModuleRig(t *testing.T, config node.Config, games ...game.Game) moduleRig {
	needPackage(t)
	t.Parallel()
	r := moduleRig{nodetest.Start(t, 1, config, games...).Client, filepath.Join(project, t.Name()+".mjs"), t.TempDir()}
	script, err := os.ReadFile("module.mjs")
	check(t, err)
	check(t, os.WriteFile(r.script, script, 0o600))
	return r
}

func newModuleRig(t *testing.T, modules ...[]byte) moduleRig {
	r := startModuleRig(t, node.Config{})
	for _, code := range modules {
		_, err := r.Push(t.Context(), api.Module{Code: code, Public: true})
		check(t, err)
	}
	return r
}

func (r moduleRig) node(t *testing.T, match string, stages ...string) *clitest.Process {
	ticket, err := json.Marshal(nodetest.Insist(t, r.Join, api.Join{ID: match, Player: "ann", Team: "red", Data: []byte{5}}))
	check(t, err)
	return clitest.StartProgram(t, "node", nil, append([]string{r.script, string(ticket)}, stages...)...)
}

func (r moduleRig) connect(t *testing.T, match string) *client.Client {
	c, err := client.Connect(t.Context(), join(t, r.Client, match, "bob", "").Token, client.Options{ModuleDir: r.cache})
	check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func awaitHashes(t *testing.T, c *client.Client) {
	from := c.Info().HashesChecked
	testkit.Await(t, "checked hashes", func() bool { return len(c.View(nil)) > 0 && c.Info().HashesChecked > from+5 })
	if n := c.Info().Desyncs; n > 0 {
		t.Errorf("%d desyncs", n)
	}
}

func TestClientsPredictWithTheMatchsModule(t *testing.T) {
	r := newModuleRig(t, wasmtest.Build(t, "internal/protocol/entity/entitytest", "Corridor"))
	tests := map[string]func(*testing.T){}
	for _, name := range []string{"timewarp-state", "timewarp-inputs", "bucket-inputs", "trailing-inputs", "lockstep-inputs"} {
		mode, replication, _ := strings.Cut(name, "-")
		s := api.Settings{Game: "corridor", Scheme: api.Scheme{Mode: mode, Replication: replication}, Zones: []api.Zone{{Name: "cellars"}},
			Options: json.RawMessage(`{"speed": 1, "code": 7}`)}
		tests[name] = func(t *testing.T) {
			create(t, r.Client, name, s)
			r.node(t, name, "walk main", "walk cellars").Exits(0).Says("walk main: 0 desyncs\nwalk cellars: 0 desyncs")

			create(t, r.Client, "go-"+name, s)
			c := r.connect(t, "go-"+name)
			_, err := c.Input(game.Controls{Buttons: 1})
			check(t, err)
			if replication == "inputs" {
				awaitHashes(t, c)
				return
			}
			testkit.Await(t, "an avatar ahead of the zone's", func() bool {
				view := c.View(nil)
				return len(view) == 2 && view[1].X > float64(c.Globals().Fields.At(1))
			})
		}
	}
	together(t, tests)
}

// Counter's state is a sum of its requests, so the hashes agree only if a client encodes each step as the zone does.
func TestClientsRunEachVersionOfAnUpgradedMatch(t *testing.T) {
	r := newModuleRig(t, wasmtest.Counter("counter", "first"), wasmtest.Counter("counter", "next", "first"))
	create(t, r.Client, "m", api.Settings{Game: "counter", Version: "first", Scheme: api.Scheme{Replication: "inputs"}})
	ann := r.node(t, "m", "version first", "version next", "end").Says("version first: 0 desyncs")
	bob := r.connect(t, "m")
	awaitHashes(t, bob)
	nodetest.Insist(t, r.Upgrade, api.Upgrade{ID: "m", Version: "next"})
	testkit.Await(t, "the next version", func() bool { return bob.Info().Version == "next" })
	awaitHashes(t, bob)
	ann.Says("version next: 0 desyncs")
	nodetest.Insist(t, r.End, "m")
	ann.Exits(0).Says("ended: ")
}

func TestAModuleThatNeverReturnsHangsNoClient(t *testing.T) {
	r := newModuleRig(t, wasmtest.Rules{Game: game.Game{Name: "spin"}, Rule: wasmtest.Spin, From: 10}.Module())
	create(t, r.Client, "m", api.Settings{Game: "spin", MinPlayers: new(2), Scheme: api.Scheme{Replication: "inputs"}})
	ann, bob := r.node(t, "m", "end"), r.connect(t, "m")
	ann.Exits(0).Says("ran out of work")
	testkit.Await(t, "the end", func() bool { bob.View(nil); return bob.Err() != nil })
	if e, ok := errors.AsType[*client.Error](bob.Err()); !ok || !strings.Contains(e.Detail, "ran out of work") {
		t.Errorf("got %v", bob.Err())
	}
}

func TestAModuleThatIsNotForPlayersIsNotOffered(t *testing.T) {
	r := newModuleRig(t)
	_, err := r.Push(t.Context(), api.Module{Code: wasmtest.Counter("private", "1")})
	check(t, err)
	create(t, r.Client, "m", api.Settings{Game: "private", Scheme: api.Scheme{Replication: "inputs"}})
	c := r.connect(t, "m")
	testkit.Await(t, "ten ticks", func() bool { return c.Info().Sealed > 10 })
	if files, _ := os.ReadDir(r.cache); len(files) > 0 || c.State(func(game.State, game.Tick) {}) {
		t.Errorf("the client runs the game, or has %v", files)
	}
}

func TestACompiledInGameOffersItsPlayersAModule(t *testing.T) {
	config := node.Config{ClientModule: []string{"../../internal/tools/demo/moves/arena.wasm"}}
	r := startModuleRig(t, config, arena.Game)
	create(t, r.Client, "state", api.Settings{Game: "arena", Scheme: api.Scheme{Replication: "state"}})
	r.node(t, "state", "turn").Exits(0).Says("turn: 0 desyncs")

	// The module can only move an avatar, so it is of no use here.
	create(t, r.Client, "inputs", api.Settings{Game: "arena", Scheme: api.Scheme{Replication: "inputs"}})
	c := r.connect(t, "inputs")
	testkit.Await(t, "ten ticks", func() bool { return c.Info().Sealed > 10 })
	if files, _ := os.ReadDir(r.cache); len(files) > 0 {
		t.Errorf("the client has %v", files)
	}
	r.connect(t, "state")
	testkit.Await(t, "the module", func() bool { files, _ := os.ReadDir(r.cache); return len(files) == 1 })

	other := arena.Game
	other.Version, config.Data = "2", t.TempDir()
	if _, err := node.Start(t.Context(), config, []game.Game{other}); err == nil || !strings.Contains(err.Error(), "not compiled in") {
		t.Errorf("with a module of another version: %v", err)
	}
}
