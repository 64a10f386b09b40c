package view

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// sim runs views on a simulated clock and network, with a map for the journal.
type sim struct {
	*testing.T
	rand   *rand.Rand
	now    time.Duration
	nodes  []*simNode
	loss   float64
	cut    map[[2]string]bool
	owners map[string]claim
	claims []claim
}

type claim struct {
	match, owner string
	epoch        protocol.Epoch
	at           time.Duration
}

type simNode struct {
	*View
	skew, tickAt, sweepAt time.Duration
	stopped, refuses      bool
	killed                bool // NATS has no subscription of it
	inbox                 []delivery
}

type delivery struct {
	at   time.Duration
	data []byte
}

func testShard(match string) int { return int(match[len(match)-1]) % 3 }

// simulate runs a story from 20 seeds, each named in its subtest, on n nodes that know each other.
func simulate(t *testing.T, n int, story func(*sim)) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s := &sim{T: t, rand: rand.New(rand.NewPCG(seed, 0)), cut: map[[2]string]bool{}, owners: map[string]claim{}}
			for i := range n {
				s.add(string(rune('a' + i)))
			}
			s.run(1200 * time.Millisecond)
			story(s)
		})
	}
}

func (s *sim) add(name string) *simNode {
	n := &simNode{skew: time.Duration(s.rand.Int64N(int64(time.Hour))), sweepAt: s.now + StartGrace/2}
	n.tickAt = s.now + time.Duration(s.rand.Int64N(int64(HeartbeatEvery)))
	n.View = New(membership.Member{Name: name, Incarnation: s.rand.Uint64(), Status: membership.Ready, Games: map[string][]string{"g": {"1"}}, Stores: []string{"a", "b", "c"}}, s.now+n.skew)
	s.nodes = append(s.nodes, n)
	return n
}

func (s *sim) give(n *simNode, matches int) {
	for range matches {
		match := fmt.Sprint("m", len(s.owners))
		s.owners[match] = claim{match, n.self.address, 1, s.now}
		n.Own(Listing{Match: match, Game: "g", Version: "1", Epoch: 1})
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
		n.Judge(now, now, true)
		for _, match := range n.Adoptions(now, testShard) {
			if old := s.owners[match]; !n.refuses && !n.Alive(now, old.owner, false) {
				s.owners[match] = claim{match, n.self.address, old.epoch + 1, s.now}
				s.claims = append(s.claims, s.owners[match])
				n.Own(Listing{Match: match, Game: "g", Version: "1", Epoch: old.epoch + 1})
			}
		}
	}
	for ; len(n.inbox) > 0 && n.inbox[0].at <= s.now; n.inbox = n.inbox[1:] {
		var m Message
		if err := Decode(n.inbox[0].data, &m); err != nil {
			s.Fatal(err)
		}
		n.Receive(now, m)
	}
	if s.now >= n.sweepAt {
		n.sweepAt = s.now + SweepEvery
		n.Sweep(now, now, slices.Collect(maps.Keys(s.owners)), true)
	}
	out := n.TakeOutput()
	for _, m := range out.Messages {
		data := Encode(m)
		for _, to := range s.nodes {
			if to != n && (m.To == "" || m.To == to.self.address) && !s.cut[[2]string{m.From, to.self.address}] && s.rand.Float64() >= s.loss {
				to.inbox = append(to.inbox, delivery{s.now + time.Duration(1+s.rand.IntN(3))*time.Millisecond, data})
			}
		}
	}
	for _, to := range s.nodes {
		if to.killed && slices.Contains(out.Probes, to.self.address) {
			n.Unreachable(Token(to.self.address))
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

// agree checks that each running node's directory says what the journal does.
func (s *sim) agree() {
	s.Helper()
	for _, n := range s.nodes {
		if n.stopped {
			continue
		}
		for match, c := range s.owners {
			if e := n.find(match); e == nil || e.owner.address != c.owner || e.Epoch != c.epoch {
				s.Fatalf("%s lists %s as %+v, not %v", n.self.address, match, e, c)
			}
		}
		for match := range n.listed {
			if _, ok := s.owners[match]; !ok && n.find(match) != nil {
				s.Fatalf("%s still lists %s", n.self.address, match)
			}
		}
	}
}
