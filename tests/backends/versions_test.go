package backends

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// A match outlives its node, and a backend reads its events, on the oldest server that is supported.
// The other tests run the version that nodes embed.
func TestTheLeastNATS(t *testing.T) {
	t.Parallel()
	program := must(filepath.Abs("../../.tools/bin/nats-server"))
	if _, err := os.Stat(program); err != nil {
		clitest.Skip(t, "run tools/install nats-server")
	}
	address := net.JoinHostPort("127.0.0.1", fmt.Sprint(testkit.FreePort(t)))
	config := fmt.Sprintf("listen: %q\njetstream {store_dir: %q, sync_interval: always}\n%s", address, t.TempDir(), accounts())
	clitest.StartProgram(t, program, nil, "--config", clitest.File(t, "nats.conf", config)).Says("Server is ready")
	c := startOn(t, 2, address)
	nc := c.dial()
	client := api.Client{Conn: nc}
	play(t, nc)
	before := nodetest.Insist(t, client.Get, "m")
	for _, n := range c.nodes {
		if n.Node == before.Node {
			must(0, n.Kill())
		}
	}
	nodetest.Insist(t, client.Command, api.Command{ID: "m", Key: "second", Data: []byte("second")})
	nodetest.Insist(t, client.End, "m")

	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	js := must(jetstream.New(nc))
	results := must(js.CreateConsumer(ctx, "TICKMESH_EVENTS", jetstream.ConsumerConfig{Durable: "results"}))
	for _, kind := range []string{"message", "message", "ended"} {
		event := must(results.Next(jetstream.FetchMaxWait(testkit.Patience)))
		must(0, event.DoubleAck(ctx))
		if event.Subject() != "tickmesh.event.m."+kind {
			t.Errorf("got %s, want %s", event.Data(), kind)
		}
	}
	if !must(js.PauseConsumer(ctx, "TICKMESH_EVENTS", "results", time.Now().Add(time.Hour))).Paused {
		t.Error("the consumer is not paused")
	}
}
