package interest_test

import (
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/interest"
)

func TestAViewAcrossZonesIsNoLargerThanOneZones(t *testing.T) {
	full := make([]game.Entity, 16384)
	for i := range full {
		full[i].ID = game.EntityID(i)
	}
	var own, next interest.Index
	own.Build(full)
	next.Build([]game.Entity{{ID: 1 << 20}})
	var view interest.View
	view.Own(&own, 0, game.Vec{}, 1, nil)
	view.Next(&next, 0, game.Vec{}, 1)
	if table := view.Table(); len(table) != len(full) || table[len(table)-1].ID != 16383 {
		t.Errorf("it has %d entities", len(table))
	}
}
