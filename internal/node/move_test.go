package node

import (
	"context"
	"encoding/json"
	"log/slog"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/cluster"
	"github.com/tickmesh/tickmesh/internal/retry"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestAMatchThatItsTargetDoesNotTakeHasNotMoved(t *testing.T) {
	t.Parallel()
	n := sure(Start(t.Context(), Config{Name: "n", Data: t.TempDir(), Log: slog.New(slog.DiscardHandler)}, []game.Game{relay.Game}))
	defer n.Close()
	s := &service{Node: n}
	for _, id := range []string{"a", "b"} {
		testkit.Await(t, "a match", func() bool {
			_, err := s.create(t.Context(), "", api.Create{ID: id, Settings: api.Settings{Game: "relay"}})
			return err == nil
		})
	}
	// This node sends heartbeats, and does nothing else.
	other := cluster.Member{Name: "idle", Status: cluster.Ready, UDP: n.UDPAddr(), Games: n.cluster.Self().Games}
	beat := append([]byte{1}, sure(json.Marshal(map[string]any{"from": other.Address(), "beat": map[string]any{"member": other}}))...)
	conn := sure(n.store.Dial())
	n.background(func(ctx context.Context) {
		for retry.Sleep(ctx, 50*time.Millisecond) {
			_ = conn.Publish("tickmesh.node.all", beat) // the wait would show a failure
		}
	})
	var result api.Rebalanced
	testkit.Await(t, "a rebalance that tries a move", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), api.Patience)
		defer cancel()
		result = sure(s.rebalance(ctx, "", struct{}{}))
		return len(result.Moved)+len(result.Failed) > 0
	})
	if len(result.Moved) > 0 {
		t.Errorf("%+v", result)
	}
}
