package core

import (
	"context"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
)

const (
	cutOffEvery = 100 * time.Millisecond
	cutOffAfter = 4 // checks
	// The players are told again and again, for those who have connected since.
	resupplyEvery = time.Second
)

// cutOffWatch sends the players to other nodes while this one cannot reach the store. Its matches are
// going on elsewhere, but a client leaves by itself only a gateway that is silent, and would lose its
// seat here. A false alarm costs nothing: a client stays until another node has welcomed it.
type cutOffWatch struct {
	env       *actors.Env
	cluster   *cluster.Cluster
	gateway   *actors.Gateway
	reachable func(heard []string) bool
}

func (w cutOffWatch) run(ctx context.Context) {
	clock := w.env.Scheduler
	var quietUntil time.Duration
	for checks, began := 0, clock.Now(); clock.Sleep(ctx, cutOffEvery); began = clock.Now() {
		// A node that is short of CPU misses heartbeats too, and moving its players would only add to the load.
		if clock.Now()-began > 2*cutOffEvery || w.gateway.Len() == 0 || w.reachable(w.cluster.Heard()) {
			checks = 0
			continue
		}
		checks++
		if checks == cutOffAfter {
			w.env.Log.Warn("the store is out of reach, so the players are sent to other nodes", "peers", w.gateway.Len())
		}
		if checks >= cutOffAfter && clock.Now() > quietUntil {
			quietUntil = clock.Now() + resupplyEvery
			w.gateway.Resupply(true)
		}
	}
}
