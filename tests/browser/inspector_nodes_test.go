//go:build browser

package browser

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// runningOn returns a running match that is on a node, and makes matches until there is one.
func (c *operated) runningOn(t *testing.T, node string) string {
	t.Helper()
	for i := range 200 {
		if page := nodetest.Insist(t, c.api.List, api.List{Node: node, Game: "relay", Status: "running"}); len(page.Matches) > 0 {
			return page.Matches[0].ID
		}
		c.create(t, fmt.Sprint("for-", node, "-", i), api.Settings{Game: "relay", MinPlayers: new(0)})
	}
	t.Fatal("no match goes to ", node)
	return ""
}

func (c *operated) drain(t *testing.T) {
	c.runningOn(t, "node-3")
	page := c.desktop(t, "node-1", "#/nodes")
	page.until(`/^node-3ready.*eurack-3\d+%% of \d+ core/.test(document.querySelector("#nodes tbody tr:last-child")?.textContent)`)
	page.do("click", `#nodes button[value="node-3"]`)
	page.shows("#question", "Drain node-3?")
	if danger := eval[string](page, `document.querySelector("#danger").textContent`); danger != "" {
		t.Errorf("with three nodes up, the page warns: %s", danger)
	}
	screenshot(page, "inspector-drain")
	page.do("click", "#proceed")
	c.nodes["node-3"].Exits(0)
	c.start("node-3")
	page.visit("/history?node=node-3")
	page.shows("#history .draining", "node-3 began to drain")
	page.shows("#history .drained", "node-3 drained in ")
	page.shows("#history .handover", ", with a gap of ")
	clitest.Eventually(t, "the node to be back", c.nodes["node-3"].ready)
	page.until(`document.querySelectorAll("#history .joined").length === 2`)
}

func (c *operated) losses(t *testing.T) {
	c.runningOn(t, "node-2")
	page := c.desktop(t, "node-1", "#/matches?node=node-2")
	own := c.desktop(t, "node-2", "#/history")
	own.shows("#history .drained", "node-3")
	page.shows("#filters", "Only on node-2")
	page.shows("#matches td", "node-2")
	must(t, c.nodes["node-2"].Kill())

	page.shows("#no-matches", "node-2 has been lost")
	page.shows("#alarms", "1 node lost")
	page.await("where a running match went, and its gap", func() bool {
		return slices.ContainsFunc(page.rows("#moved"), func(row []string) bool { return row[2] == "takeover" && strings.HasSuffix(row[4], "s") })
	})
	screenshot(page, "inspector-lost")
	own.shows("#alarms", "node-2 does not answer")
	if href := eval[string](own, `document.querySelector("#alarms a").href`); href != c.nodes["node-1"].inspector+"#/history" {
		t.Errorf("the page of a dead node leads to %s", href)
	}
	page.visit("/history?show=Nodes")
	page.shows("#history .joined", "node-2") // which only that node had noted
	page.shows("#history .lost", "node-2 fell silent")

	page.shows("#alarms", "without node-2")
	page.visit("/nodes")
	page.await("a warning that the store cannot spare a second node", func() bool {
		page.do("click", `#nodes button[value="node-3"]`)
		defer page.do("click", "#cancel")
		return strings.Contains(eval[string](page, `document.querySelector("#danger").textContent`), "no quorum")
	})

	match := c.runningOn(t, "node-3")
	page.visit(match)
	page.shows("#tags", "running")
	page.until(`document.querySelector("#seek").max > 0`)
	must(t, c.nodes["node-3"].Kill())
	page.shows("#alarms .bad", "The store has no quorum")
	page.shows("#state.bad", "no quorum")
	page.shows("#trouble", "node-3 is silent")
	page.shows("#shown", "–")
	page.until(`document.querySelector("#lanes").hidden && document.querySelector("#seek").max > 0`)
	screenshot(page, "inspector-match-no-quorum")
	page.visit("/matches")
	page.await("the dead node's matches first, without figures", func() bool {
		rows := page.rows("#matches")
		running := func(row []string) bool { return row[2] != "node-1" && row[3] != "paused" }
		return len(rows) > 0 && rows[0][2] != "node-1" && rows[0][5] == "–" && strings.HasPrefix(rows[0][4], "– of") && !slices.ContainsFunc(rows, running)
	})
	page.shows("#found", "no answer from")
	page.shows("#recent .lost", "node-3 fell silent")
	screenshot(page, "inspector-no-quorum")
	page.do("resize", 375, 667)
	page.onScreen("#alarms")
	page.fits()
	screenshot(page, "inspector-phone-no-quorum")

	status := clitest.Start(t, nil, append([]string{"status"}, c.flags...)...).Exits(0).Stdout()
	for _, line := range []string{"ALARM: .* no quorum", "node-3 +lost +- +-", "The matches of these nodes may be missing.*node-3", match + ` .* node-3 +\d+ +- +- +- of 0 +paused`} {
		if !regexp.MustCompile("(?m)^" + line).MatchString(status) {
			t.Errorf("no line of the status is like %q:\n%s", line, status)
		}
	}
}
