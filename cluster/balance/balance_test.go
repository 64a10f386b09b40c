package balance

import (
	"slices"
	"testing"
	"time"
)

func TestANewNodeGetsItsShareSlowlyAndNoiseMovesNothing(t *testing.T) {
	simulate(t, func(w *world) {
		w.noise, w.stale = 0.5, 5*time.Second
		for range 4 {
			w.add(2, 40, 0.45)
		}
		w.still(2*time.Minute, "between nodes that are alike")
		fresh := w.add(2, 0, 0)
		w.still(gapFor-time.Second, "before the difference has lasted")
		w.run(4 * time.Second)
		if fresh.load() > 0.22 {
			w.Errorf("the new node has a load of %.2f at once", fresh.load())
		}
		w.run(3 * time.Minute)
		if spread := w.spread((*node).load); spread > startGap+0.02 || len(w.moves) > 160/5+3 {
			w.Errorf("the loads are %.2f apart after %d moves", spread, len(w.moves))
		}
		w.run(2 * time.Minute)
		w.still(10*time.Minute, "under noise alone")
		w.once(w.moves)
	})
}

func TestLoadGoesByCPUAndNotByCounts(t *testing.T) {
	simulate(t, func(w *world) {
		w.noise = 0.2
		dear, cheap, large := w.add(2, 12, 0.55), w.add(2, 60, 0.25), w.add(8, 12, 0.1)
		cheap.other = 0.1 // as of a store's replicas
		w.run(5 * time.Minute)
		if spread := w.spread((*node).load); spread > startGap+0.03 || len(dear.matches) > 7 || len(large.matches) <= 12 {
			w.Errorf("the loads are %.2f, %.2f and %.2f", dear.load(), cheap.load(), large.load())
		}
		w.once(w.moves)
	})
}

func TestMatchesThatCostFarMoreThanIsReckonedDoNotSwing(t *testing.T) {
	simulate(t, func(w *world) {
		w.noise, w.hidden = 0.2, 0.95
		w.add(2, 60, 0.55)
		w.add(2, 0, 0)
		w.run(10 * time.Minute)
		if spread := w.spread((*node).load); spread > quietGap || len(w.moves) > 33 {
			w.Errorf("the loads are %.2f apart after %d moves", spread, len(w.moves))
		}
		w.once(w.moves)
	})
}

func TestAMatchThatWouldOnlyTurnTheDifferenceRoundStays(t *testing.T) {
	simulate(t, func(w *world) {
		w.noise = 0.5
		w.add(2, 1, 0.4)
		w.add(2, 0, 0)
		w.still(10*time.Minute, "back and forth")
	})
}

func TestManyNodesWithOldFiguresDoNotOverfillANewOne(t *testing.T) {
	simulate(t, func(w *world) {
		w.noise, w.stale = 0.2, time.Minute
		for range 50 {
			w.add(2, 20, 0.45)
		}
		w.run(70 * time.Second)
		fresh, before := w.add(2, 0, 0), len(w.moves)
		for range 100 {
			was := fresh.load()
			if w.run(time.Second); fresh.load() > 0.5 || fresh.load()-was > 0.15 {
				w.Fatalf("its load goes from %.2f to %.2f in a second", was, fresh.load())
			}
		}
		if moves := w.moves[before:]; fresh.load() < 0.33 || len(moves) > 25 {
			w.Errorf("its load is %.2f after %d moves", fresh.load(), len(moves))
		}
	})
}

func TestPlacementRepairsItselfAndThenRests(t *testing.T) {
	simulate(t, func(w *world) {
		for _, most := range []int{40, 12, 3, 1} {
			w.add(2, w.rand.IntN(most), 0.01)
		}
		w.store()
		w.still(calmFor, "before the cluster was calm")
		w.run(3 * time.Minute)
		for _, n := range w.nodes {
			if i := slices.IndexFunc(n.matches, func(m *match) bool { return n.member.Keeps(shard(m.key)) }); i >= 0 {
				w.Fatalf("%s is with its journal on %s", n.matches[i].key, n.member.Name)
			}
		}
		if w.spread(counted) > 2 {
			w.Fatalf("the counts are %v apart", w.spread(counted))
		}
		ended := w.nodes[w.rand.IntN(4)]
		for _, m := range ended.matches {
			ended.ledger.Release(m.key)
		}
		ended.matches = nil
		w.still(5*time.Minute, "with no change of nodes")
	})
}

