package node

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestARebalanceListsAMatchThatWasRefusedAsFailed(t *testing.T) {
	t.Parallel()
	url := testkit.ServeNATS(t, &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true}).ClientURL()
	start := func(name string, join ...string) *service {
		n := sure(Start(t.Context(), Config{Name: name, NATSURL: url, Join: join, Log: slog.New(slog.DiscardHandler)}, []game.Game{relay.Game}))
		t.Cleanup(func() { _ = n.Close() })
		return &service{Node: n}
	}
	owner := start("owner")
	for i := range 4 {
		testkit.Await(t, "a match", func() bool {
			_, err := owner.create(t.Context(), "", api.Create{ID: fmt.Sprint("m", i), Settings: api.Settings{Game: "relay"}})
			return err == nil
		})
	}
	target := start("target", owner.GossipAddr())
	target.ready.Store(false) // as when it has begun to drain, and the others have not heard yet
	var result api.Rebalanced
	testkit.Await(t, "a rebalance that tries a move", func() bool {
		result = sure(owner.rebalance(t.Context(), "", struct{}{}))
		return len(result.Moved)+len(result.Failed) > 0
	})
	if len(result.Moved) > 0 || result.Failed[0].Error == "" || len(target.host.Matches()) > 0 {
		t.Errorf("the target runs %d matches, and the reply is %+v", len(target.host.Matches()), result)
	}
}
