package relay_test

import (
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/gametest"
	"github.com/tickmesh/tickmesh/game/relay"
)

func TestDeterminism(t *testing.T) { gametest.Check(t, relay.Game) }

func TestEveryDifferenceChangesTheState(t *testing.T) {
	a, b := game.Command{Data: []byte("a")}, game.Command{Data: []byte("b")}
	states := map[string]int{}
	for i, step := range []game.Step{
		{},
		{Leaves: []game.Seat{0}},
		{Joins: []game.Join{{Player: "a"}}},
		{Joins: []game.Join{{Team: "a"}}},
		{Inputs: []game.Input{{}}},
		{Inputs: []game.Input{{Seat: 1}}},
		{Inputs: []game.Input{{Controls: game.Controls{Buttons: 1}}}},
		{Inputs: []game.Input{{Controls: game.Controls{Data: []byte{1}}}}},
		{Commands: []game.Command{a, b}},
		{Commands: []game.Command{b, a}},
		{Commands: []game.Command{{Data: []byte("ab")}, {}}},
		{Commands: []game.Command{a}},
		{Commands: []game.Command{{Data: a.Data, Key: true}}},
	} {
		s, _ := relay.Game.New(game.Setup{})
		s.Step(&step)
		s.Step(&game.Step{})
		state, _ := s.AppendBinary(nil)
		if j, ok := states[string(state)]; ok {
			t.Errorf("steps %d and %d lead to the same state", j, i)
		}
		states[string(state)] = i
	}
}

func TestAnOptionIsRefused(t *testing.T) {
	if _, err := relay.Game.New(game.Setup{Options: []byte(`{"frags": 1}`)}); err == nil || !strings.Contains(err.Error(), "frags") {
		t.Errorf("got %v", err)
	}
}

func FuzzUnmarshalBinary(f *testing.F) {
	f.Add([]byte("\x0112345678"))
	f.Fuzz(func(t *testing.T, b []byte) {
		s, _ := relay.Game.New(game.Setup{})
		if s.UnmarshalBinary(b) == nil {
			if again, _ := s.AppendBinary(nil); string(again) != string(b) {
				t.Errorf("it is encoded again as %x", again)
			}
		}
	})
}

func Example() {
	state, err := relay.Game.New(game.Setup{})
	if err != nil {
		log.Fatal(err)
	}
	step := game.Step{Tick: 1, Commands: []game.Command{
		{Seat: 0, Data: []byte("wave")},
		{Seat: 1, Data: []byte("checkmate"), Key: true},
		{Seat: game.Nobody, Data: []byte("last round")},
	}}
	state.Step(&step)
	for _, e := range step.Events {
		fmt.Println(e.Kind, e.Key, string(e.Data))
	}
	// Output:
	// message true checkmate
	// message true last round
}
