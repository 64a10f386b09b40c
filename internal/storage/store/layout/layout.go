// Package layout decides which nodes of the embedded store hold and lead each stream. It is pure.
package layout

import (
	"cmp"
	"maps"
	"slices"
)

const (
	// Replicas is how many nodes hold each stream.
	Replicas = 3
	// MaxNodes bounds the store's nodes, all of which vote on its metadata.
	MaxNodes = 64
)

// Node is a store node. One without a Zone is a failure domain of its own.
type Node struct {
	Name string `json:"name"`
	Zone string `json:"zone,omitempty"`
}

// Layout is how the store is meant to be. It is replaced, and never changed.
type Layout struct {
	// Version is 0 as long as the founders hold every stream.
	Version uint64 `json:"version"`
	Nodes   []Node `json:"nodes"` // by name
	// Leaving are former nodes that may still hold replicas.
	Leaving []string `json:"leaving,omitempty"`
	// Streams has the nodes of each stream, its leader first.
	Streams map[string][]string `json:"streams,omitempty"`
}

// Founded returns the layout that a store begins with.
func Founded(names []string) *Layout {
	l := &Layout{}
	for _, name := range names {
		l.Nodes = append(l.Nodes, Node{Name: name})
	}
	return l
}

// Valid reports whether a layout that was read can be followed.
func (l *Layout) Valid() bool {
	for _, nodes := range l.Streams {
		if len(nodes) != Replicas {
			return false
		}
	}
	return len(l.Nodes) <= MaxNodes && len(slices.Compact(slices.Sorted(slices.Values(l.Names())))) >= max(len(l.Nodes), Replicas) && !l.Has("")
}

// Names returns those of the Nodes.
func (l *Layout) Names() (names []string) {
	for _, n := range l.Nodes {
		names = append(names, n.Name)
	}
	return names
}

// Has reports whether a node is one of the Nodes.
func (l *Layout) Has(name string) bool {
	return slices.ContainsFunc(l.Nodes, func(n Node) bool { return n.Name == name })
}

// Holds reports whether a node may have replicas.
func (l *Layout) Holds(name string) bool { return l.Has(name) || slices.Contains(l.Leaving, name) }

// Partners returns the other nodes that share a stream with one.
func (l *Layout) Partners(name string) []string {
	return slices.DeleteFunc(l.Names(), func(other string) bool {
		shares := l.Version == 0 || slices.Contains(l.Leaving, name)
		for _, nodes := range l.Streams {
			shares = shares || slices.Contains(nodes, name) && slices.Contains(nodes, other)
		}
		return other == name || !shares
	})
}

// Equal reports whether two layouts differ only in their Version.
func (l *Layout) Equal(o *Layout) bool {
	return slices.Equal(l.Nodes, o.Nodes) && slices.Equal(l.Leaving, o.Leaving) && maps.EqualFunc(l.Streams, o.Streams, slices.Equal)
}

// Most returns the highest number of the streams that one node holds.
func (l *Layout) Most(streams []string) (most int) {
	load := map[string]int{}
	for _, stream := range streams {
		for _, name := range l.Streams[stream] {
			load[name]++
			most = max(most, load[name])
		}
	}
	return most
}

