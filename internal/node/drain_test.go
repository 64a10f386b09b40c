package node

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// The other node lacks the game, so the match plays on and the drain waits for it.
func TestADrainThatCloseCutsShortFails(t *testing.T) {
	t.Parallel()
	url := testkit.ServeNATS(t, &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, MaxPayload: 8 << 20}).ClientURL()
	start := func(name string, games ...game.Game) *Node {
		n := sure(Start(t.Context(), Config{Name: name, Data: t.TempDir(), NATSURL: url, MaxStore: 64 << 20, Log: slog.New(slog.DiscardHandler)}, games))
		t.Cleanup(func() { _ = n.Close() })
		return n
	}
	n := start("n", relay.Game)
	start("other")
	testkit.Await(t, "the other node", func() bool { return n.ReadyNodes() == 2 })
	sure(n.core.Matches.Create(t.Context(), "", api.Create{Settings: api.Settings{Game: "relay"}}))

	drained := make(chan error, 1)
	go func() { drained <- n.Drain(t.Context()) }()
	testkit.Await(t, "the drain to begin", func() bool { return !n.core.Ready() })
	_ = n.Close()
	if err := <-drained; !errors.Is(err, errClosed) {
		t.Errorf("the drain returns %v, though its match was not handed over", err)
	}
}
