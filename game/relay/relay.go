// Package relay is a game with no rules, for games that simulate on their clients only. The zone
// orders the players' opaque inputs and commands and fans them out, and the state is a running hash
// of that order.
package relay

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/game"
)

// EventMessage is the kind of key event that a backend's command becomes, and a player's that is
// marked as key. Its data is the command's.
const EventMessage = "message"

// Game is relay. It has no options and no entity view, and never ends by itself.
var Game = game.Game{
	Name:    "relay",
	Version: "1",
	New: func(setup game.Setup) (game.State, error) {
		if err := setup.DecodeOptions(&struct{}{}); err != nil {
			return nil, err
		}
		return &state{hash: setup.Seed}, nil
	},
}

const (
	format    = 1
	stateSize = 1 + 8
)

type state struct {
	hash    uint64
	scratch []byte
}

// Step hashes every list and string with its length, so that no two histories give the same text.
func (s *state) Step(step *game.Step) {
	b := binary.LittleEndian.AppendUint64(s.scratch[:0], s.hash)
	b = number(b, len(step.Leaves))
	for _, seat := range step.Leaves {
		b = number(b, seat)
	}
	b = number(b, len(step.Joins))
	for _, j := range step.Joins {
		b = text(text(text(number(b, j.Seat), j.Player), j.Team), j.Data)
	}
	b = number(b, len(step.Inputs))
	for _, in := range step.Inputs {
		b = text(number(number(b, in.Seat), in.Buttons), in.Data)
	}
	for _, c := range step.Commands {
		key := 0
		if c.Key || c.Seat == game.Nobody {
			key = 1
			step.Emit(game.Event{Kind: EventMessage, Seat: c.Seat, Data: bytes.Clone(c.Data), Key: true})
		}
		b = text(number(number(b, c.Seat), key), c.Data)
	}
	s.hash, s.scratch = xxhash.Sum64(b), b
}

func number[T ~int | ~uint16 | ~uint32](b []byte, n T) []byte {
	return binary.AppendUvarint(b, uint64(n))
}

func text[T string | []byte](b []byte, t T) []byte { return append(number(b, len(t)), t...) }

func (s *state) AppendBinary(b []byte) ([]byte, error) {
	return binary.LittleEndian.AppendUint64(append(b, format), s.hash), nil
}

func (s *state) UnmarshalBinary(b []byte) error {
	if len(b) != stateSize || b[0] != format {
		return fmt.Errorf("relay: these %d bytes are not a state, which has %d and starts with %d", len(b), stateSize, format)
	}
	s.hash = binary.LittleEndian.Uint64(b[1:])
	return nil
}
