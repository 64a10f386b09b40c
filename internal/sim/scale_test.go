package sim

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/sim/network"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

var (
	fewNodes       = flag.Int("few", 9, "the nodes of TestScale's small cluster")
	manyNodes      = flag.Int("many", 45, "the nodes of its large one")
	matchesPerNode = flag.Int("each", 20, "the matches on each node")
)

const (
	scaleDomains = 3
	scaleWindow  = 3 * time.Second
	// auditedMatches have players and a backend throughout, and all that those are told is checked against the journal.
	auditedMatches = 12
)

// TestScale runs the same load on each node of a small cluster and of a large one, and then has the large one lose a
// node, and a failure domain. The manual's figures are from -few 25 -many 500 -each 200.
func TestScale(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(50))
	var costs [2]cost
	for i, nodes := range []int{*fewNodes, *manyNodes} {
		t.Run(fmt.Sprint(nodes, "nodes"), func(t *testing.T) {
			s := newScale(t, nodes)
			costs[i] = s.measure()
			t.Logf("%d nodes, %d matches: %v", nodes, nodes**matchesPerNode, costs[i])
			if i == 1 {
				s.page()
				s.fail()
			}
		})
	}
	if t.Failed() || costs[0] == (cost{}) || costs[1] == (cost{}) { // -run may leave one out
		return
	}
	few, many := costs[0], costs[1]
	for name, ratio := range map[string]float64{"messages": many.messages / few.messages, "the busiest node's messages": many.mostMessages / few.mostMessages,
		"bytes": many.bytes / few.bytes, "memory": many.memory / few.memory} {
		if t.Logf("%s: %.2f times", name, ratio); !(ratio <= 2) {
			t.Errorf("%s: more than twice as much", name)
		}
	}
}

// cost is for one node. Messages are those that it gets from other nodes, in a second; the store's answers are apart.
type cost struct {
	messages, mostMessages, bytes float64
	memory, idleMemory            float64
	mostListings                  int
}

func (c cost) String() string {
	return fmt.Sprintf("a node gets %.1f messages a second (the busiest %.1f) and %.0f bytes; it has %.0f kB (%.0f kB without matches), and at most %d listings",
		c.messages, c.mostMessages, c.bytes, c.memory/1e3, c.idleMemory/1e3, c.mostListings)
}

type scale struct {
	*Cluster
	t        *testing.T
	baseline float64
	zones    map[string]*zoneState // of the matches that are not audited
}

// zoneState is from a zone's latest frame.
type zoneState struct {
	node         *Node
	epoch, final uint32
	since        time.Duration // its epoch's first frame
	running      bool
}

func liveMemory() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only empties the pools
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

func newScale(t *testing.T, nodes int) *scale {
	s := &scale{t: t, baseline: liveMemory(), zones: map[string]*zoneState{}}
	var err error
	s.Cluster, err = NewCluster(ClusterConfig{Seed: 1, Games: protocol.Games{relay.Game}, Nodes: nodes, AnyNode: true, Unaudited: s.noteFrame,
		Locate: func(node int) (string, string) { return fmt.Sprint("domain", node%scaleDomains), "" }})
	t.Cleanup(s.Close)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *scale) noteFrame(n *Node, zone *master.Master, f *pb.Frame) {
	id := zone.State.Spec.Match
	z := s.zones[id]
	if z == nil {
		z = new(zoneState)
		s.zones[id] = z
	}
	if f.Epoch > z.epoch {
		if f.Final < z.final {
			s.Fault("%s goes on from tick %d, and tick %d was final", id, f.Final, z.final)
		}
		z.node, z.epoch, z.since = n, f.Epoch, s.Now()
	}
	if f.Epoch == z.epoch {
		z.final, z.running = f.Final, f.Status.GetPhase() == pb.Phase_PHASE_RUNNING
	}
}

