package mesh_test

import (
	"math"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/mesh"
)

func TestALinkFollowsAMateFromZoneToZone(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, `"topology": "mesh", "game": "plaza", "options": {"grid": 2, "metres": 4}`)
	ann, bob := r.join("ann", "red", 0, client.Options{}), r.join("bob", "red", 0, client.Options{})
	anns, bobs := r.mesh(ann, mesh.Options{}), r.mesh(bob, mesh.Options{})
	r.linked(anns, "bob")
	r.linked(bobs, "ann")

	avatar := func(c *client.Client) (own client.Drawn) {
		testkit.Await(t, "an avatar", func() bool {
			view := c.View(nil)
			i := slices.IndexFunc(view, func(e client.Drawn) bool { return e.State.AvatarOf(c.Info().Seat) })
			if i >= 0 {
				own = view[i]
			}
			return i >= 0
		})
		return own
	}
	// walk takes ann to the middle of bob's zone, or of the one beside it.
	const side = 4 * plaza.Metre
	walk := func(together bool) {
		home := avatar(bob)
		x, y := (math.Floor(home.X/side)+0.5)*side, (math.Floor(home.Y/side)+0.5)*side
		if !together {
			x = 2*side - x
		}
		testkit.Await(t, "a change of zone", func() bool {
			at := avatar(ann)
			speed, bearing := min(math.Hypot(x-at.X, y-at.Y)/plaza.Metre*20, 50), math.Atan2(y-at.Y, x-at.X)-at.Angle
			if speed < 15 {
				speed = 0
			}
			must(ann.Input(plaza.Controls(int8(speed*math.Cos(bearing)), int8(-speed*math.Sin(bearing)), 0, false)))
			return speed == 0 && (ann.Info().Zone == bob.Info().Zone) == together
		})
	}
	for _, together := range []bool{true, false} {
		walk(together)
		seat := game.Nobody
		if together {
			seat = ann.Info().Seat
		}
		testkit.Await(t, "her seat", func() bool {
			return slices.ContainsFunc(bobs.Info().Mates, func(m mesh.Mate) bool { return m.Seat == seat })
		})
		for _, m := range []*mesh.Mesh{anns, bobs} {
			before := m.Info().Positions
			testkit.Await(t, "positions", func() bool { return m.Info().Positions > before+10 })
		}
	}
}
