package view

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// These stories need a cluster in which most nodes are not neighbours, and do not hold a given listing.
const many = 20

func (s *sim) giveEach(matches int) {
	for _, n := range s.nodes {
		s.give(n, matches)
	}
}

// ring returns the nodes in the ring's order.
func (s *sim) ring() []*simNode {
	return slices.SortedFunc(slices.Values(s.nodes), func(a, b *simNode) int { return ringOrder(a.self, b.self) })
}

// stranger returns a node that neither owns nor holds a match.
func (s *sim) stranger(match string) *simNode {
	return s.nodes[slices.IndexFunc(s.nodes, func(n *simNode) bool { return !n.holds(match) && n.self.entries[match] == nil })]
}

func (s *sim) split(side []*simNode, cut bool) {
	for _, a := range side {
		for _, b := range s.nodes {
			if !slices.Contains(side, b) {
				s.sever(a, b, cut)
			}
		}
	}
}

func TestIdleMessagesDoNotGrowWithTheCluster(t *testing.T) {
	busiest := func(nodes int) (most int) {
		s := newSim(t, 1, nodes)
		s.giveEach(3)
		s.run(time.Duration(nodes) * ReportEvery)
		for _, n := range s.nodes {
			n.received = 0
		}
		s.run(10 * time.Second)
		for _, n := range s.nodes {
			most = max(most, n.received)
		}
		return most
	}
	if few, more := busiest(3), busiest(30); float64(more) > 1.15*float64(few) {
		t.Errorf("a node gets up to %d messages among 3, and %d among 30", few, more)
	}
}

func TestEveryNodeLearnsOfADeathAtOnce(t *testing.T) {
	simulate(t, many, func(s *sim) {
		s.giveEach(10)
		victim := s.nodes[7]
		follower := s.stranger("m70")
		follower.Pin("m70")
		s.run(10 * ms)
		victim.stopped, victim.killed = true, true
		s.run(420 * ms)
		s.expect(10)
		for _, n := range s.nodes {
			if n != victim && !n.Dead(victim.self.address) {
				s.Fatal(n.self.name, "has not heard")
			}
		}
		if f := follower.follows["m70"]; f != nil && f.Owner != s.owners["m70"].owner {
			s.Fatal("the follower has not been told of the new owner:", f.found)
		}
		s.agree()
	})
}

func TestAFailureDomainIsLost(t *testing.T) {
	simulate(t, 30, func(s *sim) {
		for i, n := range s.nodes {
			s.describe(n, func(m *membership.Member) { m.Zone = fmt.Sprint(i % 2) })
		}
		s.giveEach(10)
		for i, n := range s.nodes {
			n.stopped, n.ready = i%2 == 0, time.Hour
			n.sweeps = sweeps{} // so only the listings can save the matches
		}
		s.run(3 * time.Second)
		s.expect(150)
		s.agree()
	})
}

func TestAMatchOutlivesAllItsHolders(t *testing.T) {
	simulate(t, many, func(s *sim) {
		s.give(s.nodes[0], 1)
		for _, n := range append(s.nodes[0].holders("m0"), s.nodes[0].self) {
			s.byAddress[n.address].stopped = true
		}
		s.run(SweepEvery + 6*time.Second)
		s.expect(1)
		s.agree()
	})
}

func TestADeafNodeHasNobodyDeclaredDead(t *testing.T) {
	simulate(t, many, func(s *sim) {
		s.giveEach(2)
		deaf := s.nodes[5]
		deaf.refuses = true // it cannot reach the store either
		for _, n := range s.nodes {
			s.cut[[2]string{n.self.address, deaf.self.address}] = true
		}
		s.run(500 * ms)
		if heard := deaf.Heard(s.now + deaf.skew); len(heard) > 0 {
			s.Fatal("it claims to hear", heard)
		}
		s.run(7 * time.Second)
		clear(s.cut)
		s.run(5 * time.Second)
		for _, c := range s.claims {
			if c.match != "m10" && c.match != "m11" {
				s.Fatal("another node's match was taken:", c)
			}
		}
		s.agree()
	})
}

// The small side is one stretch of the ring, so most of its nodes go on hearing their neighbours.
func TestAPartitionIsMeasuredAndHeals(t *testing.T) {
	simulate(t, many, func(s *sim) {
		s.giveEach(2)
		small := s.ring()[:5]
		for _, n := range small {
			n.refuses = true
		}
		s.split(small, true)
		s.run(2 * time.Second)
		for _, n := range small {
			if heard := n.Heard(s.now + n.skew); len(heard) != len(small)-1 {
				s.Fatal(n.self.name, "claims to hear", heard)
			}
		}
		s.run(SweepEvery + 6*time.Second)
		s.expect(10)
		s.split(small, false)
		s.run(2 * time.Second)
		for _, n := range small {
			n.refuses = false
			if left := n.Owned(); len(left) > 0 {
				s.Fatal(n.self.name, "has not been told of the successors of", left)
			}
		}
		s.run(2 * time.Second)
		s.expect(10)
		s.agree()
	})
}

