package sim_test

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/internal/sim"
)

// loaded returns the CPU of nodes that all have a load.
func loaded(load *float64) func(*sim.Node) capacity.Reading {
	return func(*sim.Node) capacity.Reading { return capacity.Reading{Cores: 1, Loop: *load} }
}

func TestANodeThatIsShortOfCPUTakesAPlayerBackAndSendsItLess(t *testing.T) {
	t.Parallel()
	load := 0.0
	m := start(t, sim.Config{StateReplication: true, CPU: loaded(&load)}, sim.Player{Link: parse(t, steadyLink)})
	ann := m.Clients[0]
	expect := func(when string, perSecond int) {
		t.Helper()
		before := ann.Session.Stats.HashesChecked
		m.Run(2 * time.Second)
		if got := (ann.Session.Stats.HashesChecked - before) / 2; got < perSecond-1 || got > perSecond+1 {
			t.Errorf("%s it gets %d updates of its entities a second", when, got)
		}
	}
	load = 1
	m.Run(5 * time.Second)
	expect("at first", 12)
	m.Crash(time.Minute)
	await(t, m.Cluster, "the player to come back", 5*time.Second, func() bool { return ann.Reconnects() > 0 })
	m.Run(time.Second)
	expect("after a failover", 12)
	load = 0
	m.Run(2 * time.Second)
	expect("in the end", 25)
	finish(t, m)
}

func TestAPlayerFollowsItsZoneToAFullNodeButNotIntoOverload(t *testing.T) {
	t.Parallel()
	load := 0.0
	m := start(t, sim.Config{CPU: loaded(&load)}, sim.Player{Link: parse(t, steadyLink), Follows: true})
	ann := m.Clients[0]
	load = 0.9
	m.Run(6 * time.Second)
	m.HandOver()
	m.Run(4 * time.Second)
	if beside(ann) || ann.Moves > 0 {
		t.Errorf("it was asked to move %d times, and is on %s", ann.Moves, ann.Gateway().Name)
	}
	load = 0.7
	await(t, m.Cluster, "the move", 10*time.Second, func() bool { return beside(ann) })
	finish(t, m)
}
