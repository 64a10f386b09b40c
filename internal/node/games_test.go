package node

import (
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
)

func TestAnInterestThatWouldDoNothingIsRefused(t *testing.T) {
	g := relay.Game
	g.Interest = game.Interest{Near: 5}
	if err := checkGames([]game.Game{g}); err == nil || !strings.Contains(err.Error(), "Interest.Near is 5") {
		t.Errorf("got %v", err)
	}
	g.Interest.Far = 5
	if checkGames([]game.Game{g}) != nil {
		t.Error("Near may equal Far")
	}
}
