package lab_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/lab"
)

func TestAMeshHalvesRemoteLatency(t *testing.T) {
	for _, state := range []bool{true, false} {
		r := compare(t, lab.Config{StateReplication: state, Players: 4, Duration: 15 * time.Second,
			Links: []string{"rtt=100ms"}, Mesh: true, MateLink: "rtt=20ms"})
		if len(r.MeshRuns) != len(r.Runs) || !strings.Contains(r.String(), "timewarp, mesh") {
			t.Fatalf("not every scheme was played both ways:\n%v", r)
		}
		for i, mesh := range r.MeshRuns {
			// Neither can beat the way that it takes.
			if over, through := mesh.Latency.Remote.P50, r.Runs[i].Latency.Remote.P50; over > through/2 || over < 10 || through < 100 || mesh.MeshBytes == 0 {
				t.Errorf("%s: %.0f ms over the mesh, and %.0f through the cluster", mesh.Mode, over, through)
			}
		}
	}
}
