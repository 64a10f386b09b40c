package core

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestARebalanceListsAMatchThatWasRefusedAsFailed(t *testing.T) {
	owner := startAlone(t)
	for i := range 4 {
		testkit.Await(t, "a match", func() bool {
			_, err := owner.Matches.Create(t.Context(), "", api.Create{ID: fmt.Sprint("m", i), Settings: api.Settings{Game: "relay"}})
			return err == nil
		})
	}
	// This node says that it is in service, and its host refuses: as when it has begun to drain, and the others have not heard yet.
	target := startNode(t, "target", owner.url)
	target.Host.Close()
	testkit.Await(t, "the host's name", func() bool {
		_, err := actors.NewHost(target.Env, func() *pb.Refusal { return protocol.Refuse(protocol.Unavailable, "draining") })
		return err == nil
	})
	var result api.Rebalanced
	testkit.Await(t, "a rebalance that tries a move", func() bool {
		result = sure(owner.Admin.Rebalance(t.Context(), "", struct{}{}))
		return len(result.Moved)+len(result.Failed) > 0
	})
	onTarget := func(l cluster.Listing) bool { return l.Owner == target.Env.Self }
	if len(result.Moved) > 0 || result.Failed[0].Error == "" || slices.ContainsFunc(target.cluster.Held(), onTarget) {
		t.Errorf("the listings are %v, and the reply is %+v", target.cluster.Held(), result)
	}
}