func TestGossipMakesUpForMissedNews(t *testing.T) {
	simulate(t, many, func(s *sim) {
		ring := s.ring()
		n, changed, left := ring[0], ring[8], ring[12]
		s.split([]*simNode{n}, true)
		s.sever(n, ring[1], false)
		s.sever(n, ring[many-1], false)
		s.describe(changed, func(m *membership.Member) { m.Registry = 7 })
		left.Leave()
		s.run(ms)
		left.stopped = true
		joined := s.add("new")
		s.sever(n, joined, true)
		s.run(150 * ms)
		clear(s.cut)
		s.run(time.Second)
		s.agree()
		if got := n.nodes[changed.self.address].member.Registry; got != 7 {
			s.Fatal("the change has not arrived")
		}
	})
}

func TestLoadsArriveInTurn(t *testing.T) {
	simulate(t, many, func(s *sim) {
		s.describe(s.nodes[0], func(m *membership.Member) { m.Peers = 9 })
		s.run(many * ReportEvery)
		for _, n := range s.nodes {
			if n.Members()[0].Peers != 9 {
				s.Fatal(n.self.name, "has not been told")
			}
		}
	})
}

func TestALookupSurvivesLossAndIsForgotten(t *testing.T) {
	simulate(t, many, func(s *sim) {
		s.give(s.nodes[0], 1)
		n := s.stranger("m0")
		s.sever(n, s.byAddress[n.holders("m0")[0].address], true)
		if _, listed, known := n.Find("m0"); listed || known {
			s.Fatal("it knows a listing that it has no part in")
		}
		s.run(120 * ms)
		clear(s.cut)
		if l, _, _ := n.Find("m0"); l.Owner != s.nodes[0].self.address || l.Info != nil {
			s.Fatal("the second holder's answer:", l)
		}
		s.nodes[0].Disown("m0", 1)
		delete(s.owners, "m0")
		s.run(10 * ms)
		if _, listed, known := n.Find("m0"); listed || !known {
			s.Fatal("it has not been told of the end")
		}
		s.run(tellFor + 2*time.Second)
		for _, n := range s.nodes {
			if len(n.follows)+len(n.audiences)+len(n.listed)+len(n.linked) > 0 {
				s.Fatal(n.self.name, "keeps something of it")
			}
		}
	})
}

func TestTheQueueGathersWhatConcernsIt(t *testing.T) {
	simulate(t, many, func(s *sim) {
		queue := s.nodes[0]
		for _, n := range s.nodes[1:] {
			n.Own(Listing{Match: n.self.name + "-public", Game: "g", Queued: true, Info: []byte{1}})
			n.Own(Listing{Match: n.self.name + "-private", Game: "g", Info: []byte{1}})
		}
		for i, games := range [][]string{nil, {"g"}} {
			queue.Gather(s.now+queue.skew, games...)
			if queue.Gathered(s.now + queue.skew) {
				s.Fatal("it does not wait")
			}
			s.run(10 * ms)
			if !queue.Gathered(s.now + queue.skew) {
				s.Fatal("it still waits")
			}
			for _, n := range s.nodes[1:] {
				public, _ := queue.Local(n.self.name + "-public")
				_, private := queue.Local(n.self.name + "-private")
				if public.Info == nil || private != (i == 1 || queue.holds(n.self.name+"-private")) {
					s.Fatalf("with the games %v it has of %s: %v, and the private one: %v", games, n.self.name, public, private)
				}
			}
		}
		queue.Own(Listing{Match: protocol.QueueKey})
		queue.Disown(protocol.QueueKey, 0)
		s.run(10 * ms)
		for _, l := range queue.Held() {
			if !queue.holds(l.Match) {
				s.Fatal("without the queue it still has", l.Match)
			}
		}
	})
}

func TestASurveyPagesThroughLoss(t *testing.T) {
	s := newSim(t, 1, 5)
	const matches = 2*surveyPage + 10
	s.give(s.nodes[0], matches)
	s.give(s.nodes[1], matches)
	s.loss = 0.1
	n := s.nodes[0]
	all := n.StartSurvey()
	s.run(time.Second)
	seen := map[string]bool{}
	for _, l := range all.Listings {
		if s.owners[l.Match].owner == l.Owner {
			seen[l.Match] = true
		}
	}
	if !n.Surveyed(s.now+n.skew, all) || len(all.Listings) != 2*matches || len(seen) != 2*matches {
		t.Errorf("%d listings of %d matches", len(all.Listings), len(seen))
	}
}

func TestAWantedClockIsMeasured(t *testing.T) {
	simulate(t, many, func(s *sim) {
		ring := s.ring()
		a, b := ring[0], ring[many/2]
		a.WantClock(s.now+a.skew, b.self.address)
		s.run(2 * time.Second)
		if got, _ := a.Offset(s.now+a.skew, b.self.address); (got - b.skew + a.skew).Abs() > ms/2 {
			s.Fatalf("got %v, want %v", got, b.skew-a.skew)
		}
		s.run(ClockWantedFor)
		if len(a.clocks) > 0 || a.nodes[b.self.address].clock.estimator != nil {
			s.Fatal("it is still measured")
		}
	})
}

