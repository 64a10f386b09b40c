//go:build faults && linux

package faults

import (
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
)

// poisoned has every player send the poison until the match is over. The others must all survive.
func poisoned(t *testing.T, game, reason string) (m *match, crashes int, epochs []epoch) {
	c := newCluster(t, setup{})
	c.play(append([]api.Settings{{Game: game}}, mix...)...)
	c.progress(provenTicks)
	for _, p := range c.nodes {
		p.supervise(true)
	}
	m, c.cascade = c.matches[0], reason == protocol.EndCrash
	first := m.get().Epoch
	for _, b := range m.bots {
		c.playing.Go(func() {
			for b.ended() == nil && pause(c.life, commandEvery) {
				b.command(poison, false)
			}
		})
	}
	m.awaitEnd(reason)
	c.recover() // the last node may still be dying
	c.finish()
	for _, p := range c.nodes {
		crashes += p.supervise(false)
	}
	t.Logf("%d crashes; %s", crashes, c.totals())
	return m, crashes, c.history.zone(m.id).epochs[first-1:]
}

func TestAGameThatPanicsEndsItsOwnMatch(t *testing.T) {
	t.Parallel()
	m, crashes, _ := poisoned(t, "panics", protocol.EndPanic)
	if detail := m.get().Detail; crashes != 0 || !strings.Contains(detail, "poisoned") {
		t.Errorf("%d nodes crashed, and the match says %q", crashes, detail)
	}
}

func TestAGameThatOverflowsItsStackEndsAlone(t *testing.T) {
	t.Parallel()
	overflow(t, "overflows")
}

func TestLongOverflow(t *testing.T) {
	needLong(t)
	overflow(t, "sinks")
}

func overflow(t *testing.T, game string) {
	_, crashes, epochs := poisoned(t, game, protocol.EndCrash)
	// On a slow machine the players may take so long to come back that the match clears its strikes.
	rounds := 1
	for i, e := range epochs[1:] {
		if e.last-epochs[i].last >= proofOfLife {
			rounds++
		}
	}
	if crashes < 1 || crashes > rounds*(1+master.MaxCrashes) {
		t.Errorf("%d nodes crashed, in the epochs %+v", crashes, epochs)
	}
}
