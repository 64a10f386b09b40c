package sim_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/network"
)

func twoSlots(t *testing.T) *sim.Cluster {
	return startCluster(t, sim.ClusterConfig{Seed: 1, Games: protocol.Games{relay.Game}, Nodes: 2, MaxMatches: 1})
}

// slowLastSlot fills one of two nodes. The other begins to make the next match, is then drained, and reaches the store
// only after 2.5 s.
func slowLastSlot(c *sim.Cluster, full *sim.Node) (slow *sim.Node) {
	slow = c.Nodes[1-slices.Index(c.Nodes, full)]
	var both []*sim.Match
	for _, id := range []string{"one", "two"} {
		both = append(both, c.Create(api.Create{ID: id, Settings: api.Settings{Game: relay.Game.Name}}, func(*sim.Match) {}))
		c.Run(time.Second)
	}
	both[slices.IndexFunc(both, func(m *sim.Match) bool { return m.Owner() == slow })].End()
	c.Run(10 * time.Second)
	for store := len(c.Nodes); store < c.Network.Hosts(); store++ {
		c.Network.Stall(slow.Host, network.Host(store), 2500*ms)
	}
	c.Every(10*ms, func() bool {
		zones, _ := slow.Load()
		if zones > 0 {
			slow.Drain(time.Second)
		}
		return zones == 0
	})
	return slow
}

func createCode(c *sim.Cluster, id string) (code string) {
	told := false
	sim.Call(c, func(ctx context.Context, node *core.Core) (string, error) {
		_, err := node.Matches.Create(ctx, "", api.Create{ID: id, Settings: api.Settings{Game: relay.Game.Name}})
		return api.Code(err), nil
	}, func(answer string, _ error) { code, told = answer, true })
	c.RunUntil(time.Minute, func() bool { return told })
	return code
}

func TestAMatchThatMayYetBeMadeIsNotRefusedAsFull(t *testing.T) {
	for _, id := range []string{"", "named"} {
		c := twoSlots(t)
		slow := slowLastSlot(c, c.Nodes[0])
		code := createCode(c, id)
		c.Run(4 * time.Second)
		if made, _ := slow.Load(); made != 1 || code != api.Timeout {
			t.Errorf("id %q: the backend is told %q, and %d matches are made", id, code, made)
		}
		if code := createCode(c, "another"); code != protocol.Full {
			t.Errorf("id %q: with no room, the backend is told %q", id, code)
		}
	}
}

func TestTicketsWaitForTheMatchThatMayYetBeMadeForThem(t *testing.T) {
	c := twoSlots(t)
	enter(c, duel("a", 0))
	slowLastSlot(c, c.QueueOwner())
	enter(c, duel("b", 0))
	c.Run(5 * time.Second)
	if got := c.FinishTickets(10 * time.Second); got["matched"] != 2 {
		t.Errorf("the outcomes are %v", got)
	}
}
