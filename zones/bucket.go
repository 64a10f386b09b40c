package zones

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// bucket is the scheme of MiMaze (Gautier, Diot and Kurose). Its eight steps:
//
//  1. Peers synchronize their clocks, and all start together: package clocksync.
//  2. Time is cut into buckets of one tick, and an action is stamped: Config.TickAt, Action.Sent.
//  3. It goes into the bucket that lies one playout delay after its own: Pace.Place.
//  4. The master's own actions are delayed alike: they too go through Zone.Submit.
//  5. It is late if it took longer than the playout delay: late, below.
//  6. A bucket is executed when its period ends: due, below; in seat order: world.advance.
//  7. A peer with nothing in a bucket goes on as it was going: world.advance keeps its controls.
//  8. Clocks are synchronized again all through the match: package clocksync.
type bucket struct{}

func (bucket) late(z *Zone, a Action, tick game.Tick) bool {
	playout := z.config.Playout
	if playout == 0 {
		playout = z.config.End(tick - z.config.TickAt(a.Sent))
	}
	return a.Arrived-a.Sent > playout || tick <= z.shown
}

func (bucket) open(z *Zone) game.Tick { return z.shown + 1 }

func (bucket) due(z *Zone, now time.Duration) (shown, sealed game.Tick) {
	over := z.ticksOver(now)
	return over, over
}

// uplink is the median peer's, so that one bad link does not delay everybody.
func (bucket) uplink(c Config, sorted []time.Duration) time.Duration {
	const limit = 200 * time.Millisecond
	// A gateway notes an arrival when it next reads its socket, which it does before every tick. So
	// that much of a measured uplink makes no action miss its bucket. The classic rule would drop
	// such an action all the same.
	polling := 4 * time.Millisecond
	if c.DropLate {
		polling = 0
	}
	return min(max(sorted[(len(sorted)-1)/2]-polling, 1), limit)
}
