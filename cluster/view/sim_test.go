package view

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// sim runs views on a simulated clock and network, with a map for the journal.
type sim struct {
	*testing.T
	rand      *rand.Rand
	now       time.Duration
	nodes     []*simNode
	loss      float64
	cut       map[[2]string]bool
	owners    map[string]claim
	claims    []claim
	sweeps    int
	made      int
	byAddress map[string]*simNode
}

type claim struct {
	match, owner string
	epoch        protocol.Epoch
	at           time.Duration
}

type simNode struct {
	*View
	skew, tickAt, checkAt, ready time.Duration
	received                     int
	stopped, refuses             bool
	killed                       bool // NATS has no subscription of it
	inbox                        []delivery
}

type delivery struct {
	at   time.Duration
	data []byte
}

func testShard(match string) int { return int(match[len(match)-1]) % 3 }

// simulate runs a story from 20 seeds, each named in its subtest, on n nodes that know each other. A large cluster gets 2.
func simulate(t *testing.T, n int, story func(*sim)) {
	for seed := range uint64(20 - 18*count(n > 6)) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { story(newSim(t, seed, n)) })
	}
}

func newSim(t *testing.T, seed uint64, n int) *sim {
	s := &sim{T: t, rand: rand.New(rand.NewPCG(seed, 0)), cut: map[[2]string]bool{}, owners: map[string]claim{}, byAddress: map[string]*simNode{}}
	for i := range n {
		s.add(strings.Repeat(string(rune('a'+i%26)), 1+i/26))
	}
	s.run(1200 * time.Millisecond)
	return s
}

func (s *sim) add(name string) *simNode {
	n := &simNode{skew: time.Duration(s.rand.Int64N(int64(time.Hour))), ready: s.now}
	n.tickAt = s.now + time.Duration(s.rand.Int64N(int64(HeartbeatEvery)))
	n.View = New(membership.Member{Name: name, Incarnation: s.rand.Uint64(), Status: membership.Ready, Games: map[string][]string{"g": {"1"}}, Stores: []string{"a", "b", "c"}}, s.now+n.skew)
	s.nodes, s.byAddress[n.self.address] = append(s.nodes, n), n
	return n
}

func (s *sim) describe(n *simNode, change func(*membership.Member)) {
	m := n.Self()
	change(&m)
	n.Describe(s.now+n.skew, m)
}

func (s *sim) own(n *simNode, match string, epoch protocol.Epoch) {
	s.owners[match] = claim{match, n.self.address, epoch, s.now}
	n.Own(Listing{Match: match, Game: "g", Version: "1", Epoch: epoch, Info: []byte("info")})
	s.describe(n, func(m *membership.Member) { m.Matches = len(n.self.entries) })
}

func (s *sim) give(n *simNode, matches int) {
	for range matches {
		s.made++
		s.own(n, fmt.Sprint("m", s.made-1), 1)
	}
	s.run(10 * time.Millisecond)
}

func (s *sim) sever(a, b *simNode, cut bool) {
	s.cut[[2]string{a.self.address, b.self.address}], s.cut[[2]string{b.self.address, a.self.address}] = cut, cut
}

func (s *sim) run(d time.Duration) {
	for end := s.now + d; s.now < end; s.now += time.Millisecond {
		for _, n := range s.nodes {
			if !n.stopped {
				s.step(n)
			}
		}
	}
}

func (s *sim) step(n *simNode) {
	now := s.now + n.skew
	// The tick comes before the inbox, which is the worse order for a node that has just woken.
	if s.now >= n.tickAt {
		n.tickAt = s.now + HeartbeatEvery
		n.Tick(now)
		s.adopt(n)
	}
	if at, ok := n.Deadline(now); ok && at <= now && len(n.Judge(now, now, true)) > 0 {
		s.adopt(n)
	}
	for ; len(n.inbox) > 0 && n.inbox[0].at <= s.now; n.inbox = n.inbox[1:] {
		var m Message
		if err := Decode(n.inbox[0].data, &m); err != nil {
			s.Fatal(err)
		}
		n.received++
		if n.Receive(now, m); m.Adopt != nil {
			s.adopt(n)
		}
	}
	if s.now%(StartGrace/2) == 0 && n.SweepDue(now, n.ready+n.skew) {
		s.sweeps++
		n.Sweep(now, slices.Sorted(maps.Keys(s.owners)), true)
	}
	if s.now >= n.checkAt {
		n.checkAt = s.now + SweepEvery
		for _, match := range n.Orphans(now) {
			if _, open := s.owners[match]; !open {
				n.Ended(now, match)
			}
		}
	}
	for _, m := range n.TakeOutput().Messages {
		data, receivers := Encode(m), s.nodes
		if m.To != "" {
			receivers = []*simNode{s.byAddress[m.To]}
		}
		for _, to := range receivers {
			if to != n && (!to.killed || !to.stopped) {
				s.carry(m.From, to, data)
			}
			if m.Probe && to.killed {
				n.Unreachable(now, Token(m.To))
			}
		}
	}
}

func (s *sim) carry(from string, to *simNode, data []byte) {
	if !s.cut[[2]string{from, to.self.address}] && s.rand.Float64() >= s.loss {
		to.inbox = append(to.inbox, delivery{s.now + time.Duration(1+s.rand.IntN(3))*time.Millisecond, data})
	}
}

func (s *sim) adopt(n *simNode) {
	now := s.now + n.skew
	for _, match := range n.Adoptions(now, testShard) {
		if old, open := s.owners[match]; open && !n.refuses && !n.Alive(now, old.owner, func(string) bool { return false }) {
			s.own(n, match, old.epoch+1)
			s.claims = append(s.claims, s.owners[match])
		}
	}
}

// expect checks how many claims have been made, and returns them by node name.
func (s *sim) expect(claims int) map[string]int {
	s.Helper()
	if len(s.claims) != claims {
		s.Fatalf("at %v, want %d claims, got %d: %v", s.now, claims, len(s.claims), s.claims)
	}
	by := map[string]int{}
	for _, c := range s.claims {
		by[membership.NameOf(c.owner)]++
	}
	return by
}

// agree checks that each running node finds what the journal says, and holds nothing else.
func (s *sim) agree() {
	s.Helper()
	running := slices.DeleteFunc(slices.Clone(s.nodes), func(n *simNode) bool { return n.stopped })
	for _, n := range running {
		for match := range s.owners {
			n.Find(match)
		}
	}
	s.run(10 * time.Millisecond)
	for _, n := range running {
		for match, c := range s.owners {
			if l, _, _ := n.Find(match); l.Owner != c.owner || l.Epoch != c.epoch {
				s.Fatalf("%s finds %s as %+v, not %v", n.self.address, match, l, c)
			}
		}
		for _, l := range n.Held() {
			if _, ok := s.owners[l.Match]; !ok {
				s.Fatalf("%s still lists %s", n.self.address, l.Match)
			}
		}
		if got := len(n.Members()); got != len(running) {
			s.Fatalf("%s knows %d nodes of %d", n.self.address, got, len(running))
		}
	}
}
