package gametest

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

const (
	causeAdmit     = "Admit must only read the state and its arguments, and bear any join data"
	causeRefused   = "the game admits only certain teams or join data: give real ones, with the option Joins"
	causeAdmission = "Admission must be Open, Closed or Backfill"
)

// admit asks the game about the Joins of a step that is yet to run, and takes those that it refuses out of the script.
func (m *match) admit(s game.State, i int) {
	admitter, ok := s.(game.Admitter)
	if !ok {
		return
	}
	step, cause := &m.steps[i], m.cause
	m.cause = causeAdmit
	for _, j := range slices.Clone(step.Joins) {
		if j.From != "" {
			continue
		}
		seat, seated := j.Seat, m.seatedBefore(i, j.Seat)
		j.Seat = game.Nobody
		answer := admitter.Admit(j, seated)
		if again := admitter.Admit(j, seated); fmt.Sprint(again) != fmt.Sprint(answer) {
			m.fail(causeAdmit, "Admit has answered %v, and then %v", answer, again)
		}
		if state, _ := s.AppendBinary(nil); !bytes.Equal(state, m.want[i].state) {
			m.fail(causeAdmit, "Admit has changed the state")
		}
		if answer != nil {
			m.refusal = answer
			step.Joins = slices.DeleteFunc(step.Joins, func(o game.Join) bool { return o.Seat == seat })
			leaves := slices.Clone(step.Leaves) // of the seat's last player
			m.vacate(seat, i)
			step.Leaves = leaves
		}
	}
	m.cause = cause
}

// seatedBefore returns the players of a step, without the one who joins in a seat and those who join after it.
func (m *match) seatedBefore(i int, seat game.Seat) (seated []game.Join) {
	for _, in := range m.steps[i].Inputs {
		for at, step := range slices.Backward(m.steps[:i+1]) {
			j := joinOf(&step, in.Seat)
			if j < 0 {
				continue
			}
			if at < i || in.Seat < seat {
				seated = append(seated, step.Joins[j])
			}
			break
		}
	}
	return seated
}

// takeRemovals has the players whom a step has removed leave in the next.
func (m *match) takeRemovals(step *game.Step, next int) {
	if step.Admission > game.Backfill {
		m.fail(causeAdmission, "the game has set Admission to %d", step.Admission)
	}
	for _, r := range step.Removals {
		seated := slices.ContainsFunc(step.Inputs, func(in game.Input) bool { return in.Seat == r.Seat })
		sent := slices.ContainsFunc(step.Transfers, func(t game.Transfer) bool { return t.Seat == r.Seat })
		if seated && !sent && next < len(m.steps) {
			m.vacate(r.Seat, next)
			m.steps[next].Leaves = append(m.steps[next].Leaves, r.Seat)
			slices.Sort(m.steps[next].Leaves)
		}
	}
}
