package sim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/sim"
)

// Nine matches have a player on each of three nodes.
func TestTwoNodesExchangeAFewMessagesInATickForAllTheirMatches(t *testing.T) {
	c, err := sim.NewCluster(sim.ClusterConfig{Seed: 1, Games: protocol.Games{arena.Game}, Nodes: 3})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	var matches []*sim.Match
	for i := range 9 {
		settings := api.Settings{Game: arena.Game.Name, Options: []byte(endless), MinPlayers: new(3)}
		c.Create(api.Create{ID: fmt.Sprint("m", i), Settings: settings}, func(m *sim.Match) {
			matches = append(matches, m)
			for node := range 3 {
				m.Join(sim.Player{Link: parse(t, steadyLink), Node: node})
			}
		})
		c.Run(53 * ms) // so that they would begin in different phases
	}
	c.Run(2 * time.Second)
	for _, m := range matches {
		playAll(m, time.Second)
	}
	sent := map[string]int{}
	c.OnPublish = func(_ *sim.Node, subject string) { sent[strings.Join(strings.Split(subject, ".")[1:3], ".")]++ }
	c.Run(time.Second)
	c.OnPublish = nil
	const pairs, ticks = 6, 25
	t.Log(sent)
	if frames, others := sent["node.frames"], sent["node.actor"]; len(matches) != 9 || len(sent) != 2 || frames > pairs*(ticks+1) || others > pairs*(2*ticks+15) {
		t.Errorf("in a second of %d matches, the nodes sent %v", len(matches), sent)
	}
	for _, m := range matches {
		finish(t, m)
	}
}

func TestPacketsThatWaitForAZoneOnAnotherNodeAreInTimeForItsTick(t *testing.T) {
	for _, between := range []time.Duration{0, 3 * ms, 40 * ms} {
		t.Run(between.String(), func(t *testing.T) {
			var took []time.Duration
			confirmed := func(now time.Duration, p player.Progress) {
				if p.Stage == player.Confirmed {
					took = append(took, now-p.Issued)
				}
			}
			link := parse(t, "rtt=20ms")
			m := start(t, sim.Config{}, sim.Player{Link: link}, sim.Player{Link: link, Hooks: player.Hooks{Action: confirmed}})
			m.Network.Slow(m.Nodes[0].Host, m.Nodes[1].Host, between, time.Minute)
			m.Network.Slow(m.Nodes[1].Host, m.Nodes[0].Host, between, time.Minute)
			m.Run(3 * time.Second)
			playAll(m, 5*time.Second)
			m.Run(5 * time.Second)
			// One that just misses a tick waits for the next. The 5 ms are the way between the nodes, and its margin.
			if limit := 20*ms + m.Zone().Tick + 2*between + 5*ms; len(took) < 50 || slices.Max(took) > limit {
				t.Errorf("the slowest of %d actions took %v, and the limit is %v", len(took), slices.Max(took), limit)
			}
			finish(t, m)
		})
	}
}
