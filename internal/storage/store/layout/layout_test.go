package layout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func streams(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("s", i))
	}
	return names
}

func TestThreeBecomeFiveWithFewMoves(t *testing.T) {
	actual := map[string][]string{"s0": {"a", "b", "c"}, "s1": {"b", "c", "a"}, "s2": {"c", "a", "b"}}
	three := Founded([]string{"a", "b", "c"})
	five := three.Plan(Founded([]string{"a", "b", "c", "d", "e"}).Nodes, actual, streams(5))
	for stream, before := range actual {
		if !slices.Equal(five.Streams[stream][:1], before[:1]) {
			t.Errorf("%s goes from %v to %v", stream, before, five.Streams[stream])
		}
	}
	back := five.Plan(three.Nodes, nil, streams(5))
	if five.Most(streams(5)) != 3 || back.Most(streams(5)) != 5 || !slices.Equal(back.Leaving, []string{"d", "e"}) {
		t.Errorf("%+v, and then %+v", five, back)
	}
}

func TestPlansOfRandomClusters(t *testing.T) {
	for seed := range uint64(300) {
		r, l, count := rand.New(rand.NewPCG(seed, 0)), Founded([]string{"n0", "n1", "n2"}), 3
		zones := r.IntN(6)
		for range 4 {
			var nodes []Node
			domains := map[string]bool{}
			for _, i := range r.Perm(16)[:3+r.IntN(10)] {
				n := Node{Name: fmt.Sprint("n", i)}
				if zones > 0 {
					n.Zone = fmt.Sprint("z", i%zones)
				}
				nodes, domains[n.Zone] = append(nodes, n), true
			}
			count += r.IntN(8)
			l = l.Plan(nodes, nil, streams(count), []string{"events"})
			if again := l.Plan(nodes, nil, streams(count), []string{"events"}); !again.Equal(l) {
				t.Fatalf("seed %d: %+v is planned again as %+v", seed, l, again)
			}
			load, leads := make([]int, len(nodes)), make([]int, len(nodes))
			for stream, names := range l.Streams {
				in := map[string]bool{}
				for i, name := range names {
					at := slices.Index(l.Names(), name)
					if in[l.Nodes[at].Zone] = true; stream != "events" {
						load[at], leads[at] = load[at]+1, leads[at]+1-min(i, 1)
					}
				}
				if len(slices.Compact(slices.Sorted(slices.Values(names)))) != Replicas || len(in) != min(len(domains), Replicas) {
					t.Fatalf("seed %d: %s is on %v, of %v", seed, stream, names, l.Nodes)
				}
			}
			if zones == 0 && (slices.Max(load) > slices.Min(load)+1 || slices.Max(leads) > slices.Min(leads)+1) {
				t.Fatalf("seed %d: the nodes hold %v streams, and lead %v", seed, load, leads)
			}
			if zones > 0 && len(domains) < Replicas && len(l.AtRisk()) == 0 {
				t.Fatalf("seed %d: no domain of %v is named as a risk", seed, l.Nodes)
			}
		}
	}
}
