package main

import (
	"path/filepath"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

func counter(t *testing.T, name, version string, upgradesFrom ...string) string {
	return clitest.File(t, "my game.wasm", string(wasmtest.Counter(name, version, upgradesFrom...)))
}

func TestServeWithAModule(t *testing.T) {
	t.Parallel()
	first, data := counter(t, "tally", "1"), t.TempDir()
	n := serve(t, run, "a", "--game", first, "--data", data)
	c := connect(t, n.NATS)
	ticking(t, c, "m", "tally")
	insist(t, run, "bots", "--game", first, "--players", "2", "--duration", "1s", "--replication", "inputs", "--server", n.NATS).Exits(0)

	for version, rules := range map[string]wasmtest.Rules{"spins": {Rule: wasmtest.Spin}, "refuses": {Errors: map[abi.Call]string{abi.New: "no such mode"}}} {
		rules.Game = game.Game{Name: "tally", Version: version, UpgradesFrom: []string{"1"}}
		must(c.Push(t.Context(), api.Module{Code: rules.Module()}))
		err := error(&api.Error{Code: api.Timeout})
		clitest.Eventually(t, "an answer", func() bool {
			_, err = c.Upgrade(t.Context(), api.Upgrade{ID: "m", Version: version})
			return !api.Transient(err)
		})
		if api.Code(err) != protocol.Invalid {
			t.Errorf("an upgrade to a version that %s gives %v", version, err)
		}
	}
	insist(t, run, "game", "push", counter(t, "tally", "2", "1"), "--client", first, "--server", n.NATS).Exits(2).Says("client module")
	whole := counter(t, "tally", "2", "1")
	insist(t, run, "game", "push", whole, "--client", whole, "--server", n.NATS).Exits(2).Says("the whole game's rules")
	insist(t, run, "game", "push", counter(t, "tally", "2", "1"), "--public", "--server", n.NATS).Exits(0).Says("may fetch the module")
	upgraded := nodetest.Insist(t, c.Upgrade, api.Upgrade{ID: "m", Version: "2"})

	// A restart with the first file undoes nothing, and the match goes on.
	must(0, n.Kill())
	clitest.Eventually(t, "the node's end", func() bool { return !n.Running() })
	n = serve(t, run, "a", "--game", first, "--data", data, "--game-public")
	n.Says("game-public has no effect")
	c = connect(t, n.NATS)
	if m := nodetest.Insist(t, c.Create, api.Create{ID: "new", Settings: api.Settings{Game: "tally"}}); m.Version != "2" {
		t.Error("a new match has version", m.Version)
	}
	clitest.Eventually(t, "more ticks", func() bool {
		m, err := c.Get(t.Context(), "m")
		return err == nil && m.Version == "2" && m.Epoch > upgraded.Epoch && m.Final > upgraded.Final+10
	})
	saved := filepath.Join(t.TempDir(), "m.replay")
	insist(t, run, "replay", "m", "--save", saved, "--server", n.NATS).Exits(0)
	must(0, n.Kill())
	clitest.Eventually(t, "the node's end", func() bool { return !n.Running() })
	run(t, "replay", saved).Exits(0).Says("verified")

	// The program that has tally compiled in may not give that name and version its own meaning.
	launch(t, own("plain"), "a", "--data", data).Exits(1).Says("has also been pushed")
}

func TestCommandsTakeAModule(t *testing.T) {
	t.Parallel()
	file, text := counter(t, "counter", "1"), clitest.File(t, "text.wasm", "hello")
	run(t, "lab", "--game", file, "--duration", "2s", "--players", "2").Exits(0).Says("counter")
	insist(t, run, "demo", "--game", file, "--duration", "1s").Exits(0).Says("0 desyncs")
	for _, command := range []string{"lab", "bots", "demo", "serve"} {
		run(t, command, "--game", text).Exits(2).Says("text.wasm")
	}
}
