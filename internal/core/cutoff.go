package core

import (
	"context"
	"time"
)

const (
	cutOffEvery = 100 * time.Millisecond
	cutOffAfter = 4 // checks
	// The players are told again and again, for those who have connected since.
	resupplyEvery = time.Second
)

// watchCutOff sends the players to other nodes while this one cannot reach the store. Its matches are
// going on elsewhere, but a client leaves by itself only a gateway that is silent, and would lose its
// seat here. A false alarm costs nothing: a client stays until another node has welcomed it.
func (c *Core) watchCutOff(ctx context.Context) {
	clock := c.Env.Scheduler
	var quietUntil time.Duration
	for checks, began := 0, clock.Now(); clock.Sleep(ctx, cutOffEvery); began = clock.Now() {
		// A node that is short of CPU misses heartbeats too, and moving its players would only add to the load.
		if clock.Now()-began > 2*cutOffEvery || c.Gateway.Len() == 0 || c.config.Reachable(c.config.Cluster.Heard()) {
			checks = 0
			continue
		}
		checks++
		if checks == cutOffAfter {
			c.Env.Log.Warn("the store is out of reach, so the players are sent to other nodes", "peers", c.Gateway.Len())
		}
		if checks >= cutOffAfter && clock.Now() > quietUntil {
			quietUntil = clock.Now() + resupplyEvery
			c.Gateway.Resupply(true)
		}
	}
}
