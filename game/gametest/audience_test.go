package gametest

import (
	"errors"
	"testing"

	"github.com/tickmesh/tickmesh/game"
)

// A whisperer addresses an event in every tick.
type whisperer struct {
	game.State
	to func() game.Audience
}

func (w whisperer) Step(s *game.Step) {
	w.State.Step(s)
	s.Emit(game.Event{Kind: "whisper", To: w.to()})
}

type viewedWhisperer struct{ whisperer }

func (viewedWhisperer) View(dst []game.Entity) []game.Entity { return dst }

func TestAudiences(t *testing.T) {
	var unsaved game.Rand
	red := func() game.Audience { return game.ToTeam("red") }
	for name, c := range map[string]struct {
		to    func() game.Audience
		view  bool
		zones []game.Zone
		opts  []Option
		cause string
	}{
		"state replication": {to: red, view: true},
		"no view":           {to: red, cause: causeAudience},
		"the option":        {to: red, view: true, opts: []Option{InputReplication()}, cause: causeAudience},
		"a lockstep zone":   {to: red, view: true, zones: []game.Zone{{Name: game.MainZone, Mode: "lockstep"}}, cause: causeAudience},
		"a random audience": {to: func() game.Audience { return game.ToSeats(game.Seat(unsaved.IntN(4))) }, view: true, cause: causeChance},
	} {
		g := withFlaw("")
		g.Zones = func(game.Setup) ([]game.Zone, error) { return c.zones, nil }
		g.New = func(setup game.Setup) (game.State, error) {
			state, err := withFlaw("").New(setup)
			if c.view {
				return viewedWhisperer{whisperer{state, c.to}}, err
			}
			return whisperer{state, c.to}, err
		}
		err := Verify(g, append(c.opts, Ticks(50))...)
		if f, failed := errors.AsType[*Failure](err); (err == nil) != (c.cause == "") || failed && f.Cause != c.cause {
			t.Errorf("%s: %v", name, err)
		}
	}
}
