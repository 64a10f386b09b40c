package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/observe/inspect"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/internal/tools/bots"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func (n node) fetch(route string) []byte {
	response, err := http.Get("http://" + n.HTTP + route)
	must(0, err)
	defer response.Body.Close()
	return must(io.ReadAll(response.Body))
}

func (n node) metric(name string) int {
	found := regexp.MustCompile(`(?m)^tickmesh_` + name + `(?:\{.*\})? (\d+)$`).FindSubmatch(n.fetch("/metrics"))
	if found == nil { // a counter that has not counted yet
		return 0
	}
	return must(strconv.Atoi(string(found[1])))
}

func TestEveryFigureAgreesWithTheBots(t *testing.T) {
	t.Parallel()
	for _, s := range []api.Settings{{Game: "arena"}, {Game: "plaza", Options: []byte(`{"grid": 2}`)}} {
		t.Run(s.Game, func(t *testing.T) {
			t.Parallel()
			agreeWithBots(t, s)
		})
	}
}

func agreeWithBots(t *testing.T, s api.Settings) {
	const players = 3
	n := serve(t, run, "a")
	backend := connect(t, n.NATS)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var latest atomic.Pointer[play.Report]
	final := make(chan play.Report, 1)
	go func() {
		report, _ := bots.Run(ctx, bots.Options{NATS: backend.Conn, Games: []game.Game{arena.Game, plaza.Game}, Settings: s, Players: players, Duration: time.Hour},
			func(p bots.Progress) { latest.Store(&p.Report) }) // it is cancelled
		final <- report
	}()
	clitest.Eventually(t, "the bots to play", func() bool {
		r := latest.Load()
		return r != nil && r.Connected == players && r.Commands.Executed > 0
	})
	before := *latest.Load()
	id, ticks := before.Matches[0], before.PerMatch[0].Ticks
	zones := max(len(nodetest.Insist(t, backend.Get, id).Zones), 1)

	// The ticks have to reach what the bots had seen, and may not pass what the match has come to since.
	clitest.Eventually(t, "match.list", func() bool {
		page := nodetest.Insist(t, backend.List, api.List{})
		if m := page.Matches[0]; page.Total != 1 || m.Shown > nodetest.Insist(t, backend.Get, id).Shown || m.Final > m.Shown {
			t.Fatalf("the list is %+v", page)
		}
		m := page.Matches[0]
		return m.Final >= ticks && m.Connected != nil && *m.Connected == before.Connected && *m.Seated == before.Players
	})
	text := regexp.MustCompile(fmt.Sprintf(`(?s)\na +ready\D+1 +%d +%d .*\n%s .* (\d+) +(\d+) +%[2]d of %[2]d +running`, zones, players, id))
	clitest.Eventually(t, "status", func() bool {
		found := text.FindStringSubmatch(insist(t, run, "status", "--server", n.NATS, "--worst", "1").Exits(0).Stdout())
		return found != nil && must(strconv.Atoi(found[1])) >= int(ticks) && must(strconv.Atoi(found[2])) >= int(ticks)
	})
	clitest.Eventually(t, "the inspector", func() bool {
		var reply struct {
			Match api.Match
			inspect.Report
		}
		must(0, json.Unmarshal(n.fetch("/inspect/api/matches/"+id+"?within=10000"), &reply))
		return reply.Match.Final >= ticks && len(reply.Links) == before.Connected && len(reply.Marks) == before.Connected
	})
	clitest.Eventually(t, "the inspector's totals and its search", func() bool {
		var cluster api.Cluster
		var page api.Page
		must(0, json.Unmarshal(n.fetch("/inspect/api/cluster"), &cluster))
		must(0, json.Unmarshal(n.fetch("/inspect/api/matches?sort=trouble&search="+id), &page))
		if own := cluster.Nodes[0]; own.Matches != 1 || own.Zones != zones || page.Total != 1 {
			t.Fatalf("the inspector has %+v, and finds %d matches", own, page.Total)
		}
		m := page.Matches[0]
		return cluster.Nodes[0].Peers == before.Connected && m.Final >= ticks && m.Connected != nil && *m.Connected == before.Connected
	})
	if matches, hosted, peers := n.metric("matches"), n.metric("zones"), n.metric("peers"); matches != 1 || hosted != zones || peers != before.Connected {
		t.Errorf("the metrics have %d matches, %d zones and %d peers", matches, hosted, peers)
	}

	nodetest.Insist(t, backend.End, id)
	clitest.Eventually(t, "the bots to hear of the end", func() bool { return latest.Load().PerMatch[0].Ended != "" || len(final) > 0 })
	stop()
	report := <-final
	clitest.Eventually(t, "the match to leave", func() bool { return n.metric("zones") == 0 })
	// An action that was on its way at the end was issued, and may have been received, but was not executed.
	if got, c := n.metric("commands_total"), report.Commands; got < c.Executed || got > c.Issued {
		t.Errorf("the metrics have %d commands, and the bots %+v", got, c)
	}
	var listed struct{ Events []api.Event }
	must(0, json.Unmarshal(n.fetch("/inspect/api/matches/"+id+"/events?nonce="+nodetest.Insist(t, backend.Get, id).Nonce), &listed))
	// Among many zones, a bot counts only the key events of those that it is in.
	if got, want := n.metric("key_events_total"), int(report.PerMatch[0].KeyEvents); got != len(listed.Events) || got < want || zones == 1 && got != want {
		t.Errorf("the metrics have %d key events, the inspector %d, and the bots %d", got, len(listed.Events), want)
	}
}
