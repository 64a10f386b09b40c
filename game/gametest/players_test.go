package gametest_test

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/gametest"
)

type membersOnly struct{}

func (membersOnly) Step(*game.Step)                       {}
func (membersOnly) AppendBinary(b []byte) ([]byte, error) { return b, nil }
func (membersOnly) UnmarshalBinary([]byte) error          { return nil }
func (membersOnly) Admit(game.Join, []game.Join) error    { return errors.New("members only") }

func TestAGameThatRefusesEverybodyIsToldItsOwnReason(t *testing.T) {
	err := gametest.Verify(game.Game{Name: "club", New: func(game.Setup) (game.State, error) { return membersOnly{}, nil }})
	if err == nil || !strings.Contains(err.Error(), `Admit has refused every join, the last with "members only"`) {
		t.Errorf("got %v", err)
	}
}

// A drifter has one player, who seldom moves, and a bot that walks while its connection is lost.
type drifter struct {
	Here, Bot bool
	X, Y      int32
}

func (d *drifter) Step(s *game.Step) {
	if len(s.Leaves) > 0 {
		*d = drifter{}
	}
	d.Here = d.Here || len(s.Joins) > 0
	d.Bot = (d.Bot || len(s.Disconnects) > 0) && len(s.Reconnects) == 0
	for _, in := range s.Inputs {
		if d.Y += int32(in.Buttons & (in.Buttons >> 1) & (in.Buttons >> 2) & 1); d.Bot {
			d.X++
		}
	}
}

func (d *drifter) View(dst []game.Entity) []game.Entity {
	if !d.Here {
		return dst
	}
	return append(dst, game.Entity{Avatar: true, Pos: game.Vec{X: d.X, Y: d.Y}})
}

func (d *drifter) AppendBinary(b []byte) ([]byte, error) {
	return binary.Append(b, binary.LittleEndian, d)
}

func (d *drifter) UnmarshalBinary(b []byte) error {
	_, err := binary.Decode(b, binary.LittleEndian, d)
	return err
}

func TestABotThatTakesOverDoesNotContradictMove(t *testing.T) {
	gametest.Check(t, game.Game{
		Name: "drift", MaxPlayers: 1,
		New: func(game.Setup) (game.State, error) { return new(drifter), nil },
		Move: func(e *game.Entity, c game.Controls, _ time.Duration) {
			e.Pos.Y += int32(c.Buttons & (c.Buttons >> 1) & (c.Buttons >> 2) & 1)
		},
	})
}
