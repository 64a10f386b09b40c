package gametest

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// A survey collects the checks that need the results of all matches.
type survey struct {
	joined, played bool
	// Other players may interfere in any tick, and a game may wait for them. So Move is compared with
	// Step both with one player and with all, and is reported only if it fails in both.
	alone, together agreement
}

func (s *survey) add(m *match) *Failure {
	s.joined = s.joined || slices.ContainsFunc(m.steps, func(step game.Step) bool { return len(step.Joins) > 0 })
	if f := m.try(causeOddBytes, func() { s.played = s.played || m.playersMattered() }); f != nil || m.moves[0] == nil {
		return f
	}
	lone := match{config: m.config, game: m.game, prepared: m.prepared, moves: m.moves, rand: m.rand}
	lone.players = 1
	lone.steps = lone.script(&lone.rand)
	if f := lone.try(causeOddBytes, lone.record); f != nil {
		return f
	}
	if f := lone.try(causeMove, func() { s.alone.add(&lone) }); f != nil {
		return f
	}
	return m.try(causeMove, func() { s.together.add(m) })
}

func (s *survey) verdict(last *match) error {
	worst, company := s.alone, "one player"
	if worst.moves == 0 {
		worst, company = s.together, "all players"
	}
	switch {
	case !s.joined && last.refusal != nil:
		return &Failure{last.setup.Seed, game.Tick(len(last.steps)), fmt.Sprintf("nobody has played: Admit has refused every join, the last with %q", last.refusal), causeRefused}
	case !s.played:
		return &Failure{last.setup.Seed, game.Tick(len(last.steps)), "nobody has played: nothing that the players did has changed any match", causeNobodyPlayed}
	case s.alone.good() || s.together.good() || worst.first == nil:
		return nil
	}
	worst.first.Problem = fmt.Sprintf("Move contradicts Step in %d of %d moves with %s; first %s", worst.misses, worst.moves, company, worst.first.Problem)
	return worst.first
}

// playersMattered reports whether the match differs when its players do nothing. If the options
// already make them do nothing, it reports whether the match differs without them.
func (m *match) playersMattered() bool {
	acted := slices.ContainsFunc(m.steps, func(s game.Step) bool {
		return slices.ContainsFunc(s.Commands, byPlayer) ||
			slices.ContainsFunc(s.Inputs, func(in game.Input) bool { return in.Buttons != 0 || len(in.Data) > 0 })
	})
	s := m.fresh()
	for i := range m.steps {
		step := clone(&m.steps[i])
		step.Commands = slices.DeleteFunc(step.Commands, byPlayer)
		for j := range step.Inputs {
			step.Inputs[j].Controls = game.Controls{}
		}
		if !acted {
			step.Leaves, step.Joins, step.Inputs = nil, nil, nil
		}
		m.tick = step.Tick
		s.Step(&step)
		got, want := m.observe(s, &step), &m.want[m.tick]
		if !bytes.Equal(got.state, want.state) || !slices.EqualFunc(got.events, want.events, sameEvent) ||
			!slices.EqualFunc(got.sent, want.sent, sameTransfer) || got.over != want.over {
			return true
		}
	}
	return false
}

func byPlayer(c game.Command) bool { return c.Seat != game.Nobody }
