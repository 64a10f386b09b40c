package tests

import (
	"testing"

	"github.com/tickmesh/tickmesh/internal/node"
)

func TestOnePlayerCannotFillANode(t *testing.T) {
	r := startCluster(t, 1, node.Config{})
	r.create("m", "relay", quick)
	// These say nothing, so they would stay for their 20 s. All that is slow comes before that time begins.
	var tokens [][]byte
	for range 7 {
		tokens = append(tokens, r.join("m", "ann").Token)
	}
	seat := r.join("m", "bob")
	for _, token := range tokens {
		r.rawPlayer(token)
	}
	bob := r.connect(seat, loopback)
	r.await("four connections of ann's, and bob's", func() bool { return r.metric("peers") == 5 })
	r.echo(bob, "still here")
}
