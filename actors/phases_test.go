package actors

import (
	"slices"
	"testing"
	"time"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestZonesFillOnePhaseBeforeTheNext(t *testing.T) {
	const tick = 16 * time.Millisecond
	all, spec := &phases{seats: map[phase]int{}}, &pb.Spec{Tick: tick.Microseconds()}
	var claims []*phaseClaim
	var offsets []int64
	take := func(players int) {
		c, from := &phaseClaim{phases: all}, time.Duration(len(claims))*tick/2
		at := c.take(from, spec, players)
		if at < from || at >= from+tick {
			t.Errorf("a zone that could start at %v starts at %v", from, at)
		}
		claims, offsets = append(claims, c), append(offsets, (at%tick).Milliseconds())
	}
	for _, players := range []int{100, 60, 1, 150, 20, 20} { // the last two fit in neither
		take(players)
	}
	claims[0].release()
	take(80)
	if want := []int64{0, 0, 8, 8, 8, 0, 0}; !slices.Equal(offsets, want) {
		t.Errorf("their phases are %v, want %v", offsets, want)
	}
}

// ready is a cluster in which every node takes players, but the one named "full".
type ready struct {
	Tokens
	asked int
}

func (r *ready) Accepts(node string, _ bool) bool {
	r.asked++
	return node != "full"
}

func TestPlayersThatANodeAsksToMoveAtOnce(t *testing.T) {
	env, _, _ := openEnv(t, stalled{})
	cluster := new(ready)
	g, moved := NewGateway(t.Context(), env, cluster), map[string]int{}
	for range 100 {
		for _, node := range []string{"full", "other"} {
			if g.beginMove(node, false) {
				moved[node]++
			}
		}
	}
	if moved["full"] != 0 || moved["other"] != 49 || cluster.asked != 50 {
		t.Errorf("%v are moved, and the cluster is asked %d times", moved, cluster.asked)
	}
}
