package interest

import (
	"math"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
)

func TestTheIndexFindsWhatReadingThroughWould(t *testing.T) {
	var view View
	var index Index
	for seed := range game.Rand(300) {
		r := seed
		spread := []int{1, 4, 100, 10_000, math.MaxInt32}[r.IntN(5)]
		point := func() game.Vec {
			return game.Vec{X: int32(r.IntN(2*spread) - spread), Y: int32(r.IntN(2*spread) - spread)}
		}
		table := make([]game.Entity, r.IntN(400))
		for i := range table {
			table[i] = game.Entity{ID: game.EntityID(i), Pos: point(), Everywhere: r.IntN(50) == 0, Secret: r.IntN(20) == 0}
		}
		index.Build(table)
		centre, reach := point(), int32(r.IntN(spread+1)-1)
		want := slices.DeleteFunc(slices.Clone(table), func(e game.Entity) bool {
			return e.Secret || !e.Everywhere && entity.Distance(centre, e.Pos) > int64(reach)
		})
		view.Own(&index, 0, centre, reach, nil)
		if !slices.Equal(view.Table(), want) {
			t.Fatalf("seed %d: the index does not give the %d entities that are within %d", seed, len(want), reach)
		}
	}
}

func TestWhatIsSeenAcrossABorder(t *testing.T) {
	var seat0 game.Seats
	seat0.Add(0)
	var own, next Index
	own.Build([]game.Entity{{ID: 1, Kind: 1}, {ID: 2, Kind: 1}})
	next.Build([]game.Entity{
		{ID: 1, Kind: 2},
		{ID: 2, Kind: 2, Avatar: true, Vel: game.Vec{X: 3}},
		{ID: 3, Secret: true, SeenBy: seat0},
		{ID: 4, Everywhere: true},
		{ID: 5, Pos: game.Vec{Y: 11}},
	})
	var view View
	view.Next(&next, 2, game.Vec{}, 10)
	view.Own(&own, 0, game.Vec{}, 10, nil)
	want := []game.Entity{{ID: 1, Kind: 1}, {ID: 2, Kind: 2, Owner: game.Nobody, Pos: game.Vec{X: 6}, Vel: game.Vec{X: 3}}}
	if got := view.Table(); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
