package gametest

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Moves verifies g, and returns the result of its Move for each avatar in each tick, for testing a
// port of Move to another language. It is a JSON array of {avatar, controls, tick, moved}. The first
// three are the arguments of the TypeScript client's Move, with the controls' data as an array of
// numbers, and the last is the avatar afterwards.
func Moves(g game.Game, opts ...Option) ([]byte, error) {
	type object = map[string]any
	vec := func(v game.Vec) object { return object{"x": v.X, "y": v.Y, "z": v.Z} }
	entity := func(e game.Entity) object {
		return object{"id": e.ID, "kind": e.Kind, "owner": e.Owner, "pos": vec(e.Pos), "vel": vec(e.Vel), "acc": vec(e.Acc),
			"angle": e.Angle, "teleports": e.Teleports, "avatar": e.Avatar, "fields": e.Fields}
	}
	var moves []object
	err := play(g, opts, func(m *match) {
		m.eachMove(func(avatar game.Entity, c game.Controls) {
			data := make([]int, len(c.Data))
			for i, b := range c.Data {
				data[i] = int(b)
			}
			moves = append(moves, object{"avatar": entity(avatar), "controls": object{"buttons": c.Buttons, "data": data},
				"tick": float64(m.setup.Tick) / float64(time.Millisecond), "moved": entity(m.move(avatar, c))})
		})
	})
	if err != nil {
		return nil, err
	}
	if len(moves) == 0 {
		return nil, errors.New("nothing was moved: the game needs a Move, and a View in which a player has an Avatar")
	}
	return json.Marshal(moves)
}

// eachMove visits each input of the match, with its player's avatar as the tick before left it.
func (m *match) eachMove(visit func(game.Entity, game.Controls)) {
	if m.game.Move == nil {
		return
	}
	for i := range m.steps {
		m.tick = m.steps[i].Tick
		view := m.want[i].view
		for _, in := range m.steps[i].Inputs {
			if j := slices.IndexFunc(view, func(e game.Entity) bool { return e.AvatarOf(in.Seat) }); j >= 0 {
				visit(view[j], in.Controls)
			}
		}
	}
}

func (m *match) move(avatar game.Entity, c game.Controls) game.Entity {
	arg := game.Controls{Buttons: c.Buttons, Data: slices.Clip(bytes.Clone(c.Data))}
	m.game.Move(&avatar, arg, m.setup.Tick)
	if !bytes.Equal(arg.Data, c.Data) {
		m.fail(causeMove, "Move changed its controls")
	}
	return avatar
}

// checkMoves checks that Move is deterministic. An agreement compares it with Step.
func (m *match) checkMoves() {
	m.eachMove(func(avatar game.Entity, c game.Controls) {
		if first, again := m.move(avatar, c), m.move(avatar, c); first != again {
			m.fail(causeMove, "Move gives %+v, and the first time %+v", again, first)
		}
	})
}
