package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestStatusWaitsForEveryNode(t *testing.T) {
	needSignals(t)
	t.Parallel()
	a := serve(t, run, "a")
	// Nothing listens on the port, so this node never gets past starting.
	slow := launch(t, run, "slow", "--join", a.Gossip, "--nats-url", fmt.Sprint("nats://127.0.0.1:", testkit.FreePort(t)))
	clitest.Eventually(t, "a to hear of the other", func() bool {
		return strings.Contains(insist(t, run, "status", "--server", a.NATS).Exits(0).Stdout(), "starting")
	})
	run(t, "status", "--server", a.NATS, "--wait", "1s").Exits(1).Says("still starting: slow")
	waiting := run(t, "status", "--server", a.NATS, "--wait", "1h")
	must(0, slow.Signal(syscall.SIGTERM))
	if out := waiting.Exits(0).Stdout(); strings.Contains(out, "starting") {
		t.Error(out)
	}
}
