package bots

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
)

// The round trip to the node is far above any delay of a busy machine, and no frame can beat it.
func TestRemoteCountsWhatComesOverTheMesh(t *testing.T) {
	var s api.Settings
	s.Topology, s.Replication = "mesh", "state"
	r := sound(t, single(t), Options{Players: 2, Duration: 6 * time.Second, Settings: s, Links: []string{"rtt=400ms"}, MateLink: "rtt=40ms"}, nil)
	if l := r.Latency; l.Remote.P50 < 20 || l.Remote.P50 >= 400 || l.Confirm.P50 < 400 {
		t.Errorf("%v", r)
	}
}
