package rules

import (
	"hash/crc32"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// The sum is that of the rules as they were released.
func TestVersion1IsUnchanged(t *testing.T) {
	state, err := V1.New(game.Setup{Seed: 1, Tick: 40 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	r, sum := game.Rand(1), crc32.NewIEEE()
	for step := (game.Step{Tick: 1, Joins: []game.Join{{Seat: 0}, {Seat: 5}}}); ; step = (game.Step{Tick: step.Tick + 1}) {
		for _, seat := range []game.Seat{0, 5} {
			step.Inputs = append(step.Inputs, game.Input{Seat: seat, Controls: drive(&r, seat)})
		}
		state.Step(&step)
		encoded, _ := state.AppendBinary(nil)
		if sum.Write(encoded); step.Over {
			break
		}
	}
	if sum.Sum32() != 0x12bfa18e {
		t.Errorf("the race's states have the sum %#x", sum.Sum32())
	}
}
