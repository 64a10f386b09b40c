package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

// ask makes one request of one node.
func (n *Node) ask(subject, body string, within time.Duration) (err error) {
	done := false
	n.run.Go(func() {
		ctx, cancel := n.run.WithTimeout(context.Background(), within)
		defer cancel()
		_, err = n.run.core.Handlers()[subject](ctx, "", []byte(body))
		done = true
	})
	n.cluster.RunUntil(time.Minute, func() bool { return done })
	return err
}

func TestADeposedZoneDoesNotAnswerForTheMatchThatHasTakenItsID(t *testing.T) {
	c, err := NewCluster(ClusterConfig{Seed: 1, Games: protocol.Games{relay.Game}, Nodes: 3})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	// The earlier match can answer each of these from its memory, and the later one has another answer.
	requests := map[string]struct{ subject, body string }{
		"a spectator":        {api.MatchWatch, `{"id": "table"}`},
		"a known player":     {api.MatchJoin, `{"id": "table", "player": "ann"}`},
		"a player too many":  {api.MatchJoin, `{"id": "table", "player": "bob"}`},
		"a kick":             {api.MatchKick, `{"id": "table", "player": "bob"}`},
		"a repeated command": {api.MatchCommand, `{"id": "table", "key": "k"}`},
	}
	ask := func(n *Node, subject, body string) {
		t.Helper()
		if err := n.ask(subject, body, protocol.RequestTimeout); err != nil {
			t.Fatal(subject, err)
		}
	}
	earlier := c.addMatch("table", Config{Game: relay.Game})
	ask(c.Nodes[0], api.MatchCreate, `{"id": "table", "game": "relay", "min_players": 0, "max_players": 1}`)
	ask(c.Nodes[0], api.MatchJoin, requests["a known player"].body)
	ask(c.Nodes[0], api.MatchCommand, requests["a repeated command"].body)

	deposed := earlier.Owner()
	other := c.nodeAfter(deposed)
	c.Partition(12*time.Second, deposed.Host)
	ask(other, api.MatchEnd, `{"id": "table"}`)
	c.RunUntil(time.Second, earlier.main.closed)
	c.addMatch("table", Config{Game: relay.Game})
	ask(other, api.MatchCreate, `{"id": "table", "key": "2", "game": "relay", "min_players": 0}`)

	names := slices.Sorted(maps.Keys(requests))
	for _, name := range names {
		if err := deposed.ask(requests[name].subject, requests[name].body, time.Second); api.Code(err) != api.Timeout {
			t.Errorf("the node that is cut off answers for %s: %s", name, outcome(err))
		}
	}
	if zones, _ := deposed.Load(); zones != 1 {
		t.Fatal("the earlier match has not been running all the while")
	}
	c.RunUntil(time.Minute, c.Whole)
	ask(deposed, api.MatchJoin, requests["a player too many"].body)
	for _, name := range names {
		ask(deposed, requests[name].subject, requests[name].body)
	}
	if err := c.Err(); err != nil {
		t.Error(err)
	}
}

// A match that waits for its players seldom writes, so its node does not find out that it has been deposed.
func TestADeposedZoneDoesNotRefuseALaterMatchsRematch(t *testing.T) {
	c, err := NewCluster(ClusterConfig{Seed: 1, Games: protocol.Games{relay.Game}, Nodes: 3})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	ask := func(n *Node, subject, body string) {
		t.Helper()
		if err := n.ask(subject, body, protocol.RequestTimeout); err != nil {
			t.Fatal(subject, err)
		}
	}
	m := c.addMatch("table", Config{Game: relay.Game})
	ask(c.Nodes[0], api.MatchCreate, `{"id": "table", "game": "relay"}`)
	deposed := m.Owner()
	other := c.nodeAfter(deposed)
	for _, n := range c.Nodes {
		if n != deposed {
			c.Network.Cut(n.Host, deposed.Host, time.Minute)
			c.Network.Cut(deposed.Host, n.Host, time.Minute)
		}
	}
	ask(other, api.MatchEnd, `{"id": "table"}`)
	c.RunUntil(time.Second, m.main.closed)
	m = c.addMatch("table", Config{Game: relay.Game})
	ask(other, api.MatchCreate, `{"id": "table", "key": "2", "game": "relay"}`)
	ask(other, api.MatchEnd, `{"id": "table"}`)
	c.RunUntil(time.Second, m.main.closed)
	if zones, _ := deposed.Load(); zones != 1 {
		t.Fatal("the first match has not been running all the while")
	}
	c.addMatch("table", Config{Game: relay.Game})
	ask(deposed, api.MatchRematch, fmt.Sprintf(`{"id": "table", "nonce": "%016x"}`, m.main.spec.Nonce))
	if err := c.Err(); err != nil {
		t.Error(err)
	}
}
