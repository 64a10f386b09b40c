package view

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"
)

var seeds = flag.Uint64("seeds", 6, "how many stories TestRandomFaultsLeaveNothingBehind plays")

func (s *sim) running() []*simNode {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *simNode) bool { return n.stopped })
}

// fence lets each running node find out from the journal which matches it has lost.
func (s *sim) fence() {
	for _, n := range s.running() {
		for _, match := range slices.Sorted(maps.Keys(n.self.entries)) {
			if s.owners[match].owner != n.self.address {
				n.Disown(match, n.self.entries[match].Epoch)
			}
		}
	}
}

func (s *sim) randomStep(step int) {
	running := s.running()
	n := running[s.rand.IntN(len(running))]
	switch kind := s.rand.IntN(10); {
	case kind == 0 && len(running) > 5:
		n.stopped, n.killed = true, true
	case kind == 1 && len(running) > 5:
		n.stopped = true
	case kind == 2:
		n.stopped, n.killed = true, true
		s.add(n.self.name)
	case kind == 3:
		s.add(fmt.Sprint("new", step))
	case kind == 4:
		s.split(slices.DeleteFunc(running, func(*simNode) bool { return s.rand.IntN(3) > 0 }), true)
	case kind == 5:
		s.loss = s.rand.Float64() / 3
	case kind == 6:
		s.heal()
	case kind == 7:
		for match := range n.self.entries {
			if s.owners[match].owner == n.self.address {
				delete(s.owners, match)
			}
		}
		if s.rand.IntN(2) == 0 && len(running) > 5 { // before it has told anybody
			n.stopped, n.killed = true, true
		}
	default:
		s.give(n, 3)
	}
	for _, match := range slices.Sorted(maps.Keys(s.owners)) {
		n.Find(match)
	}
	s.run(time.Duration(s.rand.IntN(700)) * ms)
	s.fence()
}

func (s *sim) heal() {
	clear(s.cut)
	s.loss = 0
	for _, n := range s.nodes {
		n.stopped = n.killed
	}
}

func TestRandomFaultsLeaveNothingBehind(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s := newSim(t, seed, 8)
			s.giveEach(3)
			for step := range 25 {
				s.randomStep(step)
			}
			s.heal()
			for range 20 {
				s.run(time.Second)
				s.fence()
			}
			s.agree()
			for match, c := range s.owners {
				if s.byAddress[c.owner].stopped {
					s.Fatal(match, "has not been taken over")
				}
			}
			for _, n := range s.running() {
				waiting := slices.ContainsFunc(slices.Concat(n.linked, n.awaited), func(other *node) bool { return !other.dead })
				if waiting || len(n.suspects)+len(n.queried)+len(n.orphans)+len(n.asked) > 0 {
					s.Fatalf("%s waits: %t, suspects %d, queries %d, and has the orphans %v", n.self.name, waiting, len(n.suspects), len(n.queried), n.orphans)
				}
				for _, dead := range n.current().dead {
					if dead.lists() {
						s.Fatal(n.self.name, "can never forget", dead.name)
					}
				}
			}
		})
	}
}
