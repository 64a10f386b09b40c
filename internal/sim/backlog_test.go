package sim_test

import (
	"context"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/zones"
)

func TestANodeBoundsWhatAllItsPlayersHaveQueued(t *testing.T) {
	t.Parallel()
	const players, events, size = 48, 10, 4000 // each alone may have 1 MiB
	loud := false
	g := arenaWith(func(s *game.Step) {
		for i := 0; loud && i < events; i++ {
			s.Emit(game.Event{Kind: "wind", Seat: game.Nobody, Data: make([]byte, size)})
		}
	})
	m := create(t, sim.Config{Game: *g, Options: endless, Zone: zones.Config{Mode: zones.Bucket}, StateReplication: true, Nodes: 1, Seed: 1, MinPlayers: players})
	for range players {
		m.Join(sim.Player{Link: parse(t, "rtt=20ms")})
	}
	var node *core.Core
	sim.Call(m.Cluster, func(_ context.Context, n *core.Core) (*core.Core, error) { return n, nil }, func(n *core.Core, _ error) { node = n })
	if !m.Started(time.Minute) {
		t.Fatal("the match does not start")
	}
	m.Nodes[0].CutPlayers(1200 * ms)
	loud = true
	most := 0
	m.RunUntil(1100*ms, func() bool {
		most = max(most, node.Gateway.Backlog())
		return false
	})
	loud = false
	if most < actors.MaxBacklog || most > actors.MaxBacklog+2*players*events*size {
		t.Errorf("the node has queued %d bytes", most)
	}
	if !m.RunUntil(30*time.Second, func() bool { return node.Gateway.Backlog() == 0 }) {
		t.Errorf("%d bytes are still counted", node.Gateway.Backlog())
	}
	finish(t, m)
	for _, c := range m.Clients {
		if counts(m, c)[zones.Leave] > 0 {
			t.Errorf("the player in seat %d has lost it", c.Seat())
		}
	}
}
