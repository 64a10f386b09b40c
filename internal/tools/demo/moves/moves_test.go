package moves

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/wasm"
)

func TestTheModulesMoveExactlyAsTheGamesDo(t *testing.T) {
	for _, g := range []game.Game{arena.Game, plaza.V2} {
		m, err := wasm.Compile(For([]game.Game{g})[g.Name+".wasm"])
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = m.Close() })
		move, err := m.Game().NewMove(game.Setup{})
		if own := m.Game(); err != nil || own.Name != g.Name || own.Version != g.Version || own.Reckoning != g.Reckoning {
			t.Fatalf("the module of %s is %+v, %v", g.Name, own, err)
		}
		r := game.Rand(1)
		number := func() int32 { return int32(r.Uint64()) >> r.IntN(32) }
		vec := func() game.Vec { return game.Vec{X: number(), Y: number(), Z: number()} }
		for range 2000 {
			e := game.Entity{ID: 9, Kind: 2, Owner: 3, Pos: vec(), Vel: vec(), Acc: vec(), Angle: game.Angle(r.Uint64()), Avatar: true}
			for i := range e.Fields {
				e.Fields[i] = number()
			}
			extras := game.Extras{ID: e.ID, Text: "name"[:r.IntN(5)]}
			if r.IntN(2) == 0 {
				extras.More, extras.Private = game.NumbersOf(1, 2), game.NumbersOf(3)
				e.SeenBy.Add(7)
			}
			tick := []time.Duration{time.Millisecond, 16667 * time.Microsecond, 40 * time.Millisecond, time.Second}[r.IntN(4)]
			for range 20 {
				c := game.Controls{Buttons: uint32(r.Uint64())}
				for range r.IntN(8) {
					c.Data = append(c.Data, byte(r.Uint64()))
				}
				before, got, gotExtras := e, e, extras
				g.Move(&e, c, tick)
				if move(&got, &gotExtras, c, tick); got != e || gotExtras != extras {
					t.Fatalf("%s moves %+v under %v for %v\n  to %+v, and its module\n  to %+v: run tools/generate", g.Name, before, c, tick, e, got)
				}
			}
		}
	}
}
