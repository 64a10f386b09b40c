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
//  4. The server's own actions are delayed alike: they too go through Zone.Submit.
//  5. It is late if it took longer than the playout delay: late, below.
//  6. A bucket is executed when its period ends: due, below; in seat order: world.advance.
//  7. A peer with no action in a bucket repeats its last input: world.advance keeps its controls.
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
	// A gateway timestamps a packet only when it reads its socket, which it does before every tick.
	// That wait inflates the measured uplink, but never makes an action miss its bucket. MiMaze's rule
	// would still drop such an action.
	polling := 4 * time.Millisecond
	if c.DropLate {
		polling = 0
	}
	return min(max(sorted[(len(sorted)-1)/2]-polling, 1), limit)
}
