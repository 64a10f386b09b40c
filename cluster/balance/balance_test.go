package balance

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/cluster/view"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// A balanced is a balancer with a cluster and a clock of its own.
type balanced struct {
	Balancer
	now     time.Duration
	members []membership.Member
	owned   []view.Listing
	refused bool
}

// run returns how often a move was tried, by match.
func (b *balanced) run(d time.Duration) map[string]int {
	tries := map[string]int{}
	b.Self, b.Shard = "a", schema.Shard
	for end := b.now + d; b.now < end; b.now += CheckEvery {
		for {
			m, ok := b.Next(b.now, b.members, func() []view.Listing { return b.owned })
			if !ok {
				break
			}
			b.Tried(b.now, m, !b.refused)
			tries[m.Match]++
			if !b.refused {
				b.owned[slices.IndexFunc(b.owned, func(l view.Listing) bool { return l.Match == m.Match })].Owner = m.To.Address()
			}
		}
	}
	return tries
}

func TestPlacementRepairsItselfAndThenRests(t *testing.T) {
	nodes := []membership.Member{stored("a"), stored("b"), stored("c"), stored("d")}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := &balanced{members: nodes, owned: spread(nodes, []int{random.IntN(40), random.IntN(12), random.IntN(3), 0})}
		if tries := b.run(calmFor); len(tries) > 0 {
			t.Fatalf("seed %d: %v moved before the cluster was calm", seed, tries)
		}
		b.run(2 * time.Minute)
		var counts []int
		for _, m := range nodes {
			counts = append(counts, len(ownedBy(m, b.owned)))
			for _, l := range ownedBy(m, b.owned) {
				if m.Keeps(schema.Shard(l.Match)) {
					t.Fatalf("seed %d: %s is with its journal on %s", seed, l.Match, m.Name)
				}
			}
		}
		if slices.Max(counts)-slices.Min(counts) > 2 {
			t.Fatalf("seed %d: the counts are %v", seed, counts)
		}
		b.owned = slices.DeleteFunc(b.owned, func(l view.Listing) bool { return l.Owner == nodes[seed%4].Address() }) // they end
		if tries := b.run(time.Hour); len(tries) > 0 {
			t.Fatalf("seed %d: %v moved with no change of nodes", seed, tries)
		}
	}
}

func TestNoMatchMovesWhileANodeComesAndGoes(t *testing.T) {
	nodes := []membership.Member{stored("a"), stored("b"), stored("c")}
	b := &balanced{owned: spread(nodes, []int{9, 0, 0})}
	for i := range 100 {
		b.members = nodes[:2+i%2]
		calm := calmFor
		if i >= 3 { // the same process has come back
			calm = afterFalseAlarm / 2
		}
		if tries := b.run(calm); len(tries) > 0 {
			t.Fatal(i, tries)
		}
	}
	if len(b.run(afterFalseAlarm)) == 0 {
		t.Error("no match moves once it is over")
	}
}

func TestAMatchThatWasRefusedRests(t *testing.T) {
	nodes := []membership.Member{stored("a"), stored("b"), stored("c")}
	b := &balanced{members: nodes, owned: spread(nodes, []int{9, 0, 0}), refused: true}
	tries := b.run(restFor)
	for match, n := range tries {
		if n > 1 {
			t.Errorf("%s was tried %d times", match, n)
		}
	}
	b.refused = false
	if len(tries) == 0 || len(b.run(2*restFor)) == 0 {
		t.Error("no match was tried, or none again")
	}
}
