// Package history makes one random history of a whole cluster from a seed: matches, players and backends, several
// faults at once, and more during the recovery from those. Then the faults stop, and the cluster must converge.
package history

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
)

const (
	ms = time.Millisecond
	// convergeWithin is how long after the last fault the cluster has to be whole, and everybody in step.
	convergeWithin = 45 * time.Second
)

// Result is what has come of a history.
type Result struct {
	Log     string
	Digest  uint64 // of all that was stored and sent to players
	Faults  int
	Moves   int            // of players to their zones' nodes
	Tickets map[string]int // by status
	Err     error          // the breaches
}

type history struct {
	*sim.Cluster
	rematched map[*sim.Match]bool // its players wait for a rematch
	matches   []*sim.Match
	made      int
	length    time.Duration // of the time in which players and backends act, and faults begin
	end       time.Duration
	commands  int
	faults    int
	moves     int
	calmAt    time.Duration // when the last fault ends
	queueing  bool          // backends use the queue too
	over      bool          // no more faults begin

	modules   protocol.Games // that may be pushed
	unsettled int            // pushes, with their upgrades
}

// Run plays the history of a seed.
func Run(seed uint64) Result {
	config := sim.ClusterConfig{Seed: seed, Games: protocol.Games{relay.Game, arena.Game, plaza.Game, sim.Chat, refereeGame, squad},
		Nodes: []int{3, 3, 3, 4, 5}[seed%5], AnyNode: true, Embedded: seed%4 != 3, Lag: []time.Duration{0, ms, 5 * ms}[seed%3]}
	if seed%13 == 12 { // most of these nodes are not neighbours, and must ask for a listing
		config.Nodes, config.Locate = 9, func(node int) (string, string) { return fmt.Sprint("domain", node%3), "" }
	}
	if seed%7 < 3 {
		config.Modules, config.CompileTime = revisions(config.Games), 300*ms
	}
	c, err := sim.NewCluster(config)
	if c == nil {
		return Result{Err: err}
	}
	defer c.Close()
	c.Note("cluster", "has %d nodes; the store is in the first three: %v", config.Nodes, config.Embedded)
	h := &history{Cluster: c, modules: config.Modules, rematched: map[*sim.Match]bool{}, length: 5 * time.Second}
	if h.Chance(0.1) { // long enough for a second checkpoint
		h.length = 14 * time.Second
	}
	if seed%11 < 5 {
		h.planRaises()
	}
	h.end = h.Now() + h.length
	for i := range 1 + h.Rand().IntN(2) {
		h.createMatch(fmt.Sprint("match", i))
	}
	h.queueing = seed%7 < 3
	if h.queueing {
		h.enterTickets()
	}
	h.planFaults()
	h.Run(h.length)
	h.heal()
	h.converge()
	tickets := h.FinishTickets(convergeWithin)
	h.finish()
	return Result{c.Log(), c.Digest(), h.faults, h.moves, tickets, c.Err()}
}

func pick[T any](h *history, choices ...T) T { return choices[h.Rand().IntN(len(choices))] }

func (h *history) heal() {
	h.RunUntil(time.Hour, func() bool { return h.Now() >= h.calmAt })
	h.over, h.Store.Loss = true, 0
	h.Network.Heal()
	for _, n := range h.Nodes {
		n.SetDate(0)
	}
	h.Note("cluster", "has no more faults")
}

// converge demands that every match takes a new command, and that everybody catches up.
func (h *history) converge() {
	if !h.RunUntil(convergeWithin, func() bool { return h.made == len(h.matches) }) {
		h.Fault("only %d of %d matches have been made", h.made, len(h.matches))
		return
	}
	if !h.RunUntil(convergeWithin, func() bool { return h.unsettled == 0 }) {
		h.Fault("%d pushes or upgrades have no answer", h.unsettled)
	}
	for _, m := range h.matches {
		h.command(m)
	}
	var behind error
	if !h.RunUntil(convergeWithin, func() bool {
		for _, m := range h.matches {
			if behind = m.Converged(); behind != nil {
				return false
			}
		}
		return h.Whole()
	}) {
		h.Fault("the cluster has not converged: every node is in service: %v; %v", h.Whole(), behind)
	}
	h.Note("cluster", "has converged")
}

// finish ends the matches, audits them, and demands that nothing of them is left on any node.
func (h *history) finish() {
	for _, m := range h.matches {
		if h.Err() != nil {
			return
		}
		// A match whose nodes keep dying is taken to be what kills them.
		if e := m.Ending(); e != nil && !m.EndAsked() && !strings.Contains(e.Detail, "die") {
			h.Fault("a match has ended by itself: %s", e.Detail)
		}
		_ = m.Finish() // the cluster keeps the breaches
		for _, c := range m.Clients {
			if r := c.Session.Refusal(); r.GetReason() != protocol.Ended && (r.GetReason() != protocol.Removed || !c.Dismissed()) {
				h.Fault("%s has lost its place in %s: %s", c.Name(), m.ID(), r.GetDetail())
			}
		}
	}
	busy := func(n *sim.Node) bool {
		zones, listed := n.Load()
		return zones+listed > 0
	}
	if !h.RunUntil(convergeWithin, func() bool { return !slices.ContainsFunc(h.Nodes, busy) }) {
		h.Fault("%s still has or lists a match that is over", h.Nodes[slices.IndexFunc(h.Nodes, busy)].Name)
	}
}
