package tests

import (
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
)

func TestATraceEndsWhenAnotherPlayerDraws(t *testing.T) {
	t.Parallel()
	c := collect(t)
	r := startCluster(t, 3, node.Config{OTLP: c.url, TraceSample: 1})
	r.create("drawn", "arena", `"max_defer": "10s"`)
	ada := r.timer(r.joinVia(api.Join{ID: "drawn", Player: "ada", Via: r.nodes[0].Name()}), tracedRTT)
	r.timer(r.joinVia(api.Join{ID: "drawn", Player: "bob", Via: r.nodes[1].Name()}), 3*tracedRTT)
	var traces []trace
	r.await("ten traces with the other player's spans", func() bool {
		ada.play()
		traces = slices.DeleteFunc(c.all(), func(t trace) bool {
			return t.named("command") == nil || t.named("remote") == nil || t.named("remote.interpolation") == nil
		})
		return len(traces) >= 10
	})
	var took []time.Duration
	for _, trace := range traces {
		root, remote, wait := trace.named("command"), trace.named("remote"), trace.named("remote.interpolation")
		if remote.parent != root.id || wait.parent != remote.id || remote.start.Sub(root.start).Abs() > time.Microsecond ||
			!wait.end.Equal(remote.end) || wait.start.Before(remote.start) || wait.took() < 0 || remote.tags["tickmesh.viewer"] != "1" {
			t.Errorf("under %+v are %+v and %+v", root, remote, wait)
		}
		took = append(took, remote.took())
	}
	// It takes Ada's uplink, Bob's downlink, and at least three quarters of a tick in his buffer.
	if slices.Sort(took); took[len(took)/2] < 2*tracedRTT+30*time.Millisecond {
		t.Errorf("Bob drew Ada's commands after %v", took)
	}
}
