package main

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

func TestGameBuildMakesAModuleThatPassesTheCheck(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "relay.wasm")
	clitest.Start(t, nil, "game", "build", "../../game/relay", "-o", file).Exits(0).Says("relay, version")
	clitest.Start(t, nil, "game", "check", file, "--matches", "1", "--ticks", "50", "--command", "01ff").Exits(0).Says("no fault")
	clitest.Start(t, nil, "game", "build", "../../game/relay", "--var", "Missing").Exits(2).Says("undefined: rules.Missing")
	clitest.Start(t, nil, "game", "build", ".").Exits(2).Says("is a program")
}

func TestGameCheckNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	check := func(file []byte, args ...string) *clitest.Process {
		return clitest.Start(t, nil, append([]string{"game", "check", clitest.File(t, "game.wasm", string(file))}, args...)...)
	}
	// The rule counts in a global, which is not saved, and copies that into the state.
	forgetful := slices.Concat([]byte{0x23, 0}, wasmtest.I32(1), []byte{0x6A, 0x24, 0}, wasmtest.I32(wasmtest.Sum), []byte{0x23, 0, 0x36, 0, 0})
	check(wasmtest.Rules{Rule: forgetful}.Module()).Exits(3).Says("a field is left out")
	check(wasmtest.Rules{Rule: wasmtest.Recurse, From: 7}.Module()).Exits(3).Says("tick 7: panic: the module ran out of stack in step, at rule")
	check([]byte("text")).Exits(2).Says("not WebAssembly")
	check(wasmtest.Counter("counter", "1"), "--command", "xy").Exits(2).Says("--command")
}
