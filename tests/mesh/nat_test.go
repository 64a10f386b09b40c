//go:build faults && linux

package mesh

import (
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
)

func settings(game, mode, replication string) (s api.Settings) {
	s.Game, s.Mode, s.Replication = game, mode, replication
	if mode == "lockstep" {
		s.Playout, s.Timeout = "200ms", "10s" // as for players who are far from the node
	}
	return s
}

func TestPortPreservingNATsConnectDirectly(t *testing.T) {
	r := newRig(t, settings("arena", "timewarp", "state"))
	ann, bob := r.goPlayer("ann", preserving), r.goPlayer("bob", preserving)
	ann.hears("bob")
	bob.hears("ann")
	ann.gains("positions", 40, positions)
	bob.gains("positions", 40, positions)
	finish(ann, bob)
}

func TestRandomPortNATsFallBack(t *testing.T) {
	r := newRig(t, settings("arena", "timewarp", "state"))
	ann, bob := r.goPlayer("ann", random), r.goPlayer("bob", random)
	for _, p := range []*player{ann, bob} {
		p.await("the other's probes", func(report) bool { return p.turnedAway() >= 5 })
	}
	ann.gains("bob's movement, for longer than a call may take", 220, moves)
	for _, p := range []*player{ann, bob} {
		p.await("its mate, and its movement", func(r report) bool { return len(r.Mates) == 1 && r.Moves >= 100 })
	}
	finish(ann, bob)
	for _, p := range []*player{ann, bob} {
		if p.report().Received > 0 {
			t.Errorf("%s should see its mate through the cluster alone", p.name)
		}
	}
}

func TestACutPathCostsNoCommand(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"timewarp", "lockstep"} {
		t.Run(mode, func(t *testing.T) {
			r := newRig(t, settings("arena", mode, "inputs"))
			ann, bob := r.goPlayer("ann", preserving), r.goPlayer("bob", preserving)
			ann.gains("inputs", 40, inputs)
			ann.cut(bob.home)
			ann.hears()
			bob.hears()
			ann.gains("a report from after the cut", 5, moves)
			before := ann.report().Received
			ann.gains("bob's movement, for longer than a link is kept", 70, moves)
			if ann.report().Received != before {
				t.Error("the path was not cut")
			}
			ann.heal()
			ann.hears("bob")
			ann.gains("inputs", 20, inputs)
			finish(ann, bob)
		})
	}
}

// A newcomer calls those who are there, so here browsers call, and in the next test a Go client does.
func TestBrowsersAndAGoClientExchangePositions(t *testing.T) {
	r := newRig(t, settings("arena", "timewarp", "state"))
	ann := r.goPlayer("ann", preserving)
	ann.await("the match", playing)
	web := r.browser("web", preserving)
	web.await("the match", playing)
	web.hears("ann")
	ann.gains("positions", 40, positions)
	web.gains("positions", 40, positions)
	bob := r.browser("bob", preserving)
	bob.await("the match", playing)
	web.hears("ann", "bob")
	bob.hears("ann", "web")
	web.cut(ann.home)
	web.hears("bob")
	web.gains("positions", 20, positions)
	finish(ann, bob, web)
}

func TestABrowserAndAGoClientRunLockstepAhead(t *testing.T) {
	r := newRig(t, settings("relay", "lockstep", "inputs"))
	web := r.browser("web", preserving)
	web.await("the match", playing)
	ann := r.goPlayer("ann", preserving)
	for _, p := range []*player{ann, web} {
		p.gains("inputs", 40, inputs)
		p.gains("ticks that the zone has not shown", 20, ahead)
	}
	finish(ann, web)
}
