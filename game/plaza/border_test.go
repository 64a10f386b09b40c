package plaza_test

import (
	"fmt"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/plaza"
)

// missed has a player wander over four zones, dropping what it finds. It counts the ticks in which the player is
// within a distance of an item of another zone, which it cannot pick up, and the items that it has taken.
func missed(t *testing.T, g game.Game, metres int, distance int32) (misses, taken int) {
	zones := map[string]game.State{}
	for _, name := range []string{"main", "x1y0", "x0y1", "x1y1"} {
		zones[name] = zoneOf(t, g, name, fmt.Sprintf(`{"grid": 2, "metres": %d, "items": 10}`, metres))
	}
	r, here, joins := game.Rand(1), "main", []game.Join{{Visitor: 1}}
	for range 10_000 {
		step := game.Step{Joins: joins, Inputs: []game.Input{{Controls: plaza.Controls(20, 0, int8(r.IntN(13)-6), false)}}}
		if r.IntN(10) == 0 {
			step.Commands = []game.Command{{Data: []byte(plaza.CommandGive)}}
		}
		zones[here].Step(&step)
		for _, e := range step.Events {
			if e.Kind == "took" {
				taken++
			}
		}
		if joins = nil; len(step.Transfers) > 0 {
			here, joins = step.Transfers[0].Zone, []game.Join{{Visitor: 1, From: here, Data: step.Transfers[0].Carry}}
			continue
		}
		me := players(zones[here])[0].Pos
		for name, zone := range zones {
			for _, e := range zone.(game.Viewer).View(nil) {
				if name != here && e.Kind == plaza.KindItem && max(e.Pos.X-me.X, me.X-e.Pos.X, e.Pos.Y-me.Y, me.Y-e.Pos.Y) <= distance {
					misses++
				}
			}
		}
	}
	return misses, taken
}

func TestAnItemWithinReachIsInThePlayersZone(t *testing.T) {
	// The smallest zones have no room for the whole reach, but an item that is stood on is still taken.
	for metres, distance := range map[int]int32{2: plaza.Metre / 3, 4: plaza.Metre, 10: plaza.Metre} {
		if misses, taken := missed(t, plaza.V2, metres, distance); misses > 0 || taken < 20 {
			t.Errorf("in zones of %d m the player takes %d items, and misses one in %d ticks", metres, taken, misses)
		}
		if misses, _ := missed(t, plaza.Game, metres, distance); misses == 0 {
			t.Errorf("in zones of %d m the walk misses no item in version 1 either, so it proves nothing", metres)
		}
	}
}
