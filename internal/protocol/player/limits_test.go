package player_test

import (
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
)

func TestTheLargestActionsAreTaken(t *testing.T) {
	s := player.NewSession(nil, 1, player.Hooks{})
	_, long := s.Command(0, make([]byte, 1000), false)
	_, wide := s.Input(0, game.Controls{Data: make([]byte, 64)})
	if long != nil || wide != nil {
		t.Errorf("they give %v and %v", long, wide)
	}
}
