package sim

import (
	"context"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

// A node cannot tell that it has missed a new match, so neither its directory nor a read of the store is proof.
func TestOnlyAQuestionIsToldOfNoMatchWithoutAWrite(t *testing.T) {
	c, err := NewCluster(ClusterConfig{Seed: 1, Games: protocol.Games{Chat}, Nodes: 3})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	c.Run(3 * time.Second)
	c.Store.StallDisks(time.Second)
	var got, ended error
	r := c.Nodes[0].run
	r.Go(func() { _, got = r.core.Matches.Get(context.Background(), "", api.Ref{ID: "none"}) })
	r.Go(func() { _, ended = r.core.Matches.End(context.Background(), "", api.Ref{ID: "none"}) })
	if c.Run(time.Second / 2); api.Code(got) != protocol.NotFound || ended != nil {
		t.Errorf("while no write is stored, match.get gives %v, and match.end %v", got, ended)
	}
	if c.Run(3 * time.Second); api.Code(ended) != protocol.NotFound {
		t.Errorf("afterwards match.end gives %v", ended)
	}
}