func TestListingsAreSpreadEvenlyAndStayPut(t *testing.T) {
	const nodes, matches = 100, 10_000
	v := New(membership.Member{Name: "self", Zone: "0"}, 0)
	for i := 1; i < nodes; i++ {
		m := membership.Member{Name: fmt.Sprint(i), Zone: fmt.Sprint(i % 2)}
		v.Receive(0, Message{From: m.Address(), Revision: revision, Beat: &beat{Member: &m}})
	}
	held, before := map[*node]int{}, make([][]*node, matches)
	for i := range before {
		before[i] = v.holders(fmt.Sprint("match", i))
		for _, n := range before[i] {
			held[n]++
		}
	}
	if most, mean := slices.Max(slices.Collect(maps.Values(held))), copies*matches/nodes; most > mean*3/2 {
		t.Errorf("a node holds %d listings, and the mean is %d", most, mean)
	}
	for _, n := range v.sorted {
		if n.member.Zone == "1" {
			v.bury(0, n)
		}
	}
	for i, holders := range before {
		if first := v.holders(fmt.Sprint("match", i))[0]; !slices.Contains(holders, first) {
			t.Fatalf("with a failure domain lost, the first holder of match %d does not have it", i)
		}
	}
}

func TestALostNodeIsFrozenUntilNATSGivesItUp(t *testing.T) {
	simulate(t, 7, func(s *sim) {
		expect := func(want bool, when string) {
			for _, n := range s.nodes[2:] {
				if n.Frozen(s.now+n.skew) != want {
					s.Fatal(when, n.self.name, "does not say", want)
				}
			}
		}
		s.nodes[0].stopped, s.nodes[0].killed = true, true
		s.run(time.Second)
		expect(false, "after a kill")
		s.nodes[1].stopped = true
		s.run(goneEverywhere + 2*time.Second)
		expect(true, "after a freeze")
		s.nodes[1].killed = true
		s.run(goneEverywhere + 2*time.Second)
		expect(false, "after its connection has closed")
	})
}

func TestTheNodesTakeTurnsToSweep(t *testing.T) {
	simulate(t, 7, func(s *sim) {
		sweepers, n := map[*node]bool{}, s.nodes[0]
		for range 7 {
			s.run(SweepEvery + StartGrace/2)
			sweepers[n.sweeper] = true
		}
		if len(sweepers) < 6 || s.sweeps > 9 {
			s.Fatalf("%d sweeps by %d nodes", s.sweeps, len(sweepers))
		}
	})
}

// Most neighbours of a node cannot vouch for it here: they do not hear it, or not the node that misses it.
func TestTwoDomainsThatOnlyAThirdHearsKeepTheirMatches(t *testing.T) {
	for _, closed := range []bool{false, true} {
		t.Run(fmt.Sprint("closed=", closed), func(t *testing.T) {
			simulate(t, many, func(s *sim) {
				s.giveEach(2)
				for i, a := range s.nodes {
					a.killed = closed && i%3 < 2
					for j, b := range s.nodes {
						if i%3 == 0 && j%3 == 1 {
							s.sever(a, b, true)
						}
					}
				}
				s.run(4 * time.Second)
				s.expect(0)
				for _, n := range s.nodes {
					if lost := n.Lost(); len(lost) > 0 {
						s.Fatal(n.self.name, "has lost", lost[0].Name)
					}
				}
				s.nodes[0].stopped = true
				s.run(SweepEvery + 6*time.Second)
				s.expect(2)
			})
		})
	}
}

// A node that has just joined has not met everybody, and its list is no reason to be impatient with the rest.
func TestANodeThatAListLacksIsNotDeadSooner(t *testing.T) {
	for name, fault := range map[string]func(s *sim, n, lacking *simNode, on bool){
		"it stalls":           func(_ *sim, _, lacking *simNode, on bool) { lacking.stopped = on },
		"its route is closed": func(s *sim, n, lacking *simNode, on bool) { s.sever(n, lacking, on); lacking.killed = on },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, many, func(s *sim) {
				ring := s.ring()
				n, lacking, roll := ring[0], ring[many/2], map[string]uint64{}
				for _, other := range ring {
					roll[other.self.address] = other.self.version
				}
				delete(roll, lacking.self.address)
				for lacking.tickAt != s.now+HeartbeatEvery-ms { // it has just sent a heartbeat
					s.run(ms)
				}
				fault(s, n, lacking, true)
				n.Receive(s.now+n.skew, Message{From: ring[1].self.address, Revision: revision, Roll: roll})
				for passed := range 1000 {
					if passed == 350 && lacking.stopped {
						fault(s, n, lacking, false)
					}
					if s.run(ms); n.Dead(lacking.self.address) {
						s.Fatalf("it is dead after %d ms", passed)
					}
				}
			})
		})
	}
}
