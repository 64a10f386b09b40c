//go:build browser

package native

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// serve runs three nodes as processes, and returns a client of the first, and the third, which is named n3.
func serve(t *testing.T) (api.Client, *clitest.Process) {
	binary := prefix + "/tickmesh"
	check(t, run("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binary, "../../cmd/tickmesh"))
	var seeds []string
	for range 3 {
		seeds = append(seeds, fmt.Sprint("127.0.0.1:", testkit.FreePort(t)))
	}
	var nodes []*clitest.Process
	for i, seed := range seeds {
		nodes = append(nodes, clitest.StartProgram(t, binary, nil, "serve", "--name", fmt.Sprint("n", i+1), "--expect", "3", "--data", t.TempDir(),
			"--join", strings.Join(seeds, ","), "--gossip-port", strings.TrimPrefix(seed, "127.0.0.1:"),
			"--udp-port", "0", "--http-port", "0", "--nats-port", "0", "--route-port", "0"))
	}
	c := api.Client{Conn: testkit.DialNATS(t, regexp.MustCompile(`nats://[\d.:]+`).FindString(nodes[0].Says("nats://").Stderr()))}
	testkit.Await(t, "three ready nodes", func() bool {
		status, err := c.Status(t.Context())
		return err == nil && len(slices.DeleteFunc(status.Nodes, func(n api.Node) bool { return n.Status != "ready" })) == 3
	})
	return c, nodes[2]
}

// Each match has a C, a C#, a Go and a browser player on bad links. One node runs all the matches and is every
// player's gateway.
func TestFourKindsOfPlayersOutliveTheirNode(t *testing.T) {
	runners := map[string][2]string{"arm64": {"arm64", "dotnet"}, "mono": {"c", "mono"}}[*runner]
	inC, inCSharp := program(t, cmp.Or(runners[0], "c")), program(t, cmp.Or(runners[1], "dotnet"))
	page := openPage(t)
	c, victim := serve(t)
	module := push(t, c, build(t, "testdata/crowd"))
	var ready sync.WaitGroup
	kill := sync.OnceValue(func() error {
		ready.Wait()
		return victim.Kill()
	})
	tests := map[string]func(*testing.T){}
	for _, name := range strings.Fields(`bucket-state timewarp-state trailing-state bucket-inputs timewarp-inputs trailing-inputs
		lockstep-inputs timewarp-relay lockstep-relay`) {
		s, id := module, ""
		if s.Mode, s.Replication, _ = strings.Cut(name, "-"); s.Replication == "relay" {
			s.Game, s.Version, s.Replication = "relay", "", ""
		}
		s.MinPlayers, s.MaxPlayers = new(4), new(4)
		for n := 0; id == ""; n++ { // matches go to the node that has the least to do
			if m := create(t, c, fmt.Sprint(name, n), s); m.Node == "n3" {
				id = m.ID
			} else if n > 100 {
				t.Fatal("no match goes to the third node")
			}
		}
		ready.Add(1)
		tests[name] = func(t *testing.T) {
			arrive := sync.OnceFunc(ready.Done)
			defer arrive()
			players := map[string]contestant{
				"c":      start(t, inC, join(t, c, id, "c", "n3"), "rtt=100", "loss=0.05"),
				"csharp": start(t, inCSharp, join(t, c, id, "csharp", "n3"), "rtt=100", "loss=0.05"),
				"go":     connect(t, join(t, c, id, "go", "n3")),
				"page":   page.connect(t, id, nodetest.Insist(t, c.Join, api.Join{ID: id, Player: "page", Via: "n3"})),
			}
			outliveNode(t, c, id, s, players, func() {
				arrive()
				check(t, kill())
			})
		}
	}
	together(t, tests)
}

func outliveNode(t *testing.T, c api.Client, id string, s api.Settings, players map[string]contestant, kill func()) {
	var said []string
	act := func(rounds int, speed int8) {
		for range rounds {
			for name, p := range players {
				said = append(said, fmt.Sprint(name, len(said)))
				p.act(speed, int8(len(said)%3)*speed, said[len(said)-1])
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
	await := func(what string, holds func(report) bool) map[string]report {
		reports := map[string]report{}
		for name, p := range players {
			testkit.Await(t, what+" of "+name, func() bool {
				reports[name] = p.report()
				return holds(reports[name])
			})
		}
		return reports
	}
	before := await("the start", report.playing)
	act(5, 10)
	kill()
	act(8, 20)
	await("another node", func(r report) bool { return r.playing() && r.Epoch > 1 && r.Reconnects > 0 })
	act(4, 30)
	act(1, 0)
	for name, p := range players {
		testkit.Await(t, "every word to reach "+name, func() bool { return len(p.keyEvents()) >= len(said) })
	}
	after := await("an outcome for each action", func(r report) bool { return r.Pending == 0 })
	if s.Game != "relay" {
		await("the same entities", func(r report) bool { return len(r.View) == 4 && slices.Equal(r.View, players["go"].report().View) })
	}
	nodetest.Insist(t, c.End, id)
	for name, p := range players {
		testkit.Await(t, "the end of "+name, p.gone)
	}

	events := players["go"].keyEvents()
	var heard []string
	for _, e := range events[:len(events)-1] {
		heard = append(heard, strings.Fields(e)[3])
	}
	if !slices.Equal(slices.Sorted(slices.Values(heard)), slices.Sorted(slices.Values(said))) || !strings.Contains(events[len(events)-1], "ended") {
		t.Errorf("the players said %q, and the key events are %q", said, events)
	}
	for name, p := range players {
		if got, r := p.keyEvents(), after[name]; !slices.Equal(got, events) {
			t.Errorf("%s has the key events %q, and go has %q", name, got, events)
		} else if r.Seat != before[name].Seat || r.Desyncs > 0 || r.RTT < 0.1 {
			t.Errorf("%s began with %+v, and ends with %+v", name, before[name], r)
		}
		if native, ok := p.(*cPlayer); ok {
			checkNative(t, native, s, before[name], heard)
		}
	}
}

func checkNative(t *testing.T, p *cPlayer, s api.Settings, before report, words []string) {
	p.ends(codeEnded)
	r, outcomes := p.report(), p.told(typeOutcome)
	if r.Hashes <= before.Hashes || r.Confirm < 0.1 || s.Replication == "inputs" && (r.Rollbacks == 0) != (s.Mode == "lockstep") {
		t.Errorf("it began with %+v, and ends with %+v", before, r)
	}
	for i, o := range outcomes {
		if o.Action != i+1 || o.Fate != fateFinal || len(outcomes) != r.Issued {
			t.Fatalf("of %d actions, the outcomes are %+v", r.Issued, outcomes)
		}
	}
	if s.Game == "relay" {
		if got := commandsInTicks(t, p); !slices.Equal(got, words) {
			t.Errorf("the ticks hold %q, want %q", got, words)
		}
	}
}
