package sim

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

// Among twelve nodes the queue's holds few of the listings, and must gather the rest when it starts.
func TestQuickPlayFindsASeatThatAnotherNodeLists(t *testing.T) {
	const players = 6
	c, err := NewCluster(ClusterConfig{Seed: 1, Games: protocol.Games{relay.Game}, Nodes: 12, AnyNode: true})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	join := func(player int, r api.Join) {
		r.Player = fmt.Sprint("player", player)
		answered := false
		Call(c, func(ctx context.Context, n *core.Core) (api.Seat, error) { return n.Seats.Join(ctx, "", r) }, func(seat api.Seat, err error) {
			if answered = true; err != nil || seat.Match != fmt.Sprint("private", player) {
				t.Errorf("%s is sent to %q: %v", r.Player, seat.Match, err)
			}
		})
		if !c.RunUntil(10*time.Second, func() bool { return answered }) {
			t.Fatal(r.Player, "has no answer")
		}
	}
	for i := range players {
		c.Create(api.Create{ID: fmt.Sprint("private", i), Settings: api.Settings{Game: relay.Game.Name}}, nil)
		c.Run(200 * time.Millisecond)
		join(i, api.Join{ID: fmt.Sprint("private", i)})
	}
	for i := range players {
		if i == players/2 { // its successor must gather them again
			c.QueueOwner().Drain(time.Hour)
			c.Run(2 * time.Second)
		}
		join(i, api.Join{Game: relay.Game.Name})
	}
	if err := c.Err(); err != nil {
		t.Error(err)
	}
}
