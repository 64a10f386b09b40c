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
		c.matches[n%len(mix)].addBots("")
	}
	c.recover()
	await(t, "a rebalance to give the new node matches", func() error {
		c.rebalance()
		return unless(slices.ContainsFunc(c.matches, func(m *match) bool { return m.owner() == p }), "it has none")
	})
	c.matches[0].addBots(p.name)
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
	// A false alarm puts a match past one node's limit, and so makes room on another.
	extra := api.Create{Settings: api.Settings{Game: "relay", MinPlayers: new(0)}}
	for refused := false; !refused; {
		extra.ID = c.newID()
		await(t, "a match or a refusal", func() error {
			m, err := try(c, api.Client.Create, extra)
			if refused = api.Code(err) == protocol.Full; refused {
				return nil
			} else if err == nil {
				c.enter(m)
			}
			return err
		})
		room := len(c.nodes)
		for _, m := range c.matches {
			room += int(m.get().Epoch) - 1
		}
		if len(c.matches) > room {
			t.Fatal("a full node has taken a match")
		}
	}
	c.recover()

	// With room again, the same request succeeds.
	c.addNode()
	c.enter(must(c, api.Client.Create, extra))
	c.recover()

	// A match that would otherwise be lost is taken past the limit.
	kill(owner)(c, c.matches[0])
	c.recover()
	c.finish()
}

// rareMatch plays a version of a game that only the first node has.
func (c *cluster) rareMatch() *match {
	return c.enter(c.create(api.Settings{Game: "rare", Version: "2"}))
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
