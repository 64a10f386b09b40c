package main

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
	"github.com/tickmesh/tickmesh/replay"
)

type status struct {
	Nodes   []api.Node
	Matches []api.Match
}

func outsideNATS(t *testing.T, o *server.Options) string {
	o.Host, o.Port, o.JetStream, o.AuthTimeout = "127.0.0.1", server.RANDOM_PORT, true, time.Minute.Seconds()
	return testkit.ServeNATS(t, o).ClientURL()
}

func TestAMatchFromBotsToReplay(t *testing.T) {
	t.Parallel()
	n := serve(t, run, "solo")
	server, c := "--server="+n.NATS, connect(t, n.NATS)
	ticking(t, c, "duel", "arena")
	watch := run(t, "watch", "duel", server).Says(`"entities"`)

	var report play.Report
	run(t, "bots", server, "--match", "duel", "--players", "2", "--duration", "2s", "--json").JSON(&report)
	if report.Connected != 2 || report.Commands.Executed == 0 {
		t.Errorf("%+v", report)
	}
	var s status
	insist(t, run, "status", server, "--json").JSON(&s)
	if len(s.Nodes) != 1 || len(s.Matches) != 1 || s.Matches[0].Node != "solo" {
		t.Errorf("%+v", s)
	}
	insist(t, run, "status", server).Exits(0).Says("duel   arena  timewarp  solo")
	nodetest.Insist(t, c.Command, api.Command{ID: "duel", Key: "k", Data: []byte("finish")})

	var types []string
	for text := range strings.Lines(watch.Exits(0).Says(`"avatar":true`).Stdout()) {
		var line struct{ Type, Kind string }
		must(0, json.Unmarshal([]byte(text), &line))
		if line.Type != "frame" {
			types = append(types, line.Type+":"+line.Kind)
		}
	}
	if got := strings.Join(types, " "); !strings.HasSuffix(got, "event:ended end:") || strings.Count(got, "ended") != 1 {
		t.Errorf("watch printed %s", got)
	}
	run(t, "watch", "duel", server).Exits(0).Says(`"reason":"over"`)
	run(t, "watch", "nothing", server).Exits(1).Says("not_found")

	file := filepath.Join(t.TempDir(), "duel.replay")
	var r replay.Result
	run(t, "replay", "duel", server, "--save", file, "--json").JSON(&r)
	if m := nodetest.Insist(t, c.Get, "duel"); !r.Verified || uint32(r.Ticks) != m.Final || r.Hash != m.Hash {
		t.Errorf("%+v for %+v", r, m)
	}
	run(t, "replay", file).Exits(0).Says(fmt.Sprint(r.Ticks, " ticks"))
	saved := must(os.ReadFile(file))
	run(t, "replay", clitest.File(t, "cut", string(saved[:len(saved)/2]))).Exits(1).Says("truncated")
	run(t, "replay", "nothing", server).Exits(1).Says("no journal")

	run(t, "drain", "nobody", server).Exits(1).Says("nobody")
	run(t, "drain", "solo", server).Exits(0).Says("solo has gone")
	n.Exits(0)
}

func TestAProgramWithItsOwnGame(t *testing.T) {
	t.Parallel()
	tally := own("sound")
	n := serve(t, tally, "solo")
	server, c := "--server="+n.NATS, connect(t, n.NATS)
	var report play.Report
	insist(t, tally, "bots", server, "--players", "2", "--duration", "2s", "--json").JSON(&report)
	if report.HashesChecked == 0 {
		t.Errorf("%+v", report)
	}
	tally(t, "replay", report.Matches[0], server).Exits(0).Says("tally version 1")
	own("slips")(t, "replay", report.Matches[0], server).Exits(3).Says("first at tick 7")
	insist(t, own("slips"), "bots", server, "--players", "1", "--duration", "2s").Exits(3).Says("desyncs: ")
	run(t, "replay", report.Matches[0], server).Exits(1).Says("needs the game tally version 1")

	ticking(t, c, "doomed", "tally")
	watch := run(t, "watch", "doomed", server).Says("frame")
	_, _ = nodetest.Try(t, c.Command, api.Command{ID: "doomed", Key: "k", Data: []byte("oh\x1b[2J\u009b\u202eno")}) // it is never final
	for _, p := range []*clitest.Process{watch.Exits(0), tally(t, "replay", "doomed", server).Exits(0), n.Process} {
		p.Says("[2J")
		if strings.ContainsAny(p.Stdout()+p.Stderr(), "\x1b\u009b\u202e") {
			t.Errorf("an escape sequence got through: %q", p.Stdout()+p.Stderr())
		}
	}
}

func TestASecretGuardsTheCommands(t *testing.T) {
	t.Parallel()
	file := clitest.File(t, "secret", secret.New().Reveal())
	n := serve(t, run, "solo", "--secret-file", file)
	run(t, "status", "--server", n.NATS).Exits(1).Says("--secret-file")
	clitest.Start(t, []string{"TICKMESH_SERVER=" + n.NATS, "TICKMESH_SECRET_FILE=" + file}, "status").Exits(0).Says("solo")
	backend := strings.TrimSpace(run(t, "secret", "backend", "--secret-file", file).Exits(0).Stdout())
	url := strings.Replace(n.NATS, "://", "://"+backend+"@", 1)
	run(t, "status", "--server", url).Exits(0).Says("solo")
	run(t, "drain", "solo", "--server", url).Exits(1).Says("a node's rights")
	ticking(t, connect(t, url), "m", "arena")
	run(t, "replay", "m", "--server", url).Exits(0).Says("verified")
	if !n.Running() {
		t.Error("a backend has drained the node")
	}
}

