package view

import (
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// Candidates returns the nodes that may be offered a zone: those in service that have not fallen silent.
func (v *View) Candidates(now time.Duration) (nodes []membership.Member) {
	for _, n := range v.sorted {
		if !n.dead && (n == v.self || now-n.heard < deadAfter) && n.member.Status == membership.Ready {
			nodes = append(nodes, n.member.Clone())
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
