package typescript

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/tools/demo"
)

// All players lose their gateway and their zone at once, so nobody has seen the ticks in between.
func TestPlayGoesOn(t *testing.T) {
	needPackage(t)
	t.Parallel()
	dir := t.TempDir()
	_, err := run(".", "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", filepath.Join(dir, "tickmesh.exe"), "../../cmd/tickmesh")
	check(t, err)
	cluster, err := demo.Start(t.Context(), demo.Options{Executable: filepath.Join(dir, "tickmesh.exe")})
	check(t, err)
	t.Cleanup(func() { _ = cluster.Stop() }) // it names the node that was drained
	c := api.Client{Conn: testkit.DialNATS(t, cluster.URL(), nats.MaxReconnects(-1))}

	owner := create(t, c, "outage", api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "timewarp"}, MinPlayers: new(2)}).Node
	ann, bob := pair(t, c, "outage", "timewarp", owner, nil)
	// The outage befalls the zone's node, which a busy machine may have changed. It is returned.
	survive := func(outage func(node string)) string {
		t.Helper()
		before, nodes := ann.report().Info, cluster.Nodes()
		address := strings.TrimPrefix(nodes[slices.IndexFunc(nodes, func(n demo.Node) bool { return n.Name == before.Node })].HTTP, "http://")
		outage(before.Node)
		for _, p := range []*tsPlayer{ann, bob} {
			moved := p.await("another node, and a gateway that stays", func(r report) bool {
				return r.Info.Epoch > before.Epoch && r.Info.Node != before.Node && !strings.Contains(r.Info.Gateway, address) && !r.Info.Reconnecting
			})
			p.await("final actions", func(r report) bool { return r.Outcomes["final"] > moved.Outcomes["final"]+20 })
		}
		agree(ann, bob)
		return before.Node
	}
	killed := survive(func(node string) { check(t, cluster.Kill(node)) })
	check(t, cluster.Restart(t.Context(), killed))
	// The drain takes a gateway too, unless both players went elsewhere than their zone.
	survive(func(node string) {
		// A request that fails may have worked all the same, and then the node is soon not there to ask.
		clitest.Eventually(t, "the drain to begin", func() bool {
			_, err := c.Drain(t.Context(), node)
			return err == nil || ann.report().Info.Node != node
		})
	})
	for _, p := range []*tsPlayer{ann, bob} {
		r := p.settle()
		t.Logf("outcomes %v, desyncs %v, %d reconnects", r.Outcomes, r.Desyncs, r.Info.Reconnects)
		if r.found("player") || r.found("gap") {
			t.Error("the players' states have differed, or rest on a guess")
		}
	}
	sameEvents(ann, bob)

	// Nobody is left to ask for the backend's commands that a lone player misses.
	create(t, c, "lone", api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "timewarp"}})
	cid := play(t, join(t, c, "lone", "cid", ""), nil)
	before := cid.await("a final action", func(r report) bool { return r.Outcomes["final"] > 0 })
	cid.order("cut")
	sent := 0
	cid.await("a new connection", func(r report) bool {
		sent++
		nodetest.Insist(t, c.Command, api.Command{ID: "lone", Key: fmt.Sprint(sent)})
		return r.Info.Reconnects > before.Info.Reconnects
	})
	if r := cid.await("every command", func(r report) bool { return r.Commands[int(game.Nobody)] >= sent || r.found("gap") }); r.found("gap") {
		t.Errorf("the game has seen %d of %d commands", r.Commands[int(game.Nobody)], sent)
	}
}
