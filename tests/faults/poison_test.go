//go:build faults && linux

package faults

import (
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
)

// poisoned has a player send the poison, which its client repeats to every successor.
func poisoned(t *testing.T, s setup, game, reason string) (c *cluster, m *match, crashes int) {
	c = newCluster(t, s)
	c.play(append([]api.Settings{{Game: game}}, mix...)...)
	c.progress(provenTicks)
	for _, p := range c.nodes {
		p.supervise(true)
	}
	m = c.matches[0]
	m.bots[0].command(poison, false)
	m.awaitEnd(reason)
	for _, p := range c.nodes {
		crashes += p.supervise(false)
	}
	c.recover()
	c.finish()
	t.Logf("%d crashes; %s", crashes, c.totals())
	return c, m, crashes
}

func TestAGameThatPanicsEndsItsOwnMatch(t *testing.T) {
	t.Parallel()
	_, m, crashes := poisoned(t, setup{}, "panics", protocol.EndPanic)
	if detail := m.get().Detail; crashes != 0 || !strings.Contains(detail, "poisoned") {
		t.Errorf("%d nodes crashed, and the match says %q", crashes, detail)
	}
}

func TestAGameThatOverflowsItsStackEndsAlone(t *testing.T) {
	t.Parallel()
	if _, _, crashes := poisoned(t, setup{}, "overflows", protocol.EndCrash); crashes < 1 || crashes > 1+master.MaxStrikes {
		t.Errorf("%d nodes crashed", crashes)
	}
}
