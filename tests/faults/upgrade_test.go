//go:build faults && linux

package faults

import (
	"net/http"
	"slices"
	"syscall"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

func TestUpgrade(t *testing.T) {
	t.Parallel()
	r := buildRelease(t)

	t.Run("node by node", func(t *testing.T) {
		t.Parallel()
		c := newCluster(t, setup{binary: r.node})
		c.playReleased(r, mix...)
		// Between the upgrades a node of each release dies, so that the other release takes its matches over.
		for i, victim := range []*process{c.nodes[0], c.nodes[2], nil} {
			p := c.nodes[i]
			p.signal(syscall.SIGTERM)
			p.awaitCleanExit()
			p.upgrade()
			p.awaitReadyz(http.StatusOK)
			c.playReleased(r, mix[i])
			if victim != nil {
				c.settle()
				c.refusesToRaise()
				await(t, "a match on "+victim.name, func() error {
					c.rebalance()
					return unless(slices.ContainsFunc(c.matches, func(m *match) bool { return m.owner() == victim }), "it has none")
				})
				c.progress(provenTicks)
				victim.kill()
				c.progress(1)
				victim.start()
			}
			c.recover()
		}
		c.keepsOut()
		c.repeatFirstCommands()
		c.finish()
		t.Log(c.totals())
	})

	t.Run("modules", func(t *testing.T) { upgradeToModules(t, r) })

	t.Run("all stopped", func(t *testing.T) {
		t.Parallel()
		c := newCluster(t, setup{binary: r.node})
		c.playReleased(r, mix...)
		c.progress(provenTicks)
		for _, m := range c.matches[:2] {
			m.end()
			m.awaitEnd(protocol.EndBackend)
		}
		c.audit()
		before := c.history
		for _, p := range c.nodes {
			p.signal(syscall.SIGTERM)
		}
		for _, p := range c.nodes {
			p.awaitCleanExit()
		}
		for _, p := range c.nodes {
			p.upgrade()
		}
		c.recover()
		c.repeatFirstCommands()
		c.finish() // which reads every stream again from its start
		for _, m := range c.matches {
			if was, is := before.zone(m.id), c.history.zone(m.id); is.records < was.records || len(is.stream) < len(was.stream) {
				t.Errorf("%s had %d records and %d key events, and has %d and %d", m.id, was.records, len(was.stream), is.records, len(is.stream))
			}
		}
		t.Log(c.totals())
	})
}

// upgrade starts a node that has exited as this version, with the same flags and folder.
func (p *process) upgrade() {
	p.command[0] = self()
	p.start()
}

// repeatFirstCommands demands the first answer again, from every match that is still running.
func (c *cluster) repeatFirstCommands() {
	for _, m := range c.matches {
		if m.endsFor != "" {
			continue
		}
		orders, _ := m.answered()
		first := orders[0]
		if again := must(c, api.Client.Command, api.Command{ID: m.id, Key: first.data, Data: []byte(first.data)}); again.Tick != first.tick {
			c.t.Errorf("%q in %s was answered with tick %d, and now with %d", first.data, m.id, first.tick, again.Tick)
		}
	}
}
