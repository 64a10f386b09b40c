package player_test

import (
	"errors"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/link"
)

func TestTheLargestActionsAreTaken(t *testing.T) {
	s := player.NewSession(nil, 1, player.Hooks{})
	_, long := s.Command(0, make([]byte, 1000), false)
	_, wide := s.Input(0, game.Controls{Data: make([]byte, 64)})
	if long != nil || wide != nil {
		t.Errorf("they give %v and %v", long, wide)
	}
}

func TestTheActionsInOneMessageToAMate(t *testing.T) {
	const head = 5 // of a command's entry
	for size, want := range map[int]int{900 - head: 900, 901 - head: 0} {
		m, err := sim.New(sim.Config{Game: relay.Game, MinPlayers: 1})
		l, err2 := link.Parse("rtt=200ms")
		if err = errors.Join(err, err2); err != nil {
			t.Fatal(err)
		}
		c := m.Join(sim.Player{Link: l})
		m.Run(5 * time.Second)
		c.Command(make([]byte, size), false)
		m.Run(20 * time.Millisecond)
		if shared := c.Session.Share(nil); shared == nil || len(shared.Entries) != want {
			t.Errorf("of a command of %d bytes, %d are shared", size, len(shared.GetEntries()))
		}
	}
}
