//go:build faults && linux

package faults

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// placement complains of a match on the node that keeps its journal, or of a node with under two of nine.
func (c *cluster) placement(matches []api.Match) error {
	on := map[*process]int{}
	for _, m := range matches {
		p := c.node(m.Node)
		if on[p]++; p == c.nodes[schema.Shard(m.ID)] {
			return fmt.Errorf("%s is on %s, with its journal", m.ID, m.Node)
		}
	}
	for _, p := range c.nodes {
		if on[p] < 2 {
			return fmt.Errorf("%s has %d of %d matches", p.name, on[p], len(matches))
		}
	}
	return nil
}

// createNine asks for nine matches from now on, through every node, until it has them.
func (c *cluster) createNine() []api.Match {
	created := make([]api.Match, 9)
	errs := make([]error, len(created))
	var asking sync.WaitGroup
	for i := range created {
		request := api.Create{ID: c.newID(), Settings: api.Settings{Game: "relay", MinPlayers: new(0)}}
		asking.Go(func() {
			errs[i] = within(patience, func() (err error) {
				created[i], err = try(c, api.Client.Create, request)
				return err
			})
		})
	}
	asking.Wait()
	for _, err := range errs {
		c.check(err)
	}
	return created
}

func (c *cluster) awaitPlacement(after string) {
	c.t.Helper()
	await(c.t, "the placement to be right after "+after, func() error {
		return c.placement(must(c, api.Client.List, api.List{}).Matches)
	})
}

func TestTheFirstMatchesAreKeptFromTheirJournals(t *testing.T) {
	t.Parallel()
	c := startCluster(t, setup{})
	for _, m := range c.createNine() {
		if m.Epoch == 1 && c.node(m.Node) == c.nodes[schema.Shard(m.ID)] {
			t.Errorf("%s was made on %s, which keeps its journal", m.ID, m.Node)
		}
	}
	c.awaitPlacement("a cold start")
}

func TestPlacementRepairsItself(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setup{})
	c.createNine()
	for _, f := range []struct {
		name  string
		fault fault
	}{{"a rolling restart", rollingRestart}, {"a restart of all", killAll}} {
		f.fault(c, nil)
		for _, p := range c.nodes {
			p.awaitReadyz(http.StatusOK)
		}
		c.awaitPlacement(f.name)
	}
}
