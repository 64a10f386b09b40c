package gametest

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
)

var corridorOptions = []Option{Options(`{"speed": 30}`), Matches(1), Ticks(60), Players(2)}

// changeable has globals that are not part of its state.
type changeable struct {
	game.State
	game.ExtrasViewer
	globals func() game.Globals
}

func (c changeable) Globals() game.Globals { return c.globals() }

func TestFlawsOfLevelsAndExtrasAreFound(t *testing.T) {
	sound := entitytest.Corridor
	Check(t, sound, corridorOptions...)
	var calls int32
	after := func(change func(*game.Extras)) func(*game.Game) {
		return func(g *game.Game) {
			g.NewMove = func(s game.Setup) (game.MoveFunc, error) {
				move, err := sound.NewMove(s)
				return func(e *game.Entity, x *game.Extras, c game.Controls, tick time.Duration) {
					move(e, x, c, tick)
					change(x)
				}, err
			}
		}
	}
	globals := func(f func() game.Globals) func(*game.Game) {
		return func(g *game.Game) {
			g.New = func(s game.Setup) (game.State, error) {
				state, err := sound.New(s)
				return changeable{state, state.(game.ExtrasViewer), f}, err
			}
		}
	}
	for name, flaw := range map[string]struct {
		cause string
		plant func(*game.Game)
	}{
		"an option that is not public": {causeContradiction, func(g *game.Game) { g.PublicOptions = nil }},
		"a level that varies": {causeLevel, func(g *game.Game) {
			g.Level = func(game.Setup) ([]byte, error) { calls++; return []byte{byte(calls), 1}, nil }
		}},
		"a level that is written to": {causeLevel, func(g *game.Game) {
			g.NewMove = func(s game.Setup) (game.MoveFunc, error) { s.Level[0]++; return sound.NewMove(s) }
		}},
		"a NewMove that needs the seed": {causeNewMove, func(g *game.Game) {
			g.NewMove = func(game.Setup) (game.MoveFunc, error) { return nil, errors.New("no seed") }
		}},
		"a NewMove that varies": {causeMove, func(g *game.Game) {
			g.NewMove = func(game.Setup) (game.MoveFunc, error) {
				calls++
				own := calls
				return func(e *game.Entity, _ *game.Extras, _ game.Controls, _ time.Duration) { e.Pos.X = own }, nil
			}
		}},
		"a wrong Private":      {causeContradiction, after(func(e *game.Extras) { e.Private = e.Private.With(9, 1) })},
		"a wrong More":         {causeContradiction, after(func(e *game.Extras) { e.More = game.Numbers{} })},
		"a wrong Text":         {causeContradiction, after(func(e *game.Extras) { e.Text = "x" })},
		"a Move past a limit":  {causeView, after(func(e *game.Extras) { e.More = e.More.With(game.MaxNumbers, 1) })},
		"globals that vary":    {causeChance, globals(func() game.Globals { calls++; return game.Globals{Fields: game.NumbersOf(calls)} })},
		"globals past a limit": {causeView, globals(func() game.Globals { return game.Globals{Text: string(make([]byte, game.MaxText+1))} })},
	} {
		g := sound
		flaw.plant(&g)
		err := Verify(g, corridorOptions...)
		if f, ok := errors.AsType[*Failure](err); !ok || f.Cause != flaw.cause {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestMovesHasTheSetupAndTheExtras(t *testing.T) {
	text, err := Moves(entitytest.Corridor, corridorOptions...)
	type avatar struct {
		Pos           game.Vec
		More, Private game.Numbers
	}
	var moves []struct {
		Avatar, Moved avatar
		Controls      struct{ Buttons uint32 }
		Setup         *struct {
			Level   []byte
			Options json.RawMessage
		}
	}
	if err := errors.Join(err, json.Unmarshal(text, &moves)); err != nil || moves[0].Setup == nil || moves[1].Setup != nil {
		t.Fatalf("%.300s: %v", text, err)
	}
	move, err := entitytest.Corridor.NewMove(game.Setup{Level: moves[0].Setup.Level, Options: moves[0].Setup.Options})
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range moves {
		e, x := game.Entity{Pos: m.Avatar.Pos}, game.Extras{More: m.Avatar.More, Private: m.Avatar.Private}
		move(&e, &x, game.Controls{Buttons: m.Controls.Buttons}, 0)
		if m.Moved != (avatar{e.Pos, x.More, x.Private}) || x.More.Len() != 21 {
			t.Fatalf("%+v", m)
		}
	}
}
