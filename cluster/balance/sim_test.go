package balance

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A world is nodes with ledgers and balancers of their own, on a simulated clock.
type world struct {
	*testing.T
	rand  *rand.Rand
	now   time.Duration
	nodes []*node
	made  int
	moves []moved

	stale   time.Duration // how long a node's figures take to be renewed on the others
	noise   float64       // by what share a reading, and a match's cost for some seconds, may be off
	hidden  float64       // the share of a match's cost that its ticks do not show
	failing bool          // every handover does
	away    string        // a node that seems to be dead
}

type node struct {
	member          membership.Member // as the others know it
	ledger          *capacity.Ledger
	balancer        Balancer
	matches         []*match
	other           float64 // the load that is not its matches'
	wakeAt, renewAt time.Duration
}

type match struct {
	key, region  string
	cores, surge float64
}

type moved struct {
	Move
	from string
	at   time.Duration
}

func shard(key string) int { return int(protocol.PlayerHash(key) % 3) }

var seeds = flag.Uint64("seeds", 1, "how many seeds each story runs from")

func simulate(t *testing.T, story func(*world)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { story(&world{T: t, rand: rand.New(rand.NewPCG(seed, 0))}) })
	}
}

// add starts a node with so many matches, which together take about that load.
func (w *world) add(cores, matches int, load float64) *node {
	name := fmt.Sprintf("n%03d", len(w.nodes))
	n := &node{ledger: capacity.NewLedger(name, cores), balancer: Balancer{Shard: shard},
		member: membership.Member{Name: name, Status: membership.Ready, Cores: cores, Games: map[string][]string{"g": {"1"}}}}
	for range matches {
		w.made++
		n.matches = append(n.matches, &match{key: fmt.Sprint("m", w.made), cores: load * float64(cores) / float64(matches) * (0.75 + w.rand.Float64()/2)})
	}
	w.nodes = append(w.nodes, n)
	return n
}

// store has the first three nodes keep the journal.
func (w *world) store() {
	for _, n := range w.nodes {
		n.member.Stores = []string{"n000", "n001", "n002"}
	}
}

func (n *node) load() float64 {
	load := n.other
	for _, m := range n.matches {
		load += m.cores / float64(n.member.Cores)
	}
	return load
}

func (w *world) spread(of func(*node) float64) float64 {
	least, most := math.Inf(1), 0.0
	for _, n := range w.nodes {
		least, most = min(least, of(n)), max(most, of(n))
	}
	return most - least
}

func counted(n *node) float64 { return float64(len(n.matches)) }

func (w *world) off() float64 { return w.noise * (2*w.rand.Float64() - 1) }

func (w *world) report(n *node, m *match) {
	n.ledger.Report(w.now, capacity.Usage{Key: m.key, Kind: capacity.Kind{Game: "g", Version: "1"}, Region: m.region, Measured: true,
		Ticks: time.Duration(m.cores * (1 + m.surge) * (1 - w.hidden) * float64(time.Second))})
}

func (w *world) measure(n *node) {
	load := n.other
	for _, m := range n.matches {
		if w.now%time.Second == 0 {
			if w.rand.IntN(10) == 0 {
				m.surge = w.off()
			}
			w.report(n, m)
		}
		load += m.cores * (1 + m.surge) / float64(n.member.Cores)
	}
	load *= 1 + w.off()
	if w.noise > 0 && w.rand.IntN(400) == 0 { // as when the garbage is collected
		load = 1
	}
	n.ledger.Update(w.now, capacity.Reading{Cores: n.member.Cores, Loop: load, Process: load})
	if s := n.ledger.Status(); w.now >= n.renewAt {
		n.renewAt = w.now + w.stale/2 + time.Duration(w.rand.Int64N(int64(w.stale/2)+1))
		n.member.Load, n.member.Matches, n.member.Full = int(math.Round(100*s.Load)), s.Zones, s.Full
	}
}

// run returns the moves that were tried meanwhile.
func (w *world) run(d time.Duration) []moved {
	before := len(w.moves)
	for end := w.now + d; w.now < end; w.now += capacity.UpdateEvery {
		for _, n := range w.nodes {
			w.measure(n)
		}
		members := w.members()
		for _, n := range w.nodes {
			if w.now >= n.wakeAt && n.member.Name != w.away {
				n.wakeAt = w.now + CheckEvery
				if pause := w.step(n, &n.balancer, members); pause > 0 {
					n.wakeAt = w.now + pause
				}
			}
		}
	}
	return w.moves[before:]
}

func (w *world) members() (all []membership.Member) {
	for _, n := range w.nodes {
		if n.member.Name != w.away {
			all = append(all, n.member)
		}
	}
	return all
}

func (w *world) step(n *node, b *Balancer, members []membership.Member) (pause time.Duration) {
	s := State{Self: n.member, Status: n.ledger.Status(), Nodes: members, Zones: func() []capacity.Zone { return n.ledger.Zones(w.now) }}
	move, due := b.Next(w.now, s)
	if !due {
		return 0
	}
	to := w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.member.Name == move.To.Name })]
	if refusal := Consider(w.now, to.ledger, move.Offer(s.Status, b.Asked)); refusal.GetReason() == protocol.Busy {
		return b.Tried(w.now, move, Busy)
	} else if refusal != nil {
		return b.Tried(w.now, move, Declined)
	}
	w.moves = append(w.moves, moved{move, n.member.Name, w.now})
	if w.failing {
		return b.Tried(w.now, move, Failed)
	}
	i := slices.IndexFunc(n.matches, func(m *match) bool { return m.key == move.Key })
	m := n.matches[i]
	n.matches, to.matches = slices.Delete(n.matches, i, i+1), append(to.matches, m)
	n.ledger.Release(m.key)
	w.report(to, m)
	return b.Tried(w.now, move, Moved)
}

// ask is an operator's rebalance.
func (w *world) ask() []moved {
	before := len(w.moves)
	balancers := make([]Balancer, len(w.nodes))
	for busy := true; busy; {
		busy = false
		for i, n := range w.nodes {
			balancers[i].Shard, balancers[i].Asked = shard, true
			busy = w.step(n, &balancers[i], w.members()) > 0 || busy
		}
	}
	return w.moves[before:]
}

// once fails if a match has moved twice for its CPU.
func (w *world) once(moves []moved) {
	w.Helper()
	seen := map[string]bool{}
	for _, m := range moves {
		if m.Reason == pb.Offer_REASON_CPU {
			if seen[m.Key] {
				w.Fatalf("%s moves again at %v, from %s to %s", m.Key, m.at, m.from, m.To.Name)
			}
			seen[m.Key] = true
		}
	}
}

func (w *world) still(d time.Duration, when string) {
	w.Helper()
	if moves := w.run(d); len(moves) > 0 {
		w.Fatalf("%d matches move %s, the first at %v for %v", len(moves), when, moves[0].at, moves[0].Reason)
	}
}
