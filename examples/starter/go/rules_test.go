package rules

import (
	"testing"

	"github.com/tickmesh/tickmesh/game/gametest"
)

func TestDeterminism(t *testing.T) { gametest.Check(t, Game) }
