package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

const (
	// placedFor is how long a placement counts as load unless the node's own figure shows it sooner.
	placedFor = 2 * time.Second
	// peersPerMatch connected players weigh as much as one match.
	peersPerMatch = 8
)

// Place returns the nodes that can take a new match, best first: those that do not keep its journal shard,
// so that one death does not cost both an owner and an election, and then the least loaded. The first is
// counted as having taken it. An empty version is any; except holds names or addresses.
func (v *View) Place(now time.Duration, game, version string, shard int, except []string) []membership.Member {
	var fit []*node
	for _, n := range v.sorted {
		m := n.member
		n.placed = slices.DeleteFunc(n.placed, func(at time.Duration) bool { return now-at > placedFor })
		if !n.dead && (n == v.self || now-n.heard < deadAfter) && m.Status == membership.Ready && !m.Full && m.Has(game, version) &&
			!slices.Contains(except, m.Name) && !slices.Contains(except, n.address) {
			fit = append(fit, n)
		}
	}
	load := func(n *node) int {
		return (max(n.member.Matches, len(n.entries))+len(n.placed))*peersPerMatch + n.member.Peers
	}
	slices.SortFunc(fit, func(a, b *node) int {
		return cmp.Or(
			cmp.Compare(count(a.member.Keeps(shard)), count(b.member.Keeps(shard))),
			cmp.Compare(load(a), load(b)),
			// Nodes break ties differently, so that they do not all pick the same one.
			cmp.Compare(tieBreak(v.self.address, a), tieBreak(v.self.address, b)),
		)
	})
	members := make([]membership.Member, len(fit))
	for i, n := range fit {
		members[i] = n.member.Clone()
	}
	if len(fit) > 0 {
		fit[0].placed = append(fit[0].placed, now)
	}
	return members
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
