package view

import (
	"fmt"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

const ms = time.Millisecond

func TestSurvivorsShareADeadNodesMatches(t *testing.T) {
	simulate(t, 5, func(s *sim) {
		s.give(s.nodes[4], 40)
		s.give(s.nodes[3], 8)
		s.run(time.Second) // for the loads to be known
		s.nodes[4].stopped = true
		s.run(280 * ms)
		s.expect(0)
		s.run(240 * ms)
		// 4 and 12 would be even. Each holder deals out its part alone, so a node may be off by two.
		if by := s.expect(40); by["d"] > 5 || min(by["a"], by["b"], by["c"]) < 10 {
			s.Fatal("not spread by load:", by)
		}
		for _, c := range s.claims {
			if int(c.owner[0]-'a') == testShard(c.match) {
				s.Fatal("adopted by its shard's leader:", c)
			}
		}
		s.run(2 * time.Second)
		s.expect(40)
		s.agree()
	})
}

func TestAKilledNodeIsDeadSoonerThanASilentOne(t *testing.T) {
	simulate(t, 3, func(s *sim) {
		s.give(s.nodes[0], 6)
		for s.nodes[0].tickAt != s.now+HeartbeatEvery-ms { // it has just sent a heartbeat
			s.run(ms)
		}
		s.nodes[0].stopped, s.nodes[0].killed = true, true
		s.run(299 * ms)
		s.expect(0)
		s.run(104 * ms)
		s.expect(6)
	})
}

func TestSuccessorMustFit(t *testing.T) {
	simulate(t, 5, func(s *sim) {
		s.describe(s.nodes[1], func(m *membership.Member) { m.Games = map[string][]string{"g": {"2"}} })
		s.describe(s.nodes[2], func(m *membership.Member) { m.Full = true })
		s.describe(s.nodes[3], func(m *membership.Member) { m.Status = membership.Draining })
		s.give(s.nodes[0], 6)
		s.run(time.Second)
		s.nodes[0].stopped = true
		s.run(520 * ms)
		if by := s.expect(6); by["e"] != 6 {
			s.Fatal(by)
		}
		s.nodes[4].stopped = true
		s.run(520 * ms)
		if by := s.expect(12); by["c"] != 6 {
			s.Fatal("the full node is the last resort:", by)
		}
	})
}

func TestNextInRankFollows(t *testing.T) {
	simulate(t, 3, func(s *sim) {
		s.give(s.nodes[0], 9)
		s.nodes[0].stopped, s.nodes[1].refuses = true, true
		s.run(1700 * ms)
		s.expect(9)
	})
}

func TestNewIncarnationNeedsNoTimeout(t *testing.T) {
	simulate(t, 3, func(s *sim) {
		s.give(s.nodes[0], 6)
		s.nodes[0].stopped = true
		s.add("a").self.member.Status = membership.Starting
		s.run(220 * ms)
		s.expect(6)
	})
}

func TestWholeClusterRestarts(t *testing.T) {
	simulate(t, 3, func(s *sim) {
		s.give(s.nodes[0], 9)
		s.nodes = nil
		s.add("a").refuses, s.add("b").refuses = true, true // as if they lacked the game
		s.add("c")
		s.run(4 * time.Second)
		s.expect(9)
		s.agree()
	})
}

func TestNoFalseAlarm(t *testing.T) {
	for name, fault := range map[string]func(*sim, bool){
		"the whole machine stalls": func(s *sim, on bool) {
			for _, n := range s.nodes {
				n.stopped = on
			}
		},
		"two nodes cannot hear each other": func(s *sim, on bool) { s.sever(s.nodes[0], s.nodes[1], on) },
		"the route between two nodes is closed": func(s *sim, on bool) {
			s.sever(s.nodes[0], s.nodes[1], on)
			s.nodes[0].killed, s.nodes[1].killed = on, on
		},
		"nothing is delivered": func(s *sim, on bool) { s.loss = float64(count(on)) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(s *sim) {
				for _, n := range s.nodes {
					s.give(n, 3)
				}
				fault(s, true)
				s.run(2500 * ms)
				fault(s, false)
				s.run(time.Second)
				s.expect(0)
			})
		})
	}
}

