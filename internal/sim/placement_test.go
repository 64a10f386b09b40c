package sim_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
)

// A placed is a cluster whose matches have slow ticks, since only where they run matters.
type placed struct {
	*testing.T
	*sim.Cluster
	matches []*sim.Match
	public  bool
}

func startPlaced(t *testing.T, config sim.ClusterConfig) *placed {
	config.Seed, config.Games, config.AnyNode = 1, protocol.Games{relay.Game}, true
	c, err := sim.NewCluster(config)
	t.Cleanup(func() {
		c.Close()
		if err := c.Err(); err != nil || t.Failed() {
			t.Error(err, "\n", c.Log())
		}
	})
	if err != nil {
		t.FailNow()
	}
	return &placed{T: t, Cluster: c}
}

func (p *placed) await(what string, limit time.Duration, done func() bool) {
	p.Helper()
	if !p.RunUntil(limit, done) {
		p.Fatalf("no %s within %v; the nodes have %v", what, limit, p.counts())
	}
}

func (p *placed) wait(d time.Duration) { p.RunUntil(d, func() bool { return false }) }

// create makes matches, each with so many seats taken.
func (p *placed) create(matches, seats int, region string) {
	for range matches {
		var made *sim.Match
		id := fmt.Sprint("m", len(p.matches))
		p.Create(api.Create{ID: id, Settings: api.Settings{Game: "relay", Region: region, Public: &p.public, MinPlayers: new(0), IdleTimeout: "1h", Waits: api.Waits{SeatHold: "1h"},
			Scheme: api.Scheme{Mode: "bucket", Tick: "200ms"}}}, func(m *sim.Match) { made = m })
		p.await("match", time.Minute, func() bool { return made != nil })
		p.matches = append(p.matches, made)
		for i := range seats {
			if _, err := answer(p, func(ctx context.Context, n *core.Core) (api.Seat, error) {
				return n.Seats.Join(ctx, "", api.Join{ID: id, Player: fmt.Sprint(i)})
			}); err != nil {
				p.Fatal(err)
			}
		}
		p.wait(time.Second) // for the nodes' figures
	}
}

func answer[R any](p *placed, request sim.Request[R]) (reply R, err error) {
	done := false
	sim.Call(p.Cluster, request, func(r R, e error) { reply, err, done = r, e, true })
	p.await("answer", time.Minute, func() bool { return done })
	return reply, err
}

func (p *placed) refused(region, code, words string) {
	p.Helper()
	_, err := answer(p, func(ctx context.Context, n *core.Core) (api.Match, error) {
		return n.Matches.Create(ctx, "", api.Create{Settings: api.Settings{Game: "relay", Region: region}})
	})
	if api.Code(err) != code || !strings.Contains(fmt.Sprint(err), words) {
		p.Errorf("got %v, want %s with %q", err, code, words)
	}
}

func (p *placed) counts() []int {
	counts := make([]int, len(p.Nodes))
	for _, m := range p.matches {
		counts[m.Owner().Host]++
	}
	return counts
}

func TestAMatchRunsInItsRegionWheneverThatHasANode(t *testing.T) {
	t.Parallel()
	p := startPlaced(t, sim.ClusterConfig{Nodes: 4, Locate: func(node int) (string, string) { return "", []string{"west", "east"}[node/2] }})
	p.create(4, 0, "east")
	p.refused("north", protocol.Invalid, `["east" "west"]`)
	p.refused("no/where", protocol.Invalid, "region")
	has := func(counts ...int) func() bool { return func() bool { return slices.Equal(p.counts(), counts) } }
	p.await("placement in the region", 0, has(0, 0, 2, 2))
	p.Nodes[2].Crash(20*time.Second, false)
	p.await("takeover in the region", 2*time.Second, has(0, 0, 0, 4))
	p.wait(5 * time.Second) // or the matches would be suspected of the crashes
	p.Nodes[3].Crash(time.Hour, true)
	p.await("takeover elsewhere", 2*time.Second, func() bool { return p.counts()[3] == 0 })
	p.await("return", 40*time.Second, has(0, 0, 4, 0))
}

