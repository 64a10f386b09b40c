package gametest

import (
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// Move may mispredict one tick in tolerated, because the game's world can interfere with an avatar.
const tolerated = 20

// An agreement counts how often Move predicts what Step makes of an avatar.
type agreement struct {
	moves, misses int
	first         *Failure
}

func (a *agreement) good() bool { return a.moves > 0 && a.misses*tolerated <= a.moves }

// add skips what Move cannot predict: a teleport, a tick with a command for the avatar, and one in which a bot may play
// for a lost connection. It also skips ticks in which both Move and Step leave the avatar still.
func (a *agreement) add(m *match) {
	m.eachMove(func(before avatar, c game.Controls) {
		step, view := &m.steps[m.tick-1], m.want[m.tick].view
		i := slices.IndexFunc(view, func(e game.Entity) bool { return e.AvatarOf(before.Owner) })
		commanded := func(c game.Command) bool { return c.Seat == before.Owner || c.Seat == game.Nobody }
		if i < 0 || view[i].ID != before.ID || joinOf(step, before.Owner) >= 0 || slices.ContainsFunc(step.Commands, commanded) ||
			m.disconnected(before.Owner) {
			return
		}
		stepped, moved := avatar{view[i], game.FindExtras(m.want[m.tick].extras, before.ID)}, m.move(0, before, c)
		if stepped.Teleports != moved.Teleports || moved == before && predicts(before, before, stepped) {
			return
		}
		a.moves++
		if predicts(before, moved, stepped) {
			return
		}
		a.misses++
		if a.first == nil {
			a.first = &Failure{m.setup.Seed, m.tick, fmt.Sprintf("with %+v, from %s, Move gives %s, and Step %s",
				c, motion(before), motion(moved), motion(stepped)), causeContradiction}
		}
	})
}

// disconnected reports whether a player's connection is lost in the current tick.
func (m *match) disconnected(seat game.Seat) bool {
	for i := int(m.tick) - 1; i >= 0; i-- {
		step := &m.steps[i]
		if slices.Contains(step.Disconnects, seat) {
			return true
		}
		if slices.Contains(step.Reconnects, seat) || joinOf(step, seat) >= 0 {
			break
		}
	}
	return false
}

// predicts compares the motion, and those of the game's own fields that Move has changed.
func predicts(before, moved, stepped avatar) bool {
	for i, field := range moved.Fields {
		if field != before.Fields[i] && field != stepped.Fields[i] {
			return false
		}
	}
	for i := range game.MaxNumbers {
		more, private := moved.extras.More.At(i), moved.extras.Private.At(i)
		if more != before.extras.More.At(i) && more != stepped.extras.More.At(i) || private != before.extras.Private.At(i) && private != stepped.extras.Private.At(i) {
			return false
		}
	}
	if moved.extras.Text != before.extras.Text && moved.extras.Text != stepped.extras.Text {
		return false
	}
	return moved.Pos == stepped.Pos && moved.Vel == stepped.Vel && moved.Acc == stepped.Acc && moved.Angle == stepped.Angle
}

func motion(e avatar) string {
	extras := ""
	if !e.extras.Empty() {
		extras = fmt.Sprintf(" More:%v Private:%v Text:%q", e.extras.More, e.extras.Private, e.extras.Text)
	}
	return fmt.Sprintf("{Pos:%v Vel:%v Acc:%v Angle:%d Fields:%v%s}", e.Pos, e.Vel, e.Acc, e.Angle, e.Fields, extras)
}
