package typescript

import (
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
)

func TestAPlayerFollowsItsMatchIfItCan(t *testing.T) {
	needPackage(t)
	t.Parallel()
	c := nodetest.Start(t, 3, node.Config{}, relay.Game)
	create(t, c.Client, "m", api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "timewarp"}})
	seat := join(t, c.Client, "m", "bob", "")
	ann, bob := play(t, join(t, c.Client, "m", "ann", ""), nil), play(t, seat, row{"firewall": true})
	for _, p := range []*tsPlayer{ann, bob} {
		p.await("a final action", func(r report) bool { return r.Outcomes["final"] > 0 })
	}
	c.MoveAway(t, "m", seat.Gateway)
	ann.await("the match's node", func(r report) bool {
		owner := c.Nodes[slices.IndexFunc(c.Nodes, func(n *node.Node) bool { return n.Name() == r.Info.Node })]
		return r.Info.Reconnects > 0 && strings.Contains(r.Info.Gateway, owner.HTTPAddr())
	})
	// A new connection is what ends a client's tries.
	bob.await("a new connection to its old gateway", func(r report) bool {
		return r.Info.Reconnects > 0 && strings.HasPrefix(r.Info.Gateway, seat.WebSocket[0]+"?")
	})
	agree(ann, bob)
	ann.settle()
	bob.settle()
}