func TestATicketsMatchRunsInItsRegion(t *testing.T) {
	t.Parallel()
	p := startPlaced(t, sim.ClusterConfig{Nodes: 3, Locate: func(node int) (string, string) { return "", fmt.Sprint("r", node) }})
	enter := func(region string) (api.Ticket, error) {
		return answer(p, func(ctx context.Context, n *core.Core) (api.Ticket, error) {
			return n.Tickets.Enter(ctx, "", api.Enter{Ticket: region, Game: "relay", Teams: 1, TeamSize: 1,
				Party: []api.Entrant{{Player: region}}, Settings: &api.Settings{Region: region}})
		})
	}
	if _, err := enter("r9"); api.Code(err) != protocol.Invalid || !strings.Contains(err.Error(), "settings.region") {
		t.Errorf("a ticket for a region without nodes gets %v", err)
	}
	for i, node := range p.Nodes {
		region := fmt.Sprint("r", i)
		_, _ = enter(region)
		p.wait(3 * time.Second)
		ticket, err := enter(region)
		m, _ := answer(p, func(ctx context.Context, n *core.Core) (api.Match, error) {
			return n.Matches.Get(ctx, "", api.Ref{ID: ticket.Match})
		})
		if err != nil || m.Node != node.Name || m.Region != region {
			t.Errorf("the match of %+v is on %q, in %q (%v)", ticket, m.Node, m.Region, err)
		}
	}
}

func TestADeadNodesMatchesLeaveItsFailureDomain(t *testing.T) {
	t.Parallel()
	p := startPlaced(t, sim.ClusterConfig{Nodes: 4, Locate: func(node int) (string, string) { return fmt.Sprint("rack", node/2), "" }})
	p.create(12, 0, "")
	before := p.counts()
	p.Nodes[0].Crash(time.Hour, true)
	p.await("takeover", 2*time.Second, func() bool { return p.counts()[0] == 0 })
	if after := p.counts(); before[0] == 0 || after[1] != before[1] {
		t.Errorf("the nodes had %v, and have %v", before, after)
	}
}

// perSeat is what a node reckons a seat of those matches to take.
const perSeat = 20 * 16e-6

func TestNodesThatStopTogetherDoNotOverloadTheRest(t *testing.T) {
	t.Parallel()
	// The last node has room for some of the others' seats, and not for all.
	other := 0.0
	p := startPlaced(t, sim.ClusterConfig{Nodes: 3, CPU: func(n *sim.Node) capacity.Reading {
		if n.Host == 2 {
			return capacity.Reading{Cores: 1, Loop: other}
		}
		return capacity.Reading{Cores: 1}
	}})
	p.create(9, 15, "")
	other = capacity.DrainUpTo - 5.5*15*perSeat
	p.wait(15 * time.Second)
	p.Nodes[0].Drain(time.Hour)
	p.Nodes[1].Drain(time.Hour)
	p.wait(20 * time.Second)
	if counts := p.counts(); counts[2] < 4 || counts[2] > 6 || !strings.Contains(p.Log(), "have no room") {
		t.Errorf("the nodes have %v", counts)
	}
	p.refused("", protocol.Full, "node node2 has no CPU")
	p.await("handover at the end of the drain", 7*time.Second, func() bool { return p.counts()[2] == 9 })
	p.wait(10 * time.Second)
	if log := p.Log(); strings.Contains(log, "took a match over") || strings.Count(log, "has drained") != 2 {
		t.Error("a match was left behind")
	}
}

func TestAFullNodeTakesOverAllTheSame(t *testing.T) {
	t.Parallel()
	load := 0.0
	p := startPlaced(t, sim.ClusterConfig{Nodes: 2, CPU: func(*sim.Node) capacity.Reading { return capacity.Reading{Cores: 1, Loop: load} }})
	p.create(6, 15, "")
	load = 1
	p.wait(5 * time.Second)
	p.Nodes[0].Crash(time.Hour, false)
	p.await("takeover", 2*time.Second, func() bool { return p.counts()[1] == 6 })
	for player, want := range map[string]string{"0": "", "new": protocol.Full} {
		_, err := answer(p, func(ctx context.Context, n *core.Core) (api.Seat, error) {
			return n.Seats.Join(ctx, "", api.Join{ID: "m0", Player: player})
		})
		if api.Code(err) != want || err != nil && api.LimitOf(err) != protocol.LimitCPU {
			t.Errorf("player %s is told %v", player, err)
		}
	}
}

