package arena_test

import (
	"fmt"
	"log"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
)

func Example() {
	state, err := arena.Game.New(game.Setup{Seed: 1, Tick: 40 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	step := game.Step{
		Tick:     1,
		Joins:    []game.Join{{Seat: 0, Player: "ada"}},
		Inputs:   []game.Input{{Seat: 0, Controls: arena.Controls(arena.MaxForward, 0, 0, true)}},
		Commands: []game.Command{{Seat: game.Nobody, Data: []byte(arena.CommandFinish)}},
	}
	state.Step(&step)
	for _, e := range step.Events {
		fmt.Printf("%s by seat %d: %q\n", e.Kind, e.Seat, e.Data)
	}
	// Output:
	// shot by seat 0: ""
	// victory by seat 0: "{\"reason\":\"finish\",\"frags\":0}"
}
