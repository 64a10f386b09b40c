package typescript

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/demo"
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
	conn, err := nats.Connect(cluster.URL(), nats.MaxReconnects(-1))
	check(t, err)
	t.Cleanup(conn.Close)
	c := api.Client{Conn: conn}

	owner := create(t, c, "outage", api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "timewarp"}, MinPlayers: new(2)}).Node
	ann, bob := pair(t, c, "outage", "timewarp", owner, nil)
	survive := func(outage func(node string)) {
		t.Helper()
		before := ann.report()
		outage(before.Info.Node)
		for _, p := range []*tsPlayer{ann, bob} {
			moved := p.await("another node", func(r report) bool {
				return r.Info.Epoch > before.Info.Epoch && r.Info.Node != before.Info.Node && r.Info.Reconnects > 0 && !r.Info.Reconnecting
			})
			p.await("final actions", func(r report) bool { return r.Outcomes["final"] > moved.Outcomes["final"]+20 })
		}
		agree(ann, bob)
	}
	survive(func(node string) { check(t, cluster.Kill(node)) })
	check(t, cluster.Restart(t.Context(), owner))

	// The drain takes a gateway too, unless both players went elsewhere than their zone.
	var drained string
	survive(func(node string) {
		retry(t, func() (api.Node, error) { return c.Drain(t.Context(), node) })
		nodes := cluster.Nodes()
		drained = nodes[slices.IndexFunc(nodes, func(n demo.Node) bool { return n.Name == node })].HTTP
	})
	for _, p := range []*tsPlayer{ann, bob} {
		p.await("a gateway that stays", func(r report) bool { return !strings.Contains(r.Info.Gateway, strings.TrimPrefix(drained, "http://")) })
		r := p.settle()
		if t.Logf("outcomes %v, desyncs %v, %d reconnects", r.Outcomes, r.Desyncs, r.Info.Reconnects); r.found("player") {
			t.Error("the players' states have differed")
		}
	}
	sameEvents(ann, bob)
}