func TestEveningOutKeepsMatchesOutOfTheirJournalsFailureDomain(t *testing.T) {
	simulate(t, func(w *world) {
		for i := range 6 {
			w.add(2, 0, 0).member.Zone = []string{"x", "y", "z"}[i%3]
		}
		w.add(2, 60, 0.5).member.Zone = "x"
		w.store()
		moves := w.run(3 * time.Minute)
		for _, m := range moves {
			if m.To.Zone != "x" && m.To.Zone == w.nodes[m.shard()].member.Zone {
				w.Errorf("%s moves into the failure domain of its journal", m.Key)
			}
		}
		if len(moves) < 20 {
			w.Errorf("only %d matches move", len(moves))
		}
	})
}

func (m moved) shard() int { return shard(m.Key) }

func TestMatchesReturnToTheirRegionAndNoneLeavesOne(t *testing.T) {
	simulate(t, func(w *world) {
		west, east := w.add(2, 20, 0.5), w.add(2, 0, 0)
		west.member.Region, east.member.Region = "west", "east"
		west.matches[3].region, west.matches[4].region = "east", "north"
		if moves := w.run(3 * time.Minute); len(moves) != 1 || east.matches[0].region != "east" {
			w.Errorf("the moves are %+v", moves)
		}
	})
}

func TestMatchesReturnToARegionOfOneNodeFromALargeOne(t *testing.T) {
	simulate(t, func(w *world) {
		for range 40 {
			n := w.add(2, 1, 0.001)
			n.member.Region, n.matches[0].region = "west", "east"
		}
		east := w.add(2, 0, 0)
		east.member.Region = "east"
		if w.run(30 * time.Second); len(east.matches) != 40 {
			w.Errorf("%d of 40 have returned", len(east.matches))
		}
	})
}

func TestNoMatchMovesWhileANodeComesAndGoes(t *testing.T) {
	simulate(t, func(w *world) {
		w.add(2, 9, 0.5)
		w.add(2, 0, 0)
		w.add(2, 0, 0)
		for i := range 40 {
			w.away = []string{"n002", ""}[i%2]
			calm := calmFor
			if i >= 3 { // the same process has come back
				calm = afterFalseAlarm / 2
			}
			w.still(calm, "while a node comes and goes")
		}
		if len(w.run(afterFalseAlarm)) == 0 {
			w.Error("no match moves once it is over")
		}
	})
}

func TestAMatchThatWasRefusedRests(t *testing.T) {
	simulate(t, func(w *world) {
		w.add(2, 9, 0.01)
		w.add(2, 0, 0)
		w.failing = true
		tries := map[string]int{}
		for _, m := range w.run(restFor) {
			if tries[m.Key]++; tries[m.Key] > 1 {
				w.Errorf("%s was tried again", m.Key)
			}
		}
		w.failing = false
		if len(tries) == 0 || len(w.run(2*restFor)) == 0 {
			w.Error("no match was tried, or none again")
		}
	})
}

func TestARebalanceEvensOutAtOnceWithTheFewestMoves(t *testing.T) {
	for name, test := range map[string]struct {
		before, after []int
		moves         int
		last          func(*node)
	}{
		"alone":           {[]int{5}, []int{5}, 0, nil},
		"within one":      {[]int{3, 2, 3}, []int{3, 2, 3}, 0, nil},
		"a new node":      {[]int{6, 0}, []int{3, 3}, 3, nil},
		"all on one":      {[]int{0, 9, 0}, []int{3, 3, 3}, 6, nil},
		"two give":        {[]int{6, 6, 0}, []int{4, 4, 4}, 4, nil},
		"a full node":     {[]int{8, 0, 0}, []int{4, 4, 0}, 4, func(n *node) { n.member.Full = true }},
		"another version": {[]int{8, 0, 0}, []int{4, 4, 0}, 4, func(n *node) { n.member.Games = map[string][]string{"g": {"2"}} }},
	} {
		simulate(t, func(w *world) {
			for _, matches := range test.before {
				w.add(2, matches, 0.01)
			}
			w.run(time.Second)
			if test.last != nil {
				test.last(w.nodes[2])
			}
			var after []int
			moves := w.ask()
			for _, n := range w.nodes {
				after = append(after, len(n.matches))
			}
			if len(moves) != test.moves || !slices.Equal(after, test.after) {
				w.Errorf("%s: %d moves give %v, want %d and %v", name, len(moves), after, test.moves, test.after)
			}
		})
	}
}
