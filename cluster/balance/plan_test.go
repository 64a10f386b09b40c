package balance

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/cluster/view"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

func member(name, version string, stores ...string) membership.Member {
	return membership.Member{Name: name, Status: membership.Ready, Games: map[string][]string{"g": {version}}, Stores: stores}
}

func stored(name string) membership.Member { return member(name, "1", "a", "b", "c") }

// spread gives each node so many matches of version 1.
func spread(nodes []membership.Member, counts []int) (listings []view.Listing) {
	for i, m := range nodes {
		for k := range counts[i] {
			listings = append(listings, view.Listing{Match: fmt.Sprintf("%s-%d", m.Name, k), Game: "g", Version: "1", Owner: m.Address()})
		}
	}
	return listings
}

func ownedBy(m membership.Member, listings []view.Listing) []view.Listing {
	return slices.DeleteFunc(slices.Clone(listings), func(l view.Listing) bool { return l.Owner != m.Address() })
}

func TestPlanEvensOutWithTheFewestMoves(t *testing.T) {
	a, b, c := member("a", "1"), member("b", "1"), member("c", "1")
	full := c
	full.Full = true
	for name, test := range map[string]struct {
		nodes         []membership.Member
		before, after []int
		moves         int
	}{
		"no nodes":        {},
		"alone":           {[]membership.Member{a}, []int{5}, []int{5}, 0},
		"within one":      {[]membership.Member{a, b, c}, []int{3, 2, 3}, []int{3, 2, 3}, 0},
		"a new node":      {[]membership.Member{a, b, c}, []int{6, 6, 0}, []int{4, 4, 4}, 4},
		"all on one":      {[]membership.Member{a, b, c}, []int{0, 9, 0}, []int{3, 3, 3}, 6},
		"a full node":     {[]membership.Member{a, b, full}, []int{8, 0, 0}, []int{4, 4, 0}, 4},
		"another version": {[]membership.Member{a, member("b", "2"), c}, []int{8, 0, 0}, []int{4, 0, 4}, 4},
	} {
		moves, after := Plan(test.nodes, spread(test.nodes, test.before), schema.Shard, true), slices.Clone(test.before)
		for _, m := range moves {
			after[m.From.Name[0]-'a']--
			after[m.To.Name[0]-'a']++
		}
		if len(moves) != test.moves || !slices.Equal(after, test.after) {
			t.Errorf("%s: %d moves give %v, want %d and %v", name, len(moves), after, test.moves, test.after)
		}
	}
}

func TestPlanKeepsAMatchApartFromItsJournal(t *testing.T) {
	nodes := []membership.Member{stored("a"), stored("b"), stored("c"), stored("d")}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		owned := spread(nodes, []int{random.IntN(12), random.IntN(12), random.IntN(12), random.IntN(12)})
		at, moved := map[string]membership.Member{}, map[string]bool{}
		for _, m := range nodes {
			for _, l := range ownedBy(m, owned) {
				at[l.Match] = m
			}
		}
		for _, m := range Plan(nodes, owned, schema.Shard, seed%2 == 0) {
			if moved[m.Match] || at[m.Match].Name != m.From.Name || m.To.Name == m.From.Name {
				t.Fatalf("seed %d: %s moves from %s to %s, but is on %s, or has moved already", seed, m.Match, m.From.Name, m.To.Name, at[m.Match].Name)
			}
			at[m.Match], moved[m.Match] = m.To, true
		}
		for match, m := range at {
			if m.Keeps(schema.Shard(match)) {
				t.Fatalf("seed %d: %s ends on %s, which leads its journal", seed, match, m.Name)
			}
		}
	}
}
