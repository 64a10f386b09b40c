package balance

import (
	"cmp"
	"slices"

	"github.com/tickmesh/tickmesh/cluster/view"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// A Move takes a zone, as it was listed, from one node to another.
type Move struct {
	view.Listing
	From, To membership.Member
}

// Plan first takes matches off a node that keeps their journal, where one death would cost an owner
// and an election at once. Then it evens out the counts, if asked to. The resting matches stay where they are.
func Plan(nodes []membership.Member, listings []view.Listing, shard func(key string) int, even bool, resting ...string) (moves []Move) {
	owned := map[string][]view.Listing{}
	for _, l := range listings {
		owned[l.Owner] = append(owned[l.Owner], l)
	}
	count := map[string]int{}
	for _, m := range nodes {
		count[m.Name] = len(owned[m.Address()])
	}
	stay := map[string]bool{}
	for _, match := range resting {
		stay[match] = true
	}
	// next moves one match of a node, if any is better off elsewhere.
	next := func(from membership.Member, even bool) bool {
		for _, l := range owned[from.Address()] {
			shard := shard(l.Match)
			if stay[l.Match] || !even && !from.Keeps(shard) {
				continue
			}
			targets := slices.DeleteFunc(slices.Clone(nodes), func(m membership.Member) bool {
				return m.Name == from.Name || m.Full || !m.Has(l.Game, l.Version) || m.Keeps(shard)
			})
			if len(targets) == 0 {
				continue
			}
			to := slices.MinFunc(targets, func(a, b membership.Member) int { return cmp.Compare(count[a.Name], count[b.Name]) })
			if from.Keeps(shard) || count[from.Name] > count[to.Name]+1 {
				count[from.Name]--
				count[to.Name]++
				moves, stay[l.Match] = append(moves, Move{l, from, to}), true
				return true
			}
		}
		return false
	}
	for _, evening := range []bool{false, even} {
		for moved := true; moved; {
			moved = false
			for _, from := range nodes {
				moved = next(from, evening) || moved
			}
		}
	}
	return moves
}
