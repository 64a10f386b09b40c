// Package nodetest runs real nodes on loopback, inside a test's own process.
package nodetest

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// Cluster is nodes that are ready, and a client of their API.
type Cluster struct {
	api.Client
	Nodes []*node.Node
}

// Start runs nodes named n1, n2 and so on until the test ends. Every one has the settings given.
func Start(t testing.TB, size int, base node.Config, games ...game.Game) *Cluster {
	t.Helper()
	base.Expect, base.Log = size, testkit.Logger(t, slog.LevelWarn)
	gossip := make([]int, size)
	for i := 0; i < size && size > 1; i++ {
		gossip[i] = testkit.FreePort(t)
		base.Join = append(base.Join, fmt.Sprintf("127.0.0.1:%d", gossip[i]))
	}
	c, errs := &Cluster{Nodes: make([]*node.Node, size)}, make([]error, size)
	var starts sync.WaitGroup
	for i := range size {
		config := base
		config.Name, config.Data, config.GossipPort = fmt.Sprintf("n%d", i+1), t.TempDir(), gossip[i]
		starts.Go(func() { c.Nodes[i], errs[i] = node.Start(t.Context(), config, games) })
	}
	starts.Wait()
	t.Cleanup(func() {
		for _, n := range c.Nodes {
			if n != nil {
				_ = n.Close() // the test may have closed it
			}
		}
	})
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	c.Conn = testkit.DialNATS(t, c.Nodes[0].NATSURL())
	AwaitAcquaintance(t, c.Nodes...)
	return c
}

// AwaitAcquaintance waits until each node has heard that all are ready. Until then, matches and players
// go to fewer of them.
func AwaitAcquaintance(t testing.TB, nodes ...*node.Node) {
	t.Helper()
	testkit.Await(t, "the nodes to hear of each other", func() bool {
		return !slices.ContainsFunc(nodes, func(n *node.Node) bool { return n.ReadyNodes() < len(nodes) })
	})
}
