package node

import (
	"context"
	"time"

	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

const (
	cutOffEvery = 100 * time.Millisecond
	cutOffAfter = 4 // looks
	// The players are told again and again, for those who have connected since.
	resupplyEvery = time.Second
)

// watchCutOff sends the players to other nodes while this one cannot reach the store. Its matches are
// going on elsewhere, but a client leaves by itself only a gateway that is silent, and would lose its
// seat here. A false alarm costs nothing: a client stays until another node has welcomed it.
func (n *Node) watchCutOff(ctx context.Context) {
	var toldAt time.Time
	for looks := 0; ; {
		began := time.Now()
		if !retry.Sleep(ctx, cutOffEvery) {
			return
		}
		// A node that is short of CPU misses heartbeats too, and moving its players would only add to the load.
		if time.Since(began) > 2*cutOffEvery || n.gateway.Len() == 0 || n.store.Reachable(n.cluster.Heard()) {
			looks = 0
			continue
		}
		if looks++; looks == cutOffAfter {
			n.env.Log.Warn("the store is out of reach, so the players are sent to other nodes", "peers", n.gateway.Len())
		}
		if looks >= cutOffAfter && time.Since(toldAt) > resupplyEvery {
			toldAt = time.Now()
			n.gateway.Resupply(true)
		}
	}
}
