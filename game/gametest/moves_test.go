package gametest

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// seen is a sound game in which the first seat has an avatar.
type seen struct{ *flawed }

func (seen) View(dst []game.Entity) []game.Entity {
	return append(dst, game.Entity{ID: 1, Avatar: true, Pos: game.Vec{X: 7}})
}

type mover = func(*game.Entity, game.Controls, time.Duration)

func withMove(move mover) game.Game {
	return game.Game{Name: "seen", Move: move, New: func(game.Setup) (game.State, error) {
		return seen{&flawed{players: map[game.Seat]bool{}}}, nil
	}}
}

func TestAFlawedMoveIsFound(t *testing.T) {
	var calls int32
	for flaw, move := range map[string]mover{
		"trusts bytes":  func(e *game.Entity, c game.Controls, _ time.Duration) { e.Pos.X += int32(c.Data[0]) },
		"changes bytes": func(_ *game.Entity, c game.Controls, _ time.Duration) { scribble(c.Data) },
		"remembers":     func(e *game.Entity, _ game.Controls, _ time.Duration) { calls++; e.Pos.X = calls },
	} {
		err := Verify(withMove(move))
		if f, ok := errors.AsType[*Failure](err); !ok || f.Cause != causeMove {
			t.Errorf("a Move that %s: %v", flaw, err)
		}
	}
}

func TestMovesHasWhatMoveDid(t *testing.T) {
	if _, err := Moves(withMove(nil)); err == nil {
		t.Error("a game without a Move has moves")
	}
	text, err := Moves(runners(rules{}, run), short)
	var moves []struct {
		Avatar, Moved game.Entity
		Controls      struct {
			Buttons uint32
			Data    []int
		}
		Tick float64
	}
	if err := errors.Join(err, json.Unmarshal(text, &moves)); err != nil || len(moves) < 100 {
		t.Fatalf("%d moves, %v", len(moves), err)
	}
	data := 0
	for _, m := range moves {
		data += len(m.Controls.Data)
		run(&m.Avatar, game.Controls{Buttons: m.Controls.Buttons}, 0)
		if m.Tick != 40 || m.Moved != m.Avatar {
			t.Fatalf("%+v", m)
		}
	}
	if data == 0 {
		t.Error("no controls have data")
	}
}
