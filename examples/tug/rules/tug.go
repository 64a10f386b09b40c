// Package rules is a tug of war. Even seats pull the rope one way and odd seats the other, while
// they hold the button. The server and the players share this code.
package rules

import (
	"encoding/binary"

	"github.com/tickmesh/tickmesh/game"
)

const (
	// Pull is the one button.
	Pull = 1 << 0
	// Goal is how far the rope must go.
	Goal = 40
)

// Game is what nodes and clients are given.
var Game = game.Game{
	Name:    "tug",
	Version: "1",
	New:     func(game.Setup) (game.State, error) { return &State{}, nil },
}

// State is the whole game.
type State struct{ Rope int32 }

// Step runs one tick. A command is a heave, which is worth three ticks of pulling.
func (s *State) Step(step *game.Step) {
	for _, in := range step.Inputs {
		if in.Buttons&Pull != 0 {
			s.Rope += way(in.Seat)
		}
	}
	for _, c := range step.Commands {
		s.Rope += 3 * way(c.Seat)
	}
	if s.Rope <= -Goal || s.Rope >= Goal {
		side := map[bool]string{true: "left", false: "right"}[s.Rope < 0]
		step.Emit(game.Event{Kind: "victory", Seat: game.Nobody, Data: []byte(side), Key: true})
		step.Over = true
	}
}

func way(seat game.Seat) int32 { return int32(seat%2)*2 - 1 }

// AppendBinary writes the state.
func (s *State) AppendBinary(b []byte) ([]byte, error) { return binary.Append(b, binary.BigEndian, s) }

// UnmarshalBinary reads the state.
func (s *State) UnmarshalBinary(b []byte) error {
	_, err := binary.Decode(b, binary.BigEndian, s)
	return err
}
