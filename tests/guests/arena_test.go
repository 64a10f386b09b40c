package guests

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/gametest"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
)

var (
	ports   = []string{"c", "rust"}
	endless = game.Setup{Seed: 7, Tick: 40 * time.Millisecond, Options: json.RawMessage(`{"frags": 0}`)}
)

func eachPort(t *testing.T, test func(*testing.T, game.Game)) {
	for _, language := range ports {
		t.Run(language, func(t *testing.T) { test(t, load(t, "examples/arena/"+language)) })
	}
}

func TestThePortsOfArenaPlayAsItDoes(t *testing.T) {
	eachPort(t, func(t *testing.T, port game.Game) {
		seen := map[string]bool{}
		for i, setup := range []game.Setup{endless,
			{Tick: time.Second / 128, Options: json.RawMessage(`{"frags": 0, "seconds": 20}`)},
			{Tick: time.Second, Options: json.RawMessage(`{"frags": 5}`)},
		} {
			ours, theirs := start(t, arena.Game, setup), start(t, port, setup)
			move, err := port.NewMove(setup)
			must(t, err)
			steps := script(uint64(i), 10_000)
			last := &steps[len(steps)-1]
			last.Commands = append(last.Commands, game.Command{Seat: game.Nobody, Data: []byte(arena.CommandFinish)})
			for _, want := range steps {
				got := want
				ours.Step(&want)
				theirs.Step(&got)
				view := ours.(game.Viewer).View(nil)
				switch {
				case !bytes.Equal(save(t, theirs), save(t, ours)):
					t.Fatalf("match %d, tick %d: the states differ", i, want.Tick)
				case !bytes.Equal(abi.Writer{}.Outcome(&got), abi.Writer{}.Outcome(&want)):
					t.Fatalf("match %d, tick %d: the events are %+v, want %+v", i, want.Tick, got.Events, want.Events)
				case !slices.Equal(theirs.(game.Viewer).View(nil), view):
					t.Fatalf("match %d, tick %d: the views differ", i, want.Tick)
				}
				if len(want.Inputs) > 0 {
					a, b := view[0], view[0]
					arena.Game.Move(&a, want.Inputs[0].Controls, setup.Tick)
					if move(&b, new(game.Extras), want.Inputs[0].Controls, setup.Tick); a != b {
						t.Fatalf("match %d, tick %d: Move gives %+v, want %+v", i, want.Tick, b, a)
					}
				}
				for _, e := range want.Events {
					seen[e.Kind] = true
				}
				if want.Over {
					seen[string(want.Events[len(want.Events)-1].Data[:14])] = true
					break
				}
			}
		}
		if len(seen) != 10 {
			t.Errorf("the matches do not reach all seven kinds of events and three ways to win: %v", seen)
		}
	})
}

func TestThePortsOfArenaRefuseTheSameStates(t *testing.T) {
	eachPort(t, func(t *testing.T, port game.Game) {
		ours, theirs := start(t, arena.Game, endless), start(t, port, endless)
		for _, step := range script(1, 400) {
			ours.Step(&step)
		}
		sound, r, refused := save(t, ours), game.Rand(1), 0
		for range 500 {
			state := bytes.Clone(sound)
			state[r.IntN(len(state))] = byte(r.Uint64())
			want, got := ours.UnmarshalBinary(state), theirs.UnmarshalBinary(state)
			if (want == nil) != (got == nil) || got == nil && !bytes.Equal(save(t, theirs), state) {
				t.Fatalf("loading %x gives %v, want %v", state, got, want)
			} else if got != nil {
				refused++
			}
		}
		if refused == 0 || refused == 500 {
			t.Errorf("%d of 500 damaged states were refused", refused)
		}
	})
}

func TestTheExamplesAreDeterministic(t *testing.T) {
	for _, dir := range []string{"arena/c", "arena/rust", "starter/c", "starter/rust"} {
		t.Run(dir, func(t *testing.T) {
			gametest.Check(t, load(t, "examples/"+dir), gametest.Matches(1), gametest.Ticks(300))
		})
	}
}
