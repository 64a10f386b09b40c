package node_test

import (
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestAPlayerFollowsItsMatchWhileAnotherNodeAndABackendTakeItsFrames(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3, node.Config{}, arena.Game)
	first := nodetest.Insist(t, c.Create, api.Create{ID: "m", Settings: api.Settings{Game: "arena", MinPlayers: new(0)}}).Node
	enter := func(name, via string) func() (beside bool, reconnects int, shown uint32) {
		conn, err := connection.Dial(t.Context(), nodetest.Insist(t, c.Join, api.Join{ID: "m", Player: name, Via: via}).Token, connection.Config{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(conn.Close)
		return func() (beside bool, reconnects int, shown uint32) {
			conn.Do(func(m *connection.Machine, _ time.Duration) {
				info := m.Session.Info()
				reconnects, shown = m.Stats.Reconnects, uint32(info.Shown)
				beside = slices.ContainsFunc(c.Nodes, func(n *node.Node) bool {
					return n.Name() == membership.NameOf(info.Node) && n.UDPAddr() == m.Gateway().String()
				})
			})
			return beside, reconnects, shown
		}
	}
	free, pinned := enter("ann", ""), enter("bob", first)
	c.MoveAway(t, "m", first)
	testkit.Await(t, "the player to follow", func() bool {
		beside, reconnects, _ := free()
		return beside && reconnects > 0
	})
	frames, err := c.Conn.SubscribeSync("tickmesh.state.m.*")
	if err != nil {
		t.Fatal(err)
	}
	var f pb.Frame
	for n := 0; len(f.Entities) == 0; n++ { // nothing moves, so only a key frame has any
		message, err := frames.NextMsg(testkit.Patience)
		if err != nil || f.UnmarshalVT(message.Data) != nil || n > 100 {
			t.Fatalf("a backend gets %v: %v", &f, err)
		}
	}
	testkit.Await(t, "frames for the player who stayed", func() bool {
		_, _, shown := pinned()
		return shown > f.Shown
	})
}
