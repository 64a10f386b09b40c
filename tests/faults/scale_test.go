//go:build faults && linux

package faults

import (
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

func TestANodeJoinsWhilePlayersJoin(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setup{})
	c.play(mix...)
	p := c.addNode()
	for n := 0; n < 3 || p.readyz() != http.StatusOK && n < 40; n++ {
		c.matches[n%len(mix)].addBot("")
	}
	c.recover()
	if moved := c.rebalance(); !slices.ContainsFunc(moved, func(m api.Move) bool { return m.To == p.name }) {
		t.Fatalf("a rebalance has given the new node nothing: %+v", moved)
	}
	c.matches[0].addBot(p.name)
	c.recover()
	p.kill()
	c.progress(1)
	c.finish()
	t.Log(c.totals())
}

func TestAFullNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setup{flags: []string{"--max-matches", "1"}})
	c.play(mix[:3]...)
	extra := api.Create{ID: c.newID(), Settings: api.Settings{Game: "relay", MinPlayers: new(0)}}
	await(t, "a refusal", func() error {
		m, err := try(c, api.Client.Create, extra)
		if err == nil {
			t.Fatalf("the full node %s has taken a match", m.Node)
		}
		return unless(code(err) == protocol.Full, "%v", err)
	})
	c.recover()

	p := c.addNode()
	if m := c.enter(must(c, api.Client.Create, extra)); m.get().Epoch == 1 && m.owner() != p && len(must(c, api.Client.List, api.List{Node: m.get().Node}).Matches) > 1 {
		t.Fatalf("the new match is on the full node %s", m.owner().name)
	}
	c.recover()

	// A match that would otherwise be lost is taken past the limit.
	kill(owner)(c, c.matches[0])
	c.recover()
	c.finish()
}

// rareMatch plays a version of a game that only the first node has.
func (c *cluster) rareMatch() *match {
	var created api.Match
	await(c.t, "a match on the first node", func() error {
		if created = c.create(api.Settings{Game: "rare"}); created.Version != "2" {
			must(c, api.Client.End, created.ID)
		}
		return unless(created.Version == "2", "it is on %s", created.Node)
	})
	return c.enter(created)
}

func TestADrainLetsARareVersionFinish(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setup{rare: true})
	m, p := c.rareMatch(), c.nodes[0]
	c.play(mix[:4]...)
	p.signal(syscall.SIGTERM)
	p.awaitReadyz(http.StatusServiceUnavailable)
	await(t, "the other matches to move", func() error {
		left := must(c, api.Client.List, api.List{Node: p.name}).Matches
		return unless(len(left) == 1 && left[0].ID == m.id, "it has %+v", left)
	})
	c.progress(provenTicks)
	m.end()
	m.awaitEnd(protocol.EndBackend)
	p.awaitCleanExit()
	c.progress(1)
	c.finish()
}

func TestADrainParksARareVersionAtItsDeadline(t *testing.T) {
	t.Parallel()
	const deadline = 3 * time.Second
	c := newCluster(t, setup{rare: true, flags: []string{"--drain-timeout", deadline.String()}})
	m, p := c.rareMatch(), c.nodes[0]
	c.play(mix[0])
	began := time.Now()
	p.signal(syscall.SIGTERM)
	if p.awaitCleanExit(); time.Since(began) < deadline {
		t.Fatal("the node did not wait for its match")
	}
	p.start()
	c.recover()
	c.finish()
	for _, e := range c.history.zone(m.id).epochs {
		if c.node(e.owner) != p {
			t.Errorf("%s, which lacks the version, had epoch %d", e.owner, e.number)
		}
	}
}
