package cluster

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/cluster/view"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestADeathIsToldToThoseWhoStillWait(t *testing.T) {
	t.Parallel()
	nodes := connected(t, "a", "b")
	a, b := nodes[0], nodes[1]
	a.OnDeath(b.address, func() { t.Error("one who has cancelled is told") })()
	b.crash()
	for range 2 { // also to one who asks afterwards
		told := make(chan struct{})
		a.OnDeath(b.address, func() { close(told) })
		<-told
	}
}

func TestNATSTellsOfAProcessThatHasGone(t *testing.T) {
	t.Parallel()
	a, ns := join(t, Config{Name: "a"}), testkit.ServeNATS(t, &server.Options{DontListen: true})
	network, gone := NATS(testkit.DialNATS(t, "", nats.InProcessServer(ns), nats.NoEcho())), view.Token("b-0123456789abcdef")
	defer must(network.Subscribe(a.probeReply("*")))()
	(&loop{Cluster: a, network: network}).publish(view.Output{Messages: []view.Message{{To: gone, Probe: true}}})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if subject, _, _ := network.Receive(ctx); subject != a.probeReply(gone) {
		t.Errorf("the probe is answered on %q", subject)
	}
}