func TestPartitionHealsOneLinkAtATime(t *testing.T) {
	simulate(t, 3, func(s *sim) {
		a, b, c := s.nodes[0], s.nodes[1], s.nodes[2]
		for _, n := range s.nodes {
			s.give(n, 4)
		}
		s.sever(a, b, true)
		s.sever(a, c, true)
		a.refuses = true // it has no quorum
		s.run(5 * time.Second)
		s.expect(4)
		// One that ends meanwhile must not come back with the cut-off node's listing.
		ended := s.claims[0].match
		s.sever(a, b, false)
		a.refuses = false
		s.run(2 * time.Second)
		s.sever(a, c, false)
		s.run(time.Second)
		b.Disown(ended, 2)
		c.Disown(ended, 2)
		delete(s.owners, ended)
		s.run(time.Second)
		s.expect(4)
		s.agree()
	})
}

func TestEndedMatchOfADeadNodeIsDropped(t *testing.T) {
	simulate(t, 2, func(s *sim) {
		s.give(s.nodes[0], 1)
		s.nodes[0].stopped, s.nodes[1].refuses = true, true
		clear(s.owners)
		s.run(SweepEvery + 2*time.Second)
		s.agree()
	})
}

func TestDirectoryIsRepaired(t *testing.T) {
	simulate(t, 6, func(s *sim) {
		s.loss = 0.3
		for _, n := range s.nodes {
			n.refuses = true
		}
		for i := range 30 {
			n := s.nodes[i%3]
			s.give(n, 1)
			if match := fmt.Sprint("m", s.made-1); i%4 == 0 {
				n.Disown(match, 1)
				delete(s.owners, match)
			}
		}
		s.loss = 0
		s.add("late").refuses = true
		s.run(time.Second)
		s.agree()
	})
}

func TestOffsets(t *testing.T) {
	simulate(t, 6, func(s *sim) {
		for _, n := range s.nodes[1:] {
			s.nodes[0].WantClock(s.now+s.nodes[0].skew, n.self.address)
		}
		s.run(10 * ms)
		for _, n := range s.nodes[1:] {
			got, _ := s.nodes[0].Offset(s.now+s.nodes[0].skew, n.self.address)
			if want := n.skew - s.nodes[0].skew; (got - want).Abs() > 2*ms {
				s.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}

func FuzzMessage(f *testing.F) {
	from := membership.Member{Name: "b", Status: membership.Ready}
	self, l := membership.Member{Name: "a"}.Address(), Listing{Match: "m", Epoch: 1}
	f.Add(Encode(Message{From: from.Address(), Resend: true,
		Beat:    &beat{Member: &from, Digest: 2, Echoes: []echo{{To: self}}, Missing: []string{"x"}},
		Changes: &changes{Rev: 1, Parts: 1, Set: []Listing{l}, Gone: []string{"n"}}}))
	f.Add(Encode(Message{From: from.Address(), Revision: revision, Resend: true, Ack: 1, Reached: from.Address(),
		Beat:   &beat{Member: &from, Version: 1, Queue: &queueNeeds{[]string{"g"}}, View: 1, Watch: true, Met: true, Missing: []string{self}, Vouch: []string{self}},
		Roll:   map[string]uint64{"x": 1, self: 2, membership.Member{Name: "c"}.Address(): 1},
		Update: &update{Seq: 1, Set: []Listing{l}, Gone: []string{"n"}, Whole: true}, Follow: []string{"m"}, Found: []found{{"own", &Listing{Epoch: 2}, "x"}},
		Adopt: []adoption{{Match: "m", From: self}}, Swept: &swept{Keys: []string{"o"}}, Survey: &question{ID: 1}, Report: &report{question{ID: 1}, []Listing{l}, true}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var m Message
		if Decode(data, &m) != nil {
			return
		}
		v := New(membership.Member{Name: "a", Status: membership.Ready}, 0)
		v.Own(Listing{Match: "own", Epoch: 1})
		v.StartSurvey()
		v.Receive(0, m)
		for now := HeartbeatEvery; now < time.Second; now += HeartbeatEvery {
			v.Tick(now)
			v.Judge(now, now, true)
			v.Adoptions(now, func(string) int { return 0 })
		}
		for _, out := range v.out.Messages {
			if _, _, ok := membership.ParseAddress(out.To); out.To != "" && !ok {
				t.Fatalf("a message to %q", out.To)
			}
		}
	})
}