func TestABusyNodeGivesMatchesToALighterOne(t *testing.T) {
	t.Parallel()
	other := 0.0
	p := startPlaced(t, sim.ClusterConfig{Nodes: 2, CPU: func(n *sim.Node) capacity.Reading {
		zones, _ := n.Load()
		return capacity.Reading{Cores: 1, Loop: 0.05*float64(zones) + other*float64(n.Host)}
	}})
	p.create(8, 4, "")
	other = 0.3
	p.wait(3 * time.Minute)
	if counts, moves := p.counts(), strings.Count(p.Log(), "why=cpu"); counts[1] > 2 || moves != 4-counts[1] {
		t.Errorf("the nodes have %v after %d moves", counts, moves)
	}
}

func TestANodeThatReturnsToALargerClusterGetsMatchesAgain(t *testing.T) {
	t.Parallel()
	p := startPlaced(t, sim.ClusterConfig{Nodes: 7})
	p.Nodes[6].Drain(20 * time.Second)
	p.create(14, 0, "")
	p.await("even counts", time.Minute, func() bool { return slices.Max(p.counts())-slices.Min(p.counts()) <= 1 })
	p.wait(time.Second)
	if log := p.Log(); strings.Count(log, "moved a match") < p.counts()[6] || strings.Contains(log, "not moved") {
		t.Error("a node has not seen its match arrive")
	}
}

// Each match that it tried would take a write to the queue's journal, and a request to the node that is full.
func TestQuickPlayPassesOverAllOfAFullNodesMatches(t *testing.T) {
	t.Parallel()
	loads := []float64{0, 0.7}
	p := startPlaced(t, sim.ClusterConfig{Nodes: 2, CPU: func(n *sim.Node) capacity.Reading {
		return capacity.Reading{Cores: 1, Loop: loads[n.Host]}
	}})
	p.wait(10 * time.Second)
	p.public = true
	p.create(capacity.FewSeats+8, 1, "")
	quickPlay := func(player string) (seat api.Seat, took time.Duration) {
		began := p.Now()
		seat, err := answer(p, func(ctx context.Context, n *core.Core) (api.Seat, error) {
			return n.Seats.Join(ctx, "", api.Join{Game: "relay", Player: player})
		})
		if err != nil {
			t.Fatal(err)
		}
		return seat, p.Now() - began
	}
	quickPlay("ann") // which starts the queue
	_, usual := quickPlay("bob")
	loads = []float64{0.75, 0}
	p.wait(8 * time.Second)
	if seat, took := quickPlay("cy"); seat.Node != p.Nodes[1].Name || took > 6*usual {
		t.Errorf("the seat is on %s after %v, and usually takes %v", seat.Node, took, usual)
	}
}

func TestQuickPlayFillsALobbyOnAFullNode(t *testing.T) {
	t.Parallel()
	load := 0.0
	p := startPlaced(t, sim.ClusterConfig{Nodes: 1, CPU: loaded(&load)})
	p.public = true
	p.create(3, 15, "")
	join := func(r api.Join) (api.Seat, error) {
		return answer(p, func(ctx context.Context, n *core.Core) (api.Seat, error) { return n.Seats.Join(ctx, "", r) })
	}
	p.Create(api.Create{ID: "lobby", Settings: api.Settings{Game: "relay", Public: &p.public, MinPlayers: new(2)}}, func(*sim.Match) {})
	p.wait(time.Second)
	if _, err := join(api.Join{ID: "lobby", Player: "ann"}); err != nil {
		t.Fatal(err)
	}
	load = 0.75
	p.wait(8 * time.Second)
	if seat, err := join(api.Join{Game: "relay", Player: "bob"}); err != nil || seat.Match != "lobby" {
		t.Errorf("the seat is in %q: %v", seat.Match, err)
	}
	if _, err := join(api.Join{Game: "relay", Player: "cy"}); api.Code(err) != protocol.Full || api.LimitOf(err) != protocol.LimitCPU {
		t.Errorf("the next player is told %v", err)
	}
}
