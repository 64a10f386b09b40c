//go:build faults && linux

package faults

import (
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

// The backend waits before each retry until the match has played for long enough to lose its strikes.
// The commands of the match's other backend, and of its neighbour's, are never refused.
func TestACommandThatKillsItsNodeIsRefusedHoweverLateItIsRepeated(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setup{outside: true})
	c.cascade = true
	c.play(api.Settings{Game: "overflows"}, mix[0])
	for _, p := range c.nodes {
		p.supervise(true)
	}
	crashes := func() (n int) {
		for _, p := range c.nodes {
			n += p.supervise(true)
		}
		return n
	}
	fatal := api.Command{ID: c.matches[0].id, Key: "fatal", Data: []byte(poison)}
	for refusals := 0; refusals < 2; {
		before := crashes()
		await(t, "a death or a refusal", func() error {
			_, err := try(c, api.Client.Command, fatal)
			if api.Code(err) == protocol.Invalid && strings.Contains(err.Error(), "killed") {
				refusals++
				return nil
			}
			return unless(crashes() > before, "the command gets %v", err)
		})
		if crashes() > 2 {
			t.Fatalf("the command has killed %d nodes", crashes())
		}
		if c.recover(); refusals == 1 { // the refusal outlasts the node that gave it
			owner := c.matches[0].owner()
			owner.supervise(false)
			owner.kill()
			owner.start()
			c.recover()
		}
	}
	c.finish()
}
