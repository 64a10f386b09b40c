package playground

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game/plaza"
)

// stroll is a bot of plaza. It wanders, fetches the items that it passes, and hands them on again.
// Now and then it goes to the duel, and chases an opponent there.
func stroll() behaviour {
	var wander float64
	return func(c *client.Client, view []client.Drawn) error {
		info := c.Info()
		i := slices.IndexFunc(view, func(e client.Drawn) bool { return e.State.AvatarOf(info.Seat) })
		if i < 0 {
			return nil
		}
		me, duelling := view[i], info.Zone == "duel"
		held := me.State.Fields[plaza.FieldItems]
		if rand.IntN(8) == 0 {
			wander = rand.NormFloat64() * 0.2
		}
		distance, bearing := 6.0*plaza.Metre, wander
		for _, e := range view {
			wanted := e.State.Kind == plaza.KindItem && held < 2 ||
				duelling && e.State.Fields[plaza.FieldTeam] != me.State.Fields[plaza.FieldTeam]
			if d := math.Hypot(e.X-me.X, e.Y-me.Y); wanted && d < distance {
				distance, bearing = d, math.Remainder(math.Atan2(e.Y-me.Y, e.X-me.X)-me.Angle, 2*math.Pi)
			}
		}
		_, err := c.Input(plaza.Controls(20, 0, int8(math.Round(bearing*4)), duelling))
		// A stay in the duel lasts about 15 s, and two or three of the thirty are there at a time.
		switch dice := rand.IntN(600); {
		case err != nil:
		case dice == 0 || duelling && dice < 10:
			_, err = c.Command([]byte(plaza.CommandDuel))
		case held > 1 && dice > 570:
			_, err = c.Command([]byte(plaza.CommandGive))
		}
		return err
	}
}
