package view

import (
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// Candidates returns the nodes that may be offered a zone: those in service that have not fallen silent. Their slices
// and maps are shared.
func (v *View) Candidates(now time.Duration) (nodes []membership.Member) {
	nodes = make([]membership.Member, 0, len(v.sorted))
	for _, n := range v.byName() {
		if v.hears(now, n) && n.member.Status == membership.Ready {
			nodes = append(nodes, n.member)
		}
	}
	return nodes
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
