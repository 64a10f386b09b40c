//go:build browser

package browser

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/coder/websocket"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Lockstep waits for every player, so it is where a spectator could do the most harm.
func TestASpectatorWhoNeverReadsHoldsNothingUp(t *testing.T) {
	t.Parallel()
	n, backend := startNode(t, node.Config{PublicURL: "https://eu-1.example.com/game/"}, nil)
	nodetest.Insist(t, backend.Create, api.Create{ID: "step", Settings: api.Settings{Game: "arena", Scheme: api.Scheme{Mode: "lockstep", Timeout: "10s"}, MinPlayers: new(0)}})
	seat := nodetest.Insist(t, backend.Watch, api.Watch{ID: "step"})
	if want := []string{"wss://eu-1.example.com/game/play"}; !slices.Equal(seat.WebSocket, want) {
		t.Errorf("behind a proxy the node is at %v", seat.WebSocket)
	}
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"https://eu-1.example.com"}}}
	socket, _, err := websocket.Dial(t.Context(), "ws://"+n.HTTPAddr()+"/play", options) //nolint:bodyclose // Dial does
	must(t, err)
	defer func() { _ = socket.CloseNow() }()
	must(t, socket.Write(t.Context(), websocket.MessageBinary, bytes.TrimRight(seat.Token, "\x00")))

	hello := protocol.Marshal(nil, &pb.Up{Hello: &pb.Hello{Version: protocol.Version, Session: 1}})
	shed := regexp.MustCompile(`queue_shed_total\{queue="websocket"\} [1-9]`)
	clitest.Eventually(t, "the spectator to lose payloads", func() bool {
		must(t, socket.Write(t.Context(), websocket.MessageBinary, hello))
		response, err := http.Get("http://" + n.HTTPAddr() + "/metrics")
		must(t, err)
		defer response.Body.Close()
		metrics, _ := io.ReadAll(response.Body)
		return shed.Match(metrics)
	})
	from := nodetest.Insist(t, backend.Get, "step").Shown
	clitest.Eventually(t, "the match to go on", func() bool {
		must(t, socket.Write(t.Context(), websocket.MessageBinary, hello))
		m := nodetest.Insist(t, backend.Get, "step")
		if len(m.Players) > 0 {
			t.Fatalf("the spectator has a seat: %v", m.Players)
		}
		return m.Shown >= from+25
	})
}
