package bots

import (
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
)

// No frame can beat the round trip to the node, so a median below it has come over the mesh.
func TestRemoteCountsWhatComesOverTheMesh(t *testing.T) {
	var s api.Settings
	s.Topology, s.Replication = "mesh", "state"
	r := soundUntil(t, single(t), Options{Players: 2, Settings: s, Links: []string{"rtt=400ms"}, MateLink: "rtt=40ms"}, func(p Progress) bool {
		remote := p.Report.Latency.Remote
		return remote.Count >= 10 && remote.P50 < 400
	})
	if l := r.Latency; l.Remote.P50 < 20 || l.Confirm.P50 < 400 {
		t.Errorf("%v", r)
	}
}
