package wasm_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/gametest"
	"github.com/tickmesh/tickmesh/internal/wasm/testdata/sampler"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

const samplerPackage = "internal/wasm/testdata/sampler"

func TestArenaIsTheSameAsAModule(t *testing.T) {
	g := goModule(t, "game/arena")
	module, native := start(t, g, endless), start(t, arena.Game, endless)
	for _, step := range arenaSteps(10_000) {
		got, want := step, step
		module.Step(&got)
		native.Step(&want)
		if !bytes.Equal(save(t, module), save(t, native)) || fmt.Sprint(got.Events) != fmt.Sprint(want.Events) ||
			!slices.Equal(module.(game.Viewer).View(nil), native.(game.Viewer).View(nil)) {
			t.Fatalf("tick %d differs", step.Tick)
		}
	}
	gametest.Check(t, g, gametest.Matches(1), gametest.Ticks(100))
}

var rich = game.Setup{Seed: 1 << 60, Tick: 16 * time.Millisecond, Options: []byte(`{"speed": 2}`), Level: []byte("walls"), Zone: "cave",
	Zones: []game.Zone{{Name: "main", Entrance: true}, {Name: "cave", Area: game.Area{MinX: -5, MinY: 6, MaxX: 7, MaxY: 8}}}}

// transcript makes every call of a game, and returns all that it answers.
func transcript(t *testing.T, g game.Game) (lines []string) {
	say := func(v ...any) { lines = append(lines, fmt.Sprintf("%+v", v)) }
	say(g.Name, g.Version, g.UpgradesFrom, g.MaxPlayers, g.PublicOptions, g.Reckoning, g.Interest)
	say(g.Level(rich))
	say(g.Zones(rich))
	bad := game.Setup{Zone: "bad"}
	_, levelErr := g.Level(bad)
	_, zonesErr := g.Zones(bad)
	_, newErr := g.New(bad)
	_, moveErr := g.NewMove(bad)
	_, views := start(t, g, game.Setup{Zone: "blind"}).(game.Viewer)
	say(levelErr, zonesErr, newErr, moveErr, views)

	s := start(t, g, rich)
	join := game.Join{Seat: 3, Player: "ann", Team: "red", Data: []byte{1, 2}, Visitor: 77, From: "main", TurnedAway: true}
	controls := game.Controls{Buttons: 1<<31 | 5, Data: []byte("aim")}
	move, err := g.NewMove(rich)
	if err != nil {
		t.Fatal(err)
	}
	for tick := range game.Tick(20) {
		step := game.Step{Tick: tick}
		if tick%2 == 0 {
			step = game.Step{Tick: tick, Ending: true, Leaves: []game.Seat{1, 2}, Joins: []game.Join{join, {}}, Disconnects: []game.Seat{4}, Reconnects: []game.Seat{255},
				Inputs:   []game.Input{{Seat: 1}, {Seat: 3, Controls: controls}},
				Commands: []game.Command{{Seat: 3, Data: []byte("x"), Rewind: 9}, {Seat: game.Nobody, Key: true, Data: bytes.Repeat([]byte("y"), 300*int(tick))}}}
		}
		s.Step(&step)
		extras := game.ExtrasOf(s, nil) // before the view, on purpose
		view := s.(game.Viewer).View(nil)
		say(step.Events, step.Transfers, step.Removals, step.Admission, step.Over, save(t, s), view, extras, game.GlobalsOf(s))
		move(&view[0], &extras[0], controls, rich.Tick)
		say(view[0], extras[0])
	}
	say(s.(game.Admitter).Admit(join, nil), s.(game.Admitter).Admit(game.Join{Seat: game.Nobody}, []game.Join{join}))
	say(s.UnmarshalBinary([]byte("short")), s.UnmarshalBinary([]byte("12345678")), game.ExtrasOf(s, nil))
	say(s.(game.Upgrader).Upgrade("0", nil), s.(game.Upgrader).Upgrade("1", []byte("old")), save(t, s))
	return lines
}

func TestEveryPartOfAGameCrossesTheInterface(t *testing.T) {
	got, want := transcript(t, goModule(t, samplerPackage)), transcript(t, sampler.Game)
	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("the module says\n%s\nand the game\n%s", got[i], want[i])
		}
	}
}

func command(data string) *game.Step {
	return &game.Step{Commands: []game.Command{{Data: []byte(data)}}}
}

func TestAGoGameThatRunsAwayIsNamed(t *testing.T) {
	g := goModule(t, samplerPackage)
	for data, want := range map[string][]string{
		"spin":     {"ran out of work in step", "spin"},
		"recurse":  {"ran out of stack in step", "recurse"},
		"allocate": {"ran out of memory in step", "Step"},
		"sleep":    {"in step"},
		"panic":    {"panic: " + sampler.Secret, "sampler.(*state).Step"},
	} {
		s := start(t, g, setup)
		text := panicOf(func() { s.Step(command(data)) })
		wantWords(t, text, want...)
		t.Log(text)
	}
}

func TestAGoGameCollectsItsGarbage(t *testing.T) {
	module, native := start(t, goModule(t, samplerPackage), setup), start(t, sampler.Game, setup)
	for range 1000 { // three times its memory
		module.Step(command("litter"))
		native.Step(command("litter"))
	}
	if !bytes.Equal(save(t, module), save(t, native)) {
		t.Error("the states differ")
	}
}

func TestAClientModuleMovesWithoutTheRules(t *testing.T) {
	file := wasmtest.Build(t, samplerPackage, "Client")
	if whole := wasmtest.Build(t, samplerPackage, "Game"); strings.Contains(string(file), sampler.Secret) || !strings.Contains(string(whole), sampler.Secret) {
		t.Error("the rules are in the client module, or not in the whole one")
	}
	m := compile(t, file)
	move, err := m.Game().NewMove(rich)
	if err != nil || !m.ClientOnly() || m.Game().New != nil {
		t.Fatalf("the game is %+v; %v", m.Game(), err)
	}
	var moving sync.WaitGroup
	for range 4 {
		moving.Go(func() {
			var e game.Entity
			for range 100 {
				move(&e, &game.Extras{}, game.Controls{Buttons: 1}, rich.Tick)
			}
			if e.Pos.X != 100*(5+1+16) {
				t.Errorf("the avatar is at %d", e.Pos.X)
			}
		})
	}
	moving.Wait()
}
