package main

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/tools/demo"
)

// startDemo also returns a check that the demo has left no file and no node behind.
func startDemo(t *testing.T, args ...string) (p *clitest.Process, gone func() bool) {
	dir := t.TempDir()
	// The last is a user's setting that the nodes must not take up.
	p = clitest.Start(t, []string{"TMPDIR=" + dir, "TMP=" + dir, "TICKMESH_NATS_URL=nats://127.0.0.1:1"}, append([]string{"demo"}, args...)...)
	nodes := regexp.MustCompile(`nats://([0-9.:]+)`).FindAllStringSubmatch(p.Says("bots play").Stderr(), -1)
	if len(nodes) != 3 || len(must(os.ReadDir(dir))) != 1 {
		t.Fatalf("nodes %v, files %v", nodes, must(os.ReadDir(dir)))
	}
	return p, func() bool {
		for _, n := range nodes {
			if conn, err := net.Dial("tcp", n[1]); err == nil {
				return conn.Close() != nil
			}
		}
		return len(must(os.ReadDir(dir))) == 0
	}
}

func TestDemoWithAKillAndTraces(t *testing.T) {
	t.Parallel()
	var exports atomic.Int32
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { exports.Add(1) }))
	defer collector.Close()
	// The kill comes halfway, and needs a match that is still running.
	p, gone := startDemo(t, "--duration", "10s", "--kill", "--json", "--otlp", collector.URL)
	var r demo.Report
	p.JSON(&r)
	if r.Connected != 16 || len(r.Matches) != 4 || r.HashesChecked == 0 || r.Commands.Issued != r.Runs[0].Commands.Issued+r.Runs[1].Commands.Issued {
		t.Errorf("%+v", r)
	}
	for _, m := range r.PerMatch {
		if m.Ended != "over" {
			t.Errorf("%+v", m)
		}
	}
	if k := r.Kill; len(k.Takeovers) == 0 || k.Takeovers[0].Node == k.Node || k.Takeovers[0].Gap == 0 {
		t.Errorf("%+v", k)
	}
	p.Says("Jaeger")
	if exports.Load() == 0 || !gone() || strings.Contains(p.Stderr(), "\r") {
		t.Errorf("%d exports; gone: %v", exports.Load(), gone())
	}
}

func TestDemoCleansUpOnCtrlC(t *testing.T) {
	needSignals(t)
	t.Parallel()
	p, gone := startDemo(t, "--duration", "1h")
	must(0, p.Signal(os.Interrupt))
	p.Exits(130)
	if !gone() {
		t.Error("it has left something behind")
	}
}

func TestDemoCleansUpWhenKilled(t *testing.T) {
	t.Parallel()
	p, gone := startDemo(t, "--duration", "1h")
	must(0, p.Kill())
	clitest.Eventually(t, "the nodes to end", gone)
}

func TestDemoClusterRestartsANode(t *testing.T) {
	t.Parallel()
	c, err := demo.Start(t.Context(), demo.Options{Executable: clitest.Binary})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Stop() //nolint:errcheck // checked below
	n := c.Nodes()[0]
	if c.Restart(t.Context(), n.Name) == nil || c.Kill("nobody") == nil || c.Kill(n.Name) != nil || c.Kill(n.Name) == nil {
		t.Fatal("only a running node can be killed, and only a dead one restarted")
	}
	run(t, "status", "--server", n.NATSURL).Exits(1)
	must(0, c.Restart(t.Context(), n.Name))
	ticking(t, connect(t, n.NATSURL), "m", "relay")
	must(0, c.Stop())
	if c.Restart(t.Context(), n.Name) == nil {
		t.Error("a node has started after the stop")
	}
	_, err = demo.Start(t.Context(), demo.Options{Executable: clitest.Binary, Args: []string{"--max-peers=-1"}})
	if err == nil || !strings.Contains(err.Error(), "max-peers") {
		t.Errorf("a node's own words are missing: %v", err)
	}
}
