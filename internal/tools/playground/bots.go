package playground

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

// keepAway is the distance from which a bot likes to shoot.
const keepAway = 7 * arena.Metre

// A behaviour looks at the view every so often, and acts.
type behaviour func(c *client.Client, view []client.Drawn) error

// keepBot keeps a bot in a match, as a UDP client like any other, until ctx ends.
func (p *playground) keepBot(ctx context.Context, join api.Join, s scene) {
	for ok := true; ok; ok = retry.Sleep(ctx, time.Second) {
		seat, err := repeat(ctx, p.api.Join, join)
		if err != nil {
			continue
		}
		c, err := client.Connect(ctx, seat.Token, client.Options{Games: []game.Game{s.game}})
		if err != nil {
			continue
		}
		think := s.behaviour()
		var view []client.Drawn
		for err == nil && retry.Sleep(ctx, s.reaction) {
			view = c.View(view[:0])
			err = think(c, view)
		}
		_ = c.Close()
	}
}

// A bot circles its nearest enemy, and shoots in bursts.
type bot struct {
	seat   game.Seat
	side   int8
	firing bool
}

func fight() behaviour {
	var b bot
	return func(c *client.Client, view []client.Drawn) error {
		b.seat = c.Info().Seat
		_, err := c.Input(b.decide(view))
		return err
	}
}

func (b *bot) decide(view []client.Drawn) game.Controls {
	i := slices.IndexFunc(view, func(e client.Drawn) bool { return e.State.AvatarOf(b.seat) })
	if i < 0 {
		return arena.Controls(0, 0, 0, false)
	}
	me := view[i]
	distance, bearing := math.Inf(1), 0.0
	for _, e := range view {
		d := math.Hypot(e.X-me.X, e.Y-me.Y)
		if e.State.Kind == arena.KindPlayer && e.State.Owner != b.seat && e.State.Fields[arena.FieldHealth] > 0 && d < distance {
			distance, bearing = d, math.Remainder(math.Atan2(e.Y-me.Y, e.X-me.X)-me.Angle, 2*math.Pi)
		}
	}
	if b.side == 0 || rand.IntN(14) == 0 {
		b.side = int8(2*rand.IntN(2)-1) * arena.MaxSide * 2 / 3
	}
	if rand.IntN(6) == 0 {
		b.firing = rand.IntN(5) < 2
	}
	var forward int8
	if !math.IsInf(distance, 1) {
		forward = int8(min(max((distance-keepAway)/arena.Metre*12, -30), 36))
	}
	turn := int8(min(max(math.Round(bearing*6), -5), 5))
	return arena.Controls(forward, b.side, turn, b.firing && math.Abs(bearing) < 0.5 && !math.IsInf(distance, 1))
}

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
