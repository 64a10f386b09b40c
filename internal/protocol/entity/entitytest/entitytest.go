// Package entitytest makes entity tables for the tests of the packages that carry and draw them.
package entitytest

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
)

// Tick is the length of a tick in Arena.
const Tick = 40 * time.Millisecond

// Play is a match, indexed by tick.
type Play struct {
	Tables [][]game.Entity
	Inputs [][]game.Input
}

// Arena plays 8 players with a model of human hands: they hold a direction and the trigger for about
// half a second, and turn in uneven bursts, so that about half of all inputs differ from the last.
func Arena(seed uint64, ticks int) Play {
	r := game.Rand(seed)
	var hands [8]struct {
		forward, side, sweep int8
		fire                 bool
	}
	return Replay(seed, ticks, func(_ game.Tick, seat game.Seat) game.Controls {
		h := &hands[seat]
		if r.IntN(10) == 0 {
			h.forward = [...]int8{0, 0, 50, 50, 25, -50}[r.IntN(6)]
		}
		if r.IntN(10) == 0 {
			h.side = [...]int8{0, 0, 40, -40}[r.IntN(4)]
		}
		if r.IntN(15) == 0 {
			h.fire = r.IntN(3) == 0
		}
		if r.IntN(8) == 0 {
			h.sweep = [...]int8{0, 0, 0, 1, -1, 2, -2}[r.IntN(7)]
		}
		return arena.Controls(h.forward, h.side, h.sweep*int8(r.IntN(3)), h.fire)
	})
}

// Replay plays arena with 8 players, who join in tick 1, in two teams, and use the given controls.
func Replay(seed uint64, ticks int, controls func(game.Tick, game.Seat) game.Controls) Play {
	state, err := arena.Game.New(game.Setup{Seed: seed, Tick: Tick, Options: []byte(`{"frags": 0}`)})
	if err != nil {
		panic(err)
	}
	p := Play{make([][]game.Entity, ticks+1), make([][]game.Input, ticks+1)}
	for tick := game.Tick(1); int(tick) <= ticks; tick++ {
		step := game.Step{Tick: tick}
		for seat := range game.Seat(8) {
			if tick == 1 {
				step.Joins = append(step.Joins, game.Join{Seat: seat, Team: [...]string{"red", "blue"}[seat%2]})
			}
			step.Inputs = append(step.Inputs, game.Input{Seat: seat, Controls: controls(tick, seat)})
		}
		state.Step(&step)
		p.Tables[tick], p.Inputs[tick] = state.(game.Viewer).View(nil), step.Inputs
	}
	return p
}

// Churn returns the table after old in a world of 24 IDs, in which anything can appear, vanish, hide
// or take any value, the extremes included. Entity 0 is the avatar of seat 0, while it exists.
func Churn(r *game.Rand, old []game.Entity) (table []game.Entity) {
	number := func() int32 {
		return [...]int32{0, 1, -1, 1<<31 - 1, -1 << 31, int32(r.Uint64()), int32(r.IntN(600) - 300)}[r.IntN(7)]
	}
	for i := range game.EntityID(24) {
		e := game.Entity{ID: i * i * i}
		if i == 23 {
			e.ID = 1<<32 - 1
		}
		exists := len(old) > 0 && old[0].ID == e.ID
		if exists {
			e, old = old[0], old[1:]
			e.Coast(1)
		}
		if exists == (r.IntN(30) == 0) {
			continue
		}
		switch r.IntN(24) {
		case 0:
			e.Pos = game.Vec{X: number(), Y: number(), Z: number()}
		case 1:
			e.Vel = game.Vec{X: number(), Y: number(), Z: number()}
		case 2:
			e.Acc = game.Vec{X: number(), Y: number(), Z: number()}
		case 3:
			e.Fields[r.IntN(game.EntityFields)] = number()
		case 4:
			e.Kind, e.Angle, e.Teleports = uint16(number()), game.Angle(number()), uint8(number())
		case 5:
			e.Owner, e.Priority = game.Seat(number()), uint8(number())
		case 6:
			e.Secret, e.SeenBy = r.IntN(2) == 0, game.Seats{}
			e.SeenBy.Add(game.Seat(number()))
		case 7:
			e.Pos.X += int32(r.IntN(41) - 20)
		}
		if i == 0 {
			e.Owner, e.Avatar = 0, true
		}
		table = append(table, e)
	}
	return table
}
