package placement

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

type members = []membership.Member

// place returns how many of some new matches each node gets, while none of their figures change.
func place(p *Placer, matches, seats int, want func(i int) Want, nodes members) map[string]int {
	by := map[string]int{}
	for i := range matches {
		by[p.Rank(0, fmt.Sprint("m", i), want(i), seats, nodes)[0].Name]++
	}
	return by
}

func TestNewMatchesLevelTheNodes(t *testing.T) {
	stores := []string{"keeper"}
	for name, test := range map[string]struct {
		nodes          members
		matches, seats int
		want           map[string]int
	}{
		"by count":              {members{{Name: "a", Matches: 4}, {Name: "b"}}, 10, 0, map[string]int{"a": 3, "b": 7}},
		"by seats":              {members{{Name: "a", Matches: 1, Seats: 64}, {Name: "b", Matches: 2, Seats: 8}}, 3, 8, map[string]int{"b": 3}},
		"by cores":              {members{{Name: "a", Cores: 2}, {Name: "b", Cores: 6}}, 8, 8, map[string]int{"a": 2, "b": 6}},
		"by CPU before counts":  {members{{Name: "a", Cores: 2, Load: 50}, {Name: "b", Cores: 2, Load: 10, Matches: 99}}, 5, 8, map[string]int{"b": 5}},
		"not by an idle CPU":    {members{{Name: "a", Cores: 2, Load: 12}, {Name: "b", Cores: 2, Load: 1}}, 6, 8, map[string]int{"a": 3, "b": 3}},
		"apart from its keeper": {members{{Name: "keeper", Stores: stores}, {Name: "b", Load: 55, Matches: 99}}, 3, 8, map[string]int{"b": 3}},
		"and from its domain": {members{{Name: "keeper", Stores: stores, Zone: "x"}, {Name: "a", Zone: "x"}, {Name: "b", Zone: "y", Load: 35, Matches: 99}},
			3, 8, map[string]int{"b": 3}},
		"unless the others are far busier": {members{{Name: "keeper", Stores: stores, Zone: "x"}, {Name: "a", Zone: "x"}, {Name: "b", Zone: "y", Load: 55}},
			3, 8, map[string]int{"a": 3}},
	} {
		got := place(new(Placer), test.matches, test.seats, func(int) Want { return For("", 0, test.nodes) }, test.nodes)
		if fmt.Sprint(got) != fmt.Sprint(test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestPlacementGoesByWhereAShardBelongs(t *testing.T) {
	stores := []string{"a", "b", "c"}
	// As just after the others have come back.
	nodes := members{{Name: "a", Stores: stores, Leads: []int{0, 1, 2}}, {Name: "b", Stores: stores}, {Name: "c", Stores: stores}}
	var p Placer
	for i := range 9 {
		if m := p.Rank(0, fmt.Sprint(i), For("", i%3, nodes), 1, nodes)[0]; m.Name == stores[i%3] {
			t.Errorf("a match of shard %d is on %s", i%3, m.Name)
		}
	}
}

func TestALargeClusterDoesNotSendEveryMatchToOneNode(t *testing.T) {
	nodes := members{{Name: "new", Cores: 2}}
	for i := range 99 {
		nodes = append(nodes, membership.Member{Name: fmt.Sprint(i), Cores: 2, Load: 45})
	}
	got := 0
	for i := range 500 { // each on another node, which knows nothing of the others' choices
		if new(Placer).Rank(0, fmt.Sprint("m", i), Want{}, 8, nodes)[0].Name == "new" {
			got++
		}
	}
	if got < 20 || got > 60 {
		t.Errorf("the empty node of 100 gets %d of 500 matches", got)
	}
}

func TestTheOrderOfSuccessors(t *testing.T) {
	nodes := members{
		{Name: "best", Region: "west", Zone: "z"},
		{Name: "near the journal", Region: "west", Zone: "y"},
		{Name: "keeper", Region: "west", Zone: "y", Stores: []string{"keeper"}},
		{Name: "near the dead", Region: "west", Zone: "x"},
		{Name: "full", Region: "west", Zone: "z", Full: true},
		{Name: "abroad", Region: "east", Zone: "q"},
	}
	want := For("", 0, nodes).After(membership.Member{Region: "west", Zone: "x"})
	var tiers []int
	for _, m := range nodes {
		tiers = append(tiers, want.Tier(m))
	}
	if !slices.IsSorted(tiers) || len(slices.Compact(tiers)) != len(nodes) {
		t.Errorf("the tiers are %v", tiers)
	}
}
