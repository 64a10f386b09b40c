// Package guests tests rules in C, C++ and Rust on the real host. A test skips a language whose compiler is missing.
package guests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
)

func TestMain(m *testing.M) {
	clitest.ShareCargoBuilds()
	os.Exit(m.Run())
}

var modules sync.Map // of func() (*wasm.Module, error), by folder and options

// compile builds a folder of the repository, once.
func compile(t testing.TB, dir string, o toolchain.Options) *wasm.Module {
	t.Helper()
	once, _ := modules.LoadOrStore(fmt.Sprint(dir, o.Client), sync.OnceValues(func() (*wasm.Module, error) {
		file, err := toolchain.Build(context.Background(), filepath.Join("../..", dir), o)
		if err != nil {
			return nil, err
		}
		return wasm.Compile(file)
	}))
	m, err := once.(func() (*wasm.Module, error))()
	if errors.Is(err, toolchain.ErrMissing) {
		clitest.Skip(t, err.Error())
	}
	must(t, err)
	return m
}

func load(t testing.TB, dir string) game.Game {
	t.Helper()
	return compile(t, dir, toolchain.Options{}).Game()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, g game.Game, setup game.Setup) game.State {
	t.Helper()
	s, err := g.New(setup)
	must(t, err)
	t.Cleanup(func() { game.Release(s) })
	return s
}

func save(t testing.TB, s game.State) []byte {
	t.Helper()
	b, err := s.AppendBinary(nil)
	must(t, err)
	return b
}

// script returns the steps of a match of up to eight players, who come and go, steer, press button 0 and send the
// command 1.
func script(seed uint64, ticks int) []game.Step {
	r := game.Rand(seed)
	teams := []string{"", "", "red", "blue", "seven by", "a name of more than thirty-two bytes, which is hashed in lanes"}
	var here [8]bool
	var held [8]game.Controls
	steps := make([]game.Step, ticks)
	for i := range steps {
		step := &steps[i]
		step.Tick = game.Tick(i + 1)
		for seat := range game.Seat(len(here)) {
			if here[seat] && r.IntN(2000) == 0 {
				here[seat], step.Leaves = false, append(step.Leaves, seat)
			}
			if !here[seat] && r.IntN(10) == 0 {
				here[seat] = true
				step.Joins = append(step.Joins, game.Join{Seat: seat, Player: fmt.Sprint("p", i), Team: teams[r.IntN(len(teams))]})
			}
			if !here[seat] {
				continue
			}
			if r.IntN(20) == 0 {
				held[seat] = game.Controls{Buttons: uint32(r.IntN(2)), Data: []byte{byte(r.Uint64()), byte(r.Uint64()), byte(r.IntN(9) - 4)}}
			}
			step.Inputs = append(step.Inputs, game.Input{Seat: seat, Controls: held[seat]})
			if r.IntN(50) == 0 {
				step.Commands = append(step.Commands, game.Command{Seat: seat, Data: []byte{1}, Rewind: uint8(r.IntN(8))})
			}
		}
	}
	return steps
}
