package wasm_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

type (
	rules = wasmtest.Rules
	code  = []byte
)

var (
	i32   = wasmtest.I32
	setup = game.Setup{Seed: 1, Tick: 40 * time.Millisecond}
)

func compile(t testing.TB, file []byte) *wasm.Module {
	t.Helper()
	m, err := wasm.Compile(file)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	return m
}

var compiled sync.Map

// goModule returns one of the repository's games as a module, which is compiled once.
func goModule(t testing.TB, pkg string) game.Game {
	t.Helper()
	m, ok := compiled.Load(pkg)
	if !ok {
		m = compile(t, wasmtest.Build(t, pkg, "Game"))
		compiled.Store(pkg, m)
	}
	return m.(*wasm.Module).Game()
}

// arenas returns arena compiled in, and as a module in each language whose compiler is installed.
func arenas(t testing.TB) (names []string, games []game.Game) {
	names, games = []string{"native", "go"}, []game.Game{arena.Game, goModule(t, "game/arena")}
	for _, language := range []string{"c", "rust"} {
		file, err := toolchain.Build(t.Context(), "../../examples/arena/"+language, toolchain.Options{})
		if errors.Is(err, toolchain.ErrMissing) {
			t.Log(err)
			continue
		} else if err != nil {
			t.Fatal(err)
		}
		names, games = append(names, language), append(games, compile(t, file).Game())
	}
	return names, games
}

func start(t testing.TB, g game.Game, s game.Setup) game.State {
	t.Helper()
	state, err := g.New(s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { game.Release(state) })
	return state
}

func save(t testing.TB, s game.State) []byte {
	t.Helper()
	b, err := s.AppendBinary(nil)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// panicOf returns the text of a function's panic, or "".
func panicOf(f func()) (text string) {
	defer func() {
		if cause := recover(); cause != nil {
			text = fmt.Sprint(cause)
		}
	}()
	f()
	return ""
}

func wantWords(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, w := range words {
		if !strings.Contains(text, w) {
			t.Errorf("%q lacks %q", text, w)
		}
	}
}

// arenaSteps returns the steps of a match of 8 players who run about and shoot.
func arenaSteps(ticks int) []game.Step {
	r, steps := game.Rand(7), make([]game.Step, ticks)
	var held [8]game.Controls
	for i := range steps {
		s := &steps[i]
		s.Tick = game.Tick(i + 1)
		for seat := range game.Seat(len(held)) {
			if i == 0 {
				s.Joins = append(s.Joins, game.Join{Seat: seat, Player: fmt.Sprint("p", seat), Team: [...]string{"red", "blue"}[seat%2]})
			}
			if r.IntN(5) == 0 {
				held[seat] = arena.Controls(int8(r.IntN(101)-50), int8(r.IntN(81)-40), int8(r.IntN(9)-4), r.IntN(3) == 0)
			}
			s.Inputs = append(s.Inputs, game.Input{Seat: seat, Controls: held[seat]})
			if r.IntN(100) == 0 {
				s.Commands = append(s.Commands, game.Command{Seat: seat, Data: []byte(arena.CommandBeam), Rewind: uint8(r.IntN(4))})
			}
		}
	}
	return steps
}

var endless = game.Setup{Seed: 1, Tick: 40 * time.Millisecond, Options: []byte(`{"frags": 0}`)}
