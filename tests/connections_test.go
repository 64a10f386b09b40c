package tests

import (
	"testing"

	"github.com/tickmesh/tickmesh/internal/node"
)

func TestOnePlayerCannotFillANode(t *testing.T) {
	r := startCluster(t, 1, node.Config{})
	r.create("m", "relay", `"min_players": 0`)
	// These say nothing, so they would stay for their 20 s.
	for range 7 {
		r.rawPlayer(r.join("m", "ann").Token)
	}
	bob := r.connect(r.join("m", "bob"), loopback)
	r.await("four connections of ann's, and bob's", func() bool { return r.metric("peers") == 5 })
	r.echo(bob, "still here")
}
