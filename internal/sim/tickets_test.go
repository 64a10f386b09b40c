package sim_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
)

func startQueue(t *testing.T, seed uint64) *sim.Cluster {
	return startCluster(t, sim.ClusterConfig{Seed: seed, Games: protocol.Games{relay.Game}, Nodes: 3, Embedded: true, AnyNode: true})
}

func startCluster(t *testing.T, config sim.ClusterConfig) *sim.Cluster {
	c, err := sim.NewCluster(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		c.Close()
		if err := c.Err(); err != nil {
			log := c.Log()
			t.Error(err, "\n", log[max(len(log)-8000, 0):])
		}
	})
	return c
}

func duel(id string, rating float64) api.Enter {
	return api.Enter{Ticket: id, Game: relay.Game.Name, Teams: 2, TeamSize: 1, Party: []api.Entrant{{Player: id, Rating: &rating}},
		Spread: api.Spread{Max: new(10.0)}}
}

// enter returns once a ticket is acknowledged.
func enter(c *sim.Cluster, r api.Enter) {
	told := false
	c.Enter(r, func(_ api.Ticket, err error) { told = err == nil })
	if !c.RunUntil(time.Minute, func() bool { return told }) {
		c.Fault("ticket %s is not taken", r.Ticket)
	}
}

// The queue's node is struck at each moment from the round to the published outcome.
func TestAPairIsMatchedOnceWheneverTheQueuesNodeFails(t *testing.T) {
	for name, strike := range map[string]func(*sim.Cluster, *sim.Node){
		"crash":  func(_ *sim.Cluster, n *sim.Node) { n.Crash(2*time.Second, true) },
		"pause":  func(_ *sim.Cluster, n *sim.Node) { n.Pause(3*time.Second, true) },
		"depose": func(c *sim.Cluster, n *sim.Node) { c.Partition(3*time.Second, n.Host) },
		"drain":  func(_ *sim.Cluster, n *sim.Node) { n.Drain(time.Second) },
	} {
		for after := time.Duration(0); after < 140*ms; after += 7 * ms {
			t.Run(fmt.Sprint(name, "/", after), func(t *testing.T) {
				c := startQueue(t, uint64(after))
				enter(c, duel("a", 0))
				enter(c, duel("b", 0))
				c.Run(after)
				strike(c, c.QueueOwner())
				c.Run(4 * time.Second)
				if got := c.FinishTickets(30 * time.Second); got["matched"] != 2 {
					t.Errorf("the outcomes are %v", got)
				}
			})
		}
	}
}

func TestPlayersTakeTheirSeatsAndAreNotSentLabelsOrRatings(t *testing.T) {
	c := startQueue(t, 3)
	var match string
	for _, id := range []string{"a", "b"} {
		r := duel(id, 1500)
		r.Labels = api.Labels{"bracket": "suspects"}
		enter(c, r)
	}
	c.Run(time.Second)
	c.GetTicket("a", func(t api.Ticket, _ error) { match = t.Match })
	c.Run(time.Second)
	m := c.QueueMatch(match)
	a := m.Join(sim.Player{Name: "a", Link: parse(t, usualLink)})
	if m.Started(5 * time.Second) {
		t.Error("the match has started without its second player")
	}
	m.Join(sim.Player{Name: "b", Link: parse(t, usualLink)})
	if !m.Started(5 * time.Second) {
		t.Error("the match has not started")
	}
	kept, sent := m.Master().State.Spec, a.Session.Info().Spec
	if len(kept.Labels) != 1 || kept.Rating != 1500 || sent.Match != match || sent.Labels != nil || sent.Rating != 0 || sent.Pool != 0 {
		t.Errorf("the match has %v, and a player is sent %v", kept, sent)
	}
	c.FinishTickets(time.Second)
}

// Large tickets come and go, so the journal is copied and its start deleted, while its owners die.
func TestOldTicketsOutliveTheRecordsThatEnteredThem(t *testing.T) {
	c := startQueue(t, 1)
	enter(c, duel("old", 0))
	for i := range 150 {
		large := api.Enter{Ticket: fmt.Sprint("large", i), Game: relay.Game.Name, Teams: 2, TeamSize: 40}
		for p := range 40 {
			large.Party = append(large.Party, api.Entrant{Player: fmt.Sprint(p), Data: make([]byte, protocol.MaxJoinData)})
		}
		enter(c, large)
		c.Cancel(large.Ticket)
		c.Run(40 * ms)
		if i%25 == 24 {
			c.QueueOwner().Crash(time.Second, true)
			c.Run(8 * time.Second)
		}
	}
	if kept := c.QueueBytes(); kept == 0 || kept > 2<<20 {
		t.Errorf("the store has %d bytes of the queue", kept)
	}
	enter(c, duel("new", 0))
	if got := c.FinishTickets(30 * time.Second); got["matched"] != 2 || got["cancelled"] != 150 {
		t.Errorf("the outcomes are %v", got)
	}
}

func TestTicketsOutliveTheWholeCluster(t *testing.T) {
	c := startQueue(t, 2)
	brief := duel("brief", 100)
	brief.Timeout = "10s"
	enter(c, brief)
	enter(c, duel("a", 0))
	for _, n := range c.Nodes {
		n.Crash(20*time.Second, true)
	}
	enter(c, duel("b", 0))
	if got := c.FinishTickets(time.Second); got["matched"] != 2 || got["expired"] != 1 || strings.Contains(c.Log(), "damaged") {
		t.Errorf("the outcomes are %v", got)
	}
}
