package sim_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/network"
	"github.com/tickmesh/tickmesh/internal/sim/store"
)

// Only the first node has the matches' game, so once it has died they wait until a node with that game comes.
func TestAListHasAllMatchesThatWaitForAnOwner(t *testing.T) {
	t.Parallel()
	const matches, nodes = 20, 9
	other, hasGame := relay.Game, true
	other.Name = "other"
	p := startPlaced(t, sim.ClusterConfig{Nodes: nodes, GamesOf: func(node int) protocol.Games {
		if node == 0 && hasGame {
			return protocol.Games{relay.Game}
		}
		return protocol.Games{other}
	}})
	p.create(matches, 0, "")
	var want []string
	for i := range matches {
		want = append(want, fmt.Sprint("m", i))
	}
	slices.Sort(want)
	first := p.Nodes[0]

	// Each page is asked of a random node.
	check := func(when string, lost bool, r api.List, want []string) {
		t.Helper()
		var got []string
		for {
			page, err := answer(p, func(ctx context.Context, n *core.Core) (api.Page, error) { return n.Matches.List(ctx, "", r) })
			if named := slices.Equal(page.Unanswered, []string{first.Name}); err != nil || page.Total != len(want) || named != (lost && len(want) > 0) {
				t.Fatalf("%s, %+v has %d of %d matches, and no answer from %q: %v", when, r, page.Total, len(want), page.Unanswered, err)
			}
			for _, m := range page.Matches {
				if got = append(got, m.ID); m.Unmeasured != lost || (m.Status == "paused") != lost {
					t.Errorf("%s, a match is %+v", when, m)
				}
			}
			if r.After = page.Next; r.After == "" {
				break
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s, %+v lists %q", when, r, got)
		}
	}
	checkAll := func(when string, lost bool) {
		t.Helper()
		for _, r := range []api.List{{}, {Limit: 1}, {Limit: 7, Sort: "trouble"}, {Limit: 7, Node: first.Name}} {
			check(when, lost, r, want)
		}
		check(when, lost, api.List{Search: "m7"}, []string{"m7"})
		check(when, lost, api.List{Node: p.Nodes[1].Name}, nil)
	}

	checkAll("at first", false)
	hasGame = false
	first.Crash(10*time.Second, false)
	p.wait(2 * time.Second)
	checkAll("with the owner dead", true)
	// The new process takes a place among the holders, and has none of the listings.
	p.await("restart", time.Minute, first.Serving)
	p.wait(5 * time.Second)
	checkAll("with the node back, but without the game", true)

	hasGame = true
	first.Crash(time.Second, false)
	p.await("takeover", time.Minute, func() bool {
		zones, _ := first.Load()
		return first.Serving() && zones == matches
	})
	p.wait(time.Second)
	checkAll("after the takeover", false)
}

// No match can be taken over while the store is down.
func TestTheMatchesOfSeveralDeadNodesAreCountedOnce(t *testing.T) {
	t.Parallel()
	const matches, nodes = 27, 9
	p := startPlaced(t, sim.ClusterConfig{Nodes: nodes})
	p.create(matches, 0, "")
	for replica := range store.Replicas {
		p.Store.Crash(network.Host(nodes + replica))
	}
	p.Nodes[0].Crash(time.Hour, false)
	p.Nodes[1].Crash(time.Hour, true)
	p.wait(3 * time.Second)
	for range nodes { // a random one answers
		page, err := answer(p, func(ctx context.Context, n *core.Core) (api.Page, error) { return n.Matches.List(ctx, "", api.List{}) })
		if err != nil || page.Total != matches || len(page.Matches) != matches || !slices.Equal(page.Unanswered, []string{"node0", "node1"}) {
			t.Errorf("the list has %d of %d matches, and no answer from %q: %v", len(page.Matches), page.Total, page.Unanswered, err)
		}
		list, err := answer(p, func(ctx context.Context, n *core.Core) (api.Games, error) {
			return n.Games.List(ctx, "", api.GameFilter{Game: "relay"})
		})
		if err != nil || len(list.Games) != 1 || list.Games[0].Matches != matches {
			t.Errorf("the games are %+v: %v", list.Games, err)
		}
	}
}