// AtRisk returns the failure domains whose loss would stop a stream, or the store's metadata.
func (l *Layout) AtRisk() (zones []string) {
	for _, group := range append(slices.Collect(maps.Values(l.Streams)), l.Names()) {
		count := map[string]int{}
		for _, n := range l.Nodes {
			if n.Zone != "" && slices.Contains(group, n.Name) {
				if count[n.Zone]++; 2*count[n.Zone] >= len(group) {
					zones = append(zones, n.Zone)
				}
			}
		}
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}

// Plan returns the layout for some nodes, of which there are at least Replicas. Each group of streams is spread evenly by
// itself, as far as failure domains allow. A stream stays where it is meant to be, or else where it is, unless it must move.
func (l *Layout) Plan(nodes []Node, actual map[string][]string, groups ...[]string) *Layout {
	next := &Layout{Version: l.Version, Nodes: slices.SortedFunc(slices.Values(nodes), func(a, b Node) int { return cmp.Compare(a.Name, b.Name) }),
		Streams: map[string][]string{}}
	next.Leaving = slices.DeleteFunc(slices.Concat(l.Leaving, l.Names()), next.Has)
	for _, streams := range groups {
		p := newPlanner(next, streams)
		for _, stream := range streams {
			before, planned := l.Streams[stream]
			if !planned {
				before = actual[stream]
			}
			for _, name := range before {
				if next.Has(name) && len(next.Streams[stream]) < Replicas && p.fits(next.Streams[stream], name) {
					p.add(stream, name)
				}
			}
		}
		p.fill()
		for p.evenReplicas() || p.evenLeaders() { //nolint:revive // each call makes a step
		}
	}
	return next
}

type planner struct {
	*Layout
	streams   []string
	domain    map[string]Node // of each node
	perDomain int             // the fewest replicas of a stream that one domain must be allowed
	load      map[string]int
}

func newPlanner(l *Layout, streams []string) *planner {
	p := &planner{Layout: l, streams: streams, domain: map[string]Node{}, load: map[string]int{}}
	domains := map[Node]bool{}
	for _, n := range l.Nodes {
		d := n
		if n.Zone != "" {
			d.Name = ""
		}
		p.domain[n.Name], domains[d] = d, true
	}
	p.perDomain = max(Replicas+1-len(domains), 1)
	return p
}

// fits reports whether a node may join others that hold a stream.
func (p *planner) fits(others []string, name string) bool {
	same := 0
	for _, other := range others {
		if p.domain[other] == p.domain[name] {
			same++
		}
	}
	return same < p.perDomain && !slices.Contains(others, name)
}

func (p *planner) add(stream, name string) {
	p.Streams[stream] = append(p.Streams[stream], name)
	p.load[name]++
}

// emptiest returns the least loaded node that fits. There is one while the others are fewer than Replicas.
func (p *planner) emptiest(others []string) (best string) {
	for _, n := range p.Nodes {
		if p.fits(others, n.Name) && (best == "" || p.load[n.Name] < p.load[best]) {
			best = n.Name
		}
	}
	return best
}

func (p *planner) fill() {
	for _, stream := range p.streams {
		for len(p.Streams[stream]) < Replicas {
			p.add(stream, p.emptiest(p.Streams[stream]))
		}
	}
}

// evenReplicas makes the move that helps the most, and reports whether there was one. It prefers to move a follower.
func (p *planner) evenReplicas() bool {
	var place *string
	to, gain := "", 1
	for i := Replicas - 1; i >= 0; i-- {
		for _, stream := range p.streams {
			nodes := p.Streams[stream]
			if other := p.emptiest(slices.Delete(slices.Clone(nodes), i, i+1)); p.load[nodes[i]]-p.load[other] > gain {
				place, to, gain = &nodes[i], other, p.load[nodes[i]]-p.load[other]
			}
		}
	}
	if place != nil {
		p.load[*place]--
		p.load[to]++
		*place = to
	}
	return place != nil
}

// evenLeaders passes a lead along a chain of replicas to a node that has at least two fewer, and reports whether it could.
func (p *planner) evenLeaders() bool {
	leads := map[string][]string{}
	for _, stream := range p.streams {
		leads[p.Streams[stream][0]] = append(leads[p.Streams[stream][0]], stream)
	}
	var pass func(from string, under int, seen map[string]bool) bool
	pass = func(from string, under int, seen map[string]bool) bool {
		seen[from] = true
		for _, stream := range leads[from] {
			nodes := p.Streams[stream]
			for i, to := range nodes {
				if !seen[to] && (len(leads[to]) < under || pass(to, under, seen)) {
					nodes[0], nodes[i] = to, from
					return true
				}
			}
		}
		return false
	}
	return slices.ContainsFunc(p.Nodes, func(n Node) bool { return pass(n.Name, len(leads[n.Name])-1, map[string]bool{}) })
}
