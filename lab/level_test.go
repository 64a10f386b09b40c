package lab

import (
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
)

func TestTranslatedControlsReachNewMoveAndTheViewStaysWhole(t *testing.T) {
	g := adapt(Config{Game: entitytest.Corridor, Controls: func(_, _, _ int8, _ bool) game.Controls { return game.Controls{Buttons: 1} }})
	p, err := g.Prepare(game.Setup{Zone: "z"})
	if err != nil {
		t.Fatal(err)
	}
	state, _ := p.NewState()
	move, _ := p.NewMove()
	var e game.Entity
	state.Step(&game.Step{})
	move(&e, new(game.Extras), game.Controls{Data: []byte{0, 0, 0}}, 0)
	if e.Pos.X != 1 || game.GlobalsOf(state).Text != "z" || len(game.ExtrasOf(state, nil)) != 1 {
		t.Errorf("got %+v and %+v", e, game.GlobalsOf(state))
	}
}