func (s *scale) await(what string, limit time.Duration, done func() bool) {
	s.t.Helper()
	if !s.RunUntil(limit, func() bool { return s.Err() != nil || done() }) || s.Err() != nil {
		s.t.Fatalf("waiting for %s: %v", what, s.Err())
	}
}

func bulkID(node, i int) string { return fmt.Sprintf("bulk-%d-%d", node, i) }

// create makes a match that ticks once a second and has no players. It goes past placement, which would give the nodes
// unequal loads.
func (s *scale) create(r *run, id string) {
	create, _ := Config{Game: relay.Game, Zone: zones.Config{Tick: time.Second}}.request() // it is valid
	create.Spec.Match, create.Spec.MaxPlayers = id, 1
	answer, err := request.Ask(context.Background(), r.core.Env.System, r, actors.HostPID(r.core.Env.Self), create, protocol.RequestTimeout)
	if err != nil || answer.Refusal != nil {
		s.Fault("%s is not made: %v %v", id, answer.GetRefusal(), err)
	}
}

func (s *scale) fill() {
	for _, n := range s.Nodes {
		n.run.Go(func() {
			for i := range *matchesPerNode {
				s.create(n.run, bulkID(int(n.Host), i))
			}
		})
	}
	s.await("the matches", time.Minute, func() bool { return len(s.zones) == len(s.Nodes)**matchesPerNode })
}

// work is a second's share of one node: it gets a new match, which another node is asked to end, and it is asked about
// two matches anywhere.
func (s *scale) work(n *Node, id string, done func()) {
	ask := func(r *run, request func(context.Context, string, api.Ref) (api.Match, error), id string) {
		r.Go(func() {
			if _, err := request(context.Background(), "", api.Ref{ID: id}); err != nil {
				s.Fault("a backend is told of %s: %v", id, err)
			}
			done()
		})
	}
	n.run.Go(func() {
		s.create(n.run, id)
		other := s.nodeAfter(n).run
		ask(other, other.core.Matches.End, id)
	})
	for range 2 {
		ask(n.run, n.run.core.Matches.Get, bulkID(s.Rand().IntN(len(s.Nodes)), s.Rand().IntN(*matchesPerNode)))
	}
}

func (s *scale) measure() (c cost) {
	nodes := float64(len(s.Nodes))
	c.idleMemory = (liveMemory() - s.baseline) / nodes
	s.fill()
	s.Run(time.Second)
	before, pending := s.Network.Traffic(), 0
	for i := range len(s.Nodes) * int(scaleWindow/time.Second) {
		pending += 3
		s.After(s.Between(0, scaleWindow), func() { s.work(s.Nodes[i%len(s.Nodes)], fmt.Sprint("brief-", i), func() { pending-- }) })
	}
	s.Run(scaleWindow)
	for host, after := range s.Network.Traffic()[:len(s.Nodes)] {
		messages := float64(after.Messages-before[host].Messages) / scaleWindow.Seconds()
		c.messages, c.mostMessages = c.messages+messages/nodes, max(c.mostMessages, messages)
		c.bytes += float64(after.Bytes-before[host].Bytes) / scaleWindow.Seconds() / nodes
		_, listings := s.Nodes[host].Load()
		c.mostListings = max(c.mostListings, listings)
	}
	s.await("the backends' answers", 5*time.Second, func() bool { return pending == 0 })
	c.memory = (liveMemory() - s.baseline - float64(s.Store.Bytes())) / nodes
	return c
}

// page demands that match.list gives every match once, in order.
func (s *scale) page() {
	r, listed, pages, done := s.Nodes[0].run, 0, 0, false
	r.Go(func() {
		for request, last := (api.List{Limit: 500}), ""; !done; pages++ {
			page, err := r.core.Matches.List(context.Background(), "", request)
			for _, m := range page.Matches {
				if m.ID <= last || s.zones[m.ID] == nil {
					s.Fault("%s is listed after %s", m.ID, last)
				}
				if last = m.ID; strings.HasPrefix(m.ID, "bulk") {
					listed++
				}
			}
			request.After, done = page.Next, page.Next == "" || err != nil
		}
	})
	s.await("the last page", time.Minute, func() bool { return done })
	if s.t.Logf("match.list gives %d matches in %d pages", listed, pages); listed != len(s.Nodes)**matchesPerNode {
		s.t.Error("that is not all")
	}
}