func TestAReplayIsReadFromTheStoreWhenNoNodeIsLeft(t *testing.T) {
	t.Parallel()
	url := outsideNATS(t, &server.Options{})
	n, c := serve(t, run, "solo", "--nats-url", url), connect(t, url)
	ticking(t, c, "m", "arena")
	m := nodetest.Insist(t, c.End, "m")
	insist(t, run, "drain", "solo", "--server", url).Exits(0)
	n.Exits(0)
	var r replay.Result
	run(t, "replay", "m", "--server", url, "--json").Says("reading the store").JSON(&r)
	if !r.Verified || uint32(r.Ticks) != m.Final || r.Hash != m.Hash || r.Reason != "backend" {
		t.Errorf("%+v for %+v", r, m)
	}
}

func TestRebalanceAndDrainOnAnOutsideNATSWithTLS(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	web.TLS.NextProtos = nil
	ca := clitest.File(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})))
	url := outsideNATS(t, &server.Options{Username: "u", Password: "p", TLSConfig: web.TLS, TLSTimeout: time.Minute.Seconds()})
	url = strings.Replace(url, "://", "://u:p@", 1)
	a := serve(t, run, "a", "--nats-url", url, "--nats-ca", ca)
	command := func(args ...string) *clitest.Process {
		return run(t, append(args, "--server", url, "--nats-ca", ca)...)
	}
	ask := func(args ...string) *clitest.Process {
		return clitest.Insist(t, func() *clitest.Process { return command(args...) })
	}
	run(t, "status", "--server", url).Exits(1).Says("certificate")

	bots := command("bots", "--matches", "4", "--players", "1", "--duration", "1h", "--json")
	var s status
	clitest.Eventually(t, "four running matches", func() bool {
		ask("status", "--json").JSON(&s)
		return strings.Count(fmt.Sprint(s.Matches), "running") == 4
	})
	serve(t, run, "b", "--nats-url", url, "--nats-ca", ca, "--join", a.Gossip)
	clitest.Eventually(t, "two matches on each node", func() bool {
		ask("status", "--json").JSON(&s)
		count := map[string]int{}
		for _, m := range s.Matches {
			count[m.Node]++
		}
		// That is a, unless a busy machine has made it seem dead. The cluster may move the matches first.
		fuller, emptier := "a", "b"
		if count["b"] > count["a"] {
			fuller, emptier = "b", "a"
		}
		var r api.Rebalanced
		ask("rebalance", "--json").JSON(&r)
		wrongWay := slices.ContainsFunc(r.Moved, func(m api.Move) bool { return m.From != fuller || m.To != emptier })
		if len(s.Matches) == 4 && (wrongWay || len(r.Moved) > count[fuller]-2) {
			t.Errorf("with %v matches on the nodes, it made the moves %+v", count, r.Moved)
		}
		return len(s.Nodes) == 2 && count["a"] == 2 && count["b"] == 2
	})
	ask("drain", "a", "--json").Exits(0)
	clitest.Eventually(t, "b to be alone, with all four matches", func() bool {
		ask("status", "--json").JSON(&s)
		return len(s.Nodes) == 1 && s.Nodes[0].Name == "b" && s.Nodes[0].Matches == 4
	})
	a.Exits(0)

	needSignals(t)
	must(0, bots.Signal(os.Interrupt))
	var report play.Report
	must(0, json.Unmarshal([]byte(bots.Exits(130).Stdout()), &report))
	if report.Connected != 4 {
		t.Errorf("%+v", report)
	}
}

func TestSignals(t *testing.T) {
	needSignals(t)
	t.Parallel()
	idle := serve(t, run, "idle")
	must(0, idle.Signal(syscall.SIGTERM))
	idle.Exits(0)

	// The other nodes lack the game, so this one drains for as long as its match lasts. There are two, since
	// a drain ends at once if none seems to be in service.
	url := outsideNATS(t, &server.Options{})
	other := serve(t, own("sound"), "other", "--nats-url", url)
	serve(t, own("sound"), "another", "--nats-url", url, "--join", other.Gossip)
	busy := serve(t, run, "busy", "--nats-url", url, "--join", other.Gossip)
	clitest.Eventually(t, "all three nodes", func() bool {
		return strings.Count(insist(t, run, "status", "--server", url).Exits(0).Stdout(), " ready ") == 3
	})
	ticking(t, connect(t, busy.NATS), "m", "relay")
	watch := run(t, "watch", "m", "--server", busy.NATS).Says("frame")
	must(0, watch.Signal(os.Interrupt))
	watch.Exits(130)
	must(0, busy.Signal(os.Interrupt))
	clitest.Eventually(t, "the drain", func() bool {
		return strings.Contains(insist(t, run, "status", "--server", busy.NATS).Exits(0).Stdout(), "draining")
	})
	must(0, busy.Signal(os.Interrupt))
	busy.Exits(130)

	// A NATS that takes the call and says nothing.
	mute := must(net.Listen("tcp", "127.0.0.1:0"))
	defer mute.Close()
	waiting := run(t, "status", "--server", "nats://"+mute.Addr().String())
	defer must(mute.Accept()).Close()
	must(0, waiting.Signal(os.Interrupt))
	waiting.Exits(130)

	starting := launch(t, run, "starting", "--nats-url", "nats://127.0.0.1:1").Says("waiting for NATS")
	must(0, starting.Signal(syscall.SIGTERM))
	starting.Exits(0)
}
