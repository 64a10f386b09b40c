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
//
// For a game with NewMove, the first move of each match also has the setup for its newMove, with the
// level as an array of numbers. An avatar's text is such an array too. Its more and private are absent
// if they are all zeros, and are no shorter after the move than before.
func Moves(g game.Game, opts ...Option) ([]byte, error) {
	var moves []object
	err := play(g, opts, func(m *match) {
		first, tick := len(moves), float64(m.setup.Tick)/float64(time.Millisecond)
		m.eachMove(func(a avatar, c game.Controls) {
			moves = append(moves, object{"avatar": entityObject(a, a), "controls": object{"buttons": c.Buttons, "data": numbers(c.Data)},
				"tick": tick, "moved": entityObject(m.move(0, a, c), a)})
		})
		if public := m.prepared.Public; g.NewMove != nil && len(moves) > first {
			setup := object{"tick": tick, "zone": public.Zone, "level": numbers(public.Level), "options": object{}}
			if public.Options != nil {
				setup["options"] = public.Options
			}
			moves[first]["setup"] = setup
		}
	})
	if err != nil {
		return nil, err
	}
	if len(moves) == 0 {
		return nil, errors.New("nothing was moved: the game needs a Move, and a View in which a player has an Avatar")
	}
	return json.Marshal(moves)
}

// An avatar is what a MoveFunc moves.
type avatar struct {
	game.Entity
	extras game.Extras
}

type object = map[string]any

func numbers(b []byte) []int {
	list := make([]int, len(b))
	for i := range b {
		list[i] = int(b[i])
	}
	return list
}

// entityObject returns an entity as TypeScript has it, where a list keeps the length that it had before.
func entityObject(e, before avatar) object {
	vec := func(v game.Vec) object { return object{"x": v.X, "y": v.Y, "z": v.Z} }
	o := object{"id": e.ID, "kind": e.Kind, "owner": e.Owner, "pos": vec(e.Pos), "vel": vec(e.Vel), "acc": vec(e.Acc),
		"angle": e.Angle, "teleports": e.Teleports, "avatar": e.Avatar, "fields": e.Fields}
	for name, n := range map[string][2]game.Numbers{"more": {e.extras.More, before.extras.More}, "private": {e.extras.Private, before.extras.Private}} {
		if list := make([]int32, max(n[0].Len(), n[1].Len())); len(list) > 0 {
			n[0].Append(list[:0])
			o[name] = list
		}
	}
	if e.extras.Text != "" {
		o["text"] = numbers([]byte(e.extras.Text))
	}
	return o
}

// eachMove visits each input of the match, with its player's avatar as the tick before left it.
func (m *match) eachMove(visit func(avatar, game.Controls)) {
	if m.moves[0] == nil {
		return
	}
	for i := range m.steps {
		m.tick = m.steps[i].Tick
		view := m.want[i].view
		for _, in := range m.steps[i].Inputs {
			if j := slices.IndexFunc(view, func(e game.Entity) bool { return e.AvatarOf(in.Seat) }); j >= 0 {
				visit(avatar{view[j], game.FindExtras(m.want[i].extras, view[j].ID)}, in.Controls)
			}
		}
	}
}

// move uses the MoveFunc of the zone, which is 0, or of the client.
func (m *match) move(which int, a avatar, c game.Controls) avatar {
	arg := game.Controls{Buttons: c.Buttons, Data: slices.Clip(bytes.Clone(c.Data))}
	m.moves[which](&a.Entity, &a.extras, arg, m.setup.Tick)
	if !bytes.Equal(arg.Data, c.Data) {
		m.fail(causeMove, "Move changed its controls")
	}
	a.extras.ID = a.ID
	if err := game.CheckExtras([]game.Entity{a.Entity}, []game.Extras{a.extras}); err != nil {
		m.fail(causeView, "after Move, %v", err)
	}
	return a
}

// checkMoves checks that Move is deterministic. An agreement compares it with Step.
func (m *match) checkMoves() {
	m.eachMove(func(a avatar, c game.Controls) {
		first := m.move(0, a, c)
		for which := range m.moves {
			if again := m.move(which, a, c); first != again {
				m.fail(causeMove, "Move gives %+v, and the first time %+v", again, first)
			}
		}
	})
}