// resumed waits until the matches of nodes that have just died run elsewhere, and returns how long each has taken.
func (s *scale) resumed(limit time.Duration) (took []time.Duration) {
	var lost []*zoneState
	for id, z := range s.zones {
		if z.node.run.Dead() && strings.HasPrefix(id, "bulk") {
			lost = append(lost, z)
		}
	}
	began := s.Now()
	s.await("the matches to resume", limit, func() bool {
		return !slices.ContainsFunc(lost, func(z *zoneState) bool { return z.node.run.Dead() || !z.running })
	})
	for _, z := range lost {
		took = append(took, z.since-began)
	}
	if slices.Sort(took); len(took) < *matchesPerNode {
		s.t.Fatalf("only %d matches were lost", len(took))
	}
	s.t.Logf("%d matches resume after %v to %v, half of them within %v", len(took), took[0].Round(time.Millisecond),
		took[len(took)-1].Round(time.Millisecond), took[len(took)/2].Round(time.Millisecond))
	return took
}

func (s *scale) fail() {
	played := s.play()
	s.t.Log("a node is killed")
	played[0].Owner().Crash(time.Hour, false)
	if took := s.resumed(5 * time.Second); took[len(took)-1] > 500*time.Millisecond {
		s.t.Error("that is over 500 ms")
	}

	s.Run(300 * time.Millisecond)
	domain := int(played[1].Owner().Host) % scaleDomains
	s.t.Log("a failure domain loses power, with one of the store's replicas")
	for _, n := range s.Nodes {
		if int(n.Host)%scaleDomains == domain {
			n.Crash(time.Hour, true)
		}
	}
	s.Store.Crash(network.Host(len(s.Nodes) + domain))
	s.resumed(time.Minute)
	for id, z := range s.zones {
		if strings.HasPrefix(id, "bulk") && (!z.running || z.node.run.Dead()) {
			s.t.Errorf("%s does not run", id)
		}
	}
	s.finish(played)
}

// play starts the audited matches. In each a player and a backend give commands until it is asked to end.
func (s *scale) play() (matches []*Match) {
	line, _ := link.Parse("rtt=60ms,loss=1%") // it is valid
	for i := range auditedMatches {
		create := api.Create{ID: fmt.Sprint("played-", i), Settings: api.Settings{Game: relay.Game.Name, MinPlayers: new(0), MaxPlayers: new(2)}}
		matches = append(matches, s.Create(create, func(m *Match) {
			player, given := m.Join(Player{Link: line, Node: s.Rand().IntN(len(s.Nodes))}), 0
			s.Every(200*time.Millisecond, func() bool {
				if given++; !m.EndAsked() {
					m.Command(fmt.Sprint(given), fmt.Append(nil, given))
					player.Command([]byte{1}, true)
				}
				return !m.EndAsked()
			})
		}))
	}
	s.await("key events", 10*time.Second, func() bool {
		return !slices.ContainsFunc(matches, func(m *Match) bool { return len(m.stream) < 4 })
	})
	return matches
}

func (s *scale) finish(played []*Match) {
	for _, m := range played {
		m.End()
	}
	s.await("the ends", time.Minute, func() bool { return !slices.ContainsFunc(played, func(m *Match) bool { return !m.Over() }) })
	events := 0
	for _, m := range played {
		m.audit()
		events += len(m.stream)
	}
	if s.t.Logf("%d key events are audited", events); s.Err() != nil {
		s.t.Error(s.Err())
	}
}
