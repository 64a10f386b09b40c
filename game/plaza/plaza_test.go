package plaza_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/gametest"
	"github.com/tickmesh/tickmesh/game/plaza"
)

func Example() {
	zones, _ := plaza.Game.Zones(game.Setup{Options: json.RawMessage(`{"grid": 2, "duel": true}`)})
	for _, z := range zones {
		fmt.Println(z.Name, z.Mode)
	}
	// Output:
	// main bucket
	// x1y0 bucket
	// x0y1 bucket
	// x1y1 bucket
	// duel timewarp
}

func TestDeterminism(t *testing.T) {
	const small = `{"grid": 2, "metres": 4, "duel": true, "trail": true}`
	commands := gametest.Commands(func(r *game.Rand, _ game.Seat) []byte {
		return []byte([]string{plaza.CommandGive, plaza.CommandGive, plaza.CommandDuel, plaza.CommandStock}[r.IntN(4)])
	})
	gametest.Check(t, plaza.Game)
	for _, zone := range []string{"main", "x1y1", "duel"} {
		gametest.Check(t, plaza.Game, gametest.Options(small), gametest.Zone(zone), commands)
	}
	gametest.Check(t, plaza.V2, gametest.Options(small), gametest.Zone("x1y1"), commands)
}

func zone(t testing.TB, name, options string) game.State {
	return zoneOf(t, plaza.Game, name, options)
}

func zoneOf(t testing.TB, g game.Game, name, options string) game.State {
	setup := game.Setup{Seed: 1, Tick: 40 * time.Millisecond, Options: json.RawMessage(options), Zone: name}
	var err error
	if setup.Zones, err = g.Zones(setup); err != nil {
		t.Fatal(err)
	}
	s, err := g.New(setup)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func players(s game.State) []game.Entity {
	return slices.DeleteFunc(s.(game.Viewer).View(nil), func(e game.Entity) bool { return e.Kind != plaza.KindPlayer })
}

func TestAWalkerCrossesABorderWithItsBagAndIsPredictedExactly(t *testing.T) {
	const options = `{"grid": 2, "metres": 4, "items": 60}`
	from, run := zone(t, "main", options), plaza.Controls(50, 0, 0, false)
	step := game.Step{Joins: []game.Join{{Seat: 3, Visitor: 7, Team: "red"}}}
	from.Step(&step)
	var predicted game.Entity
	for range 200 {
		predicted = players(from)[0]
		plaza.Game.Move(&predicted, run, 40*time.Millisecond)
		step = game.Step{Inputs: []game.Input{{Seat: 3, Controls: run}}}
		from.Step(&step)
		if got := players(from)[0]; got.Pos != predicted.Pos || got.Angle != predicted.Angle {
			t.Fatalf("predicted %+v, got %+v", predicted, got)
		}
		if len(step.Transfers) > 0 {
			break
		}
	}
	shadow := players(from)[0]
	if len(step.Transfers) != 1 || shadow.Avatar || shadow.Fields[plaza.FieldItems] == 0 {
		t.Fatalf("transfers %+v leave %+v behind", step.Transfers, shadow)
	}
	to := zone(t, step.Transfers[0].Zone, options)
	to.Step(&game.Step{Joins: []game.Join{{Seat: 0, Visitor: 7, From: "main", Data: step.Transfers[0].Carry}}})
	if got := players(to)[0]; !got.AvatarOf(0) || got.ID != shadow.ID || got.Pos != shadow.Pos || got.Fields != shadow.Fields {
		t.Errorf("%+v has arrived as %+v", shadow, got)
	}
	for range 10 {
		from.Step(&game.Step{})
	}
	if left := players(from); len(left) > 0 {
		t.Errorf("the shadow stays: %+v", left)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for _, option := range []string{`"grid": 8`, `"metres": 1`, `"items": 257`, `"duel": 1`, `"size": 1`} {
		name, _, _ := strings.Cut(option, ":")
		if _, err := plaza.Game.Zones(game.Setup{Options: json.RawMessage("{" + option + "}")}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", option, err)
		}
	}
}

func FuzzState(f *testing.F) {
	s := zone(f, "main", `{"items": 2}`)
	s.Step(&game.Step{Joins: []game.Join{{Visitor: 1}}})
	seed, _ := s.AppendBinary(nil)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, b []byte) {
		if s := zone(t, "main", `{"items": 2}`); s.UnmarshalBinary(b) == nil {
			s.Step(&game.Step{Inputs: []game.Input{{}}, Commands: []game.Command{{Data: []byte(plaza.CommandGive)}}})
			again, _ := s.AppendBinary(nil)
			if err := s.UnmarshalBinary(again); err != nil {
				t.Fatal(err)
			}
		}
	})
}
