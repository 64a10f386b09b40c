package gametest_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/gametest"
	"github.com/tickmesh/tickmesh/game/relay"
)

// A bouncer is relay with functions for Admit and the rest of Step.
type bouncer struct {
	game.State
	admit func(game.State, game.Join, []game.Join) error
	step  func(*game.Step)
}

func (b bouncer) Admit(j game.Join, seated []game.Join) error { return b.admit(b.State, j, seated) }

func (b bouncer) Step(s *game.Step) {
	b.State.Step(s)
	b.step(s)
}

func verifyBouncer(b bouncer) error {
	return gametest.Verify(game.Game{Name: "bouncer", New: func(s game.Setup) (_ game.State, err error) {
		b.State, err = relay.Game.New(s)
		return b, err
	}})
}

func admitThree(_ game.State, _ game.Join, seated []game.Join) error {
	if len(seated) >= 3 {
		return errors.New("three are enough")
	}
	return nil
}

func TestTheScriptFollowsTheGamesDecisions(t *testing.T) {
	var lost, back, last bool
	err := verifyBouncer(bouncer{admit: admitThree, step: func(s *game.Step) {
		lost, back, last = lost || len(s.Disconnects) > 0, back || len(s.Reconnects) > 0, last || s.Ending
		if s.Tick%50 == 0 {
			s.Remove(game.Removal{Seat: 1})
		}
		for _, in := range s.Inputs {
			if len(s.Inputs) > 3 || in.Seat == 1 && s.Tick%50 == 1 && len(s.Joins) == 0 {
				panic("a player who was refused or removed is in the game")
			}
		}
	}})
	if err != nil || !lost || !back || !last {
		t.Errorf("%v; the game has seen a lost connection: %t, a return: %t, the end: %t", err, lost, back, last)
	}
}

func TestFaultsAtTheDoorAreFound(t *testing.T) {
	calls, idle := 0, func(*game.Step) {}
	for want, b := range map[string]bouncer{
		"Admit has changed the state": {step: idle, admit: func(s game.State, _ game.Join, _ []game.Join) error {
			s.Step(&game.Step{})
			return nil
		}},
		"bear any join data": {step: idle, admit: func(_ game.State, j game.Join, _ []game.Join) error {
			_ = j.Data[2]
			return nil
		}},
		"set Admission to 9": {admit: admitThree, step: func(s *game.Step) { s.Admission = 9 }},
		"the removals are": {admit: admitThree, step: func(s *game.Step) {
			calls++
			s.Remove(game.Removal{Seat: 200, Ban: calls > 600})
		}},
	} {
		if err := verifyBouncer(b); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
