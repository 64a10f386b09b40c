package core

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// testNode is a Core on a real NATS, with no players' socket.
type testNode struct {
	*Core
	cluster *cluster.Cluster
	url     string
	drained chan struct{}
}

func startAlone(t *testing.T) testNode {
	t.Parallel()
	return startNode(t, "n", testkit.ServeNATS(t, &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true}).ClientURL())
}

func startNode(t *testing.T, name, url string) testNode {
	loop, log, nc := scheduler.NewLoop(), slog.New(slog.DiscardHandler), testkit.DialNATS(t, url, nats.NoEcho())
	members := sure(cluster.Join(cluster.Config{Name: name, Log: log, Clock: loop.Real,
		Self: membership.Member{UDP: "127.0.0.1:1", Games: map[string][]string{"relay": {relay.Game.Version}}}}))
	t.Cleanup(members.Leave)
	sure(0, members.Connect(cluster.NATS(nc)))
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		loop.Run(ctx, scheduler.Work{Poll: func(time.Duration) bool { return true }, Flush: func() {}, Interrupt: func() {}})
	})
	t.Cleanup(running.Wait)
	t.Cleanup(stop)
	n := testNode{cluster: members, url: url, drained: make(chan struct{})}
	n.Core = sure(New(ctx, Config{Cluster: members, Scheduler: loop, Bus: bus.NewNATS(nc, func(string) (int, bool) { return 0, false }),
		Journal: sure(journal.Open(ctx, nc, journal.Config{MaxBytes: 64 << 20})), Games: protocol.Games{relay.Game},
		Telemetry: sure(telemetry.New(ctx, telemetry.Config{Node: name})), Log: log, MaxMatches: 10, MaxPeers: 10, DrainTimeout: time.Minute,
		Wall: time.Now, Entropy: rand.Reader, Send: func(netip.Addr, netip.AddrPort, []byte) {},
		Reachable: func([]string) bool { return true }, Drained: func() { close(n.drained) }}))
	t.Cleanup(n.Close)
	n.Serve()
	sure(0, nc.FlushTimeout(time.Minute))
	return n
}
