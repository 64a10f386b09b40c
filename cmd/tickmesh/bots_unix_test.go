//go:build unix

package main

import (
	"encoding/json"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestBotsSayThatTheLoadWasNotHeld(t *testing.T) {
	t.Parallel()
	n := serve(t, run, "a", "--max-matches", "1")
	bots := insist(t, run, "bots", "--server", n.NATS, "--matches", "2", "--players", "1", "--duration", "1s", "--json")
	var report play.Report
	must(0, json.Unmarshal([]byte(bots.Exits(4).Says("the load was not held").Stdout()), &report))
	if l := report.Load; report.Connected != 1 || *l.Held || len(l.Refusals) != 1 || l.Refusals[0].Matches != 1 ||
		!strings.Contains(l.Refusals[0].Reason, "--max-matches") {
		t.Errorf("the report is\n%v", report)
	}
}

// The node never answers again, so bots that waited for their actions to settle, or for the end, would fail.
func TestBotsStopOnCtrlCWithoutTheCluster(t *testing.T) {
	t.Parallel()
	n := serve(t, run, "a")
	bots := run(t, "bots", "--server", n.NATS, "--matches", "2", "--players", "2", "--duration", "1h", "--json")
	clitest.Eventually(t, "the bots to play", func() bool { return n.metric("peers") == 4 && n.metric("commands_total") > 0 })
	must(0, n.Signal(syscall.SIGSTOP))
	must(0, bots.Signal(os.Interrupt))
	var report play.Report
	must(0, json.Unmarshal([]byte(bots.Exits(130).Stdout()), &report))
	if report.Commands.Issued == 0 || len(report.Failures) > 0 || report.Load.Held != nil {
		t.Errorf("the report is\n%v", report)
	}
}
