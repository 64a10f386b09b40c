package node

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

const (
	balanceEvery = 250 * time.Millisecond
	// calmFor without a node coming or going comes before any move. A rolling restart goes on sooner, and its
	// next drain would only move the matches again.
	calmFor = 3 * time.Second
	// waryFor takes its place after a node that seemed dead has come back without a restart. The machines or the
	// network are then in trouble, and moves would add to it.
	waryFor = 30 * time.Second
	// reviewEvery is how often a cluster in which nothing changes is checked.
	reviewEvery = 10 * time.Second
	// restFor is how long a match stays after an attempt to move it, whether or not that worked.
	restFor = 30 * time.Second
	maxGone = 64
)

// A balancer decides when matches move without being asked. It keeps them apart from their journals always, but
// evens out the counts only after a node has come or gone. Matches that end leave the counts uneven all the
// time, and new matches level that at no cost to any player. It reads no clock.
type balancer struct {
	nodes      []string // addresses
	gone       []string // the last addresses to have left
	next, wary time.Duration
	uneven     bool
	rests      map[string]time.Duration // until when, by match
}

// see takes in the nodes in service, and reports whether they are the same as before.
func (b *balancer) see(now time.Duration, nodes []membership.Member) (same bool) {
	var addresses []string
	for _, m := range nodes {
		addresses = append(addresses, m.Address())
	}
	if slices.Equal(addresses, b.nodes) {
		return true
	}
	if slices.ContainsFunc(addresses, func(a string) bool { return slices.Contains(b.gone, a) }) {
		b.wary = now + waryFor
	}
	b.gone = slices.DeleteFunc(append(b.gone, b.nodes...), func(a string) bool { return slices.Contains(addresses, a) })
	b.gone = b.gone[max(len(b.gone)-maxGone, 0):]
	b.nodes, b.next, b.uneven = addresses, max(now+calmFor, b.wary), true
	return false
}

// moves returns the moves that are due.
func (b *balancer) moves(now time.Duration, nodes []membership.Member, owned func() map[string][]cluster.Listing) []move {
	if !b.see(now, nodes) || now < b.next {
		return nil
	}
	maps.DeleteFunc(b.rests, func(_ string, until time.Duration) bool { return now >= until })
	moves := plan(nodes, owned(), b.uneven, slices.Collect(maps.Keys(b.rests))...)
	b.next = now + reviewEvery
	b.uneven = b.uneven && len(moves)+len(b.rests) > 0
	return moves
}

func (b *balancer) tried(now time.Duration, m move) {
	if b.rests == nil {
		b.rests = map[string]time.Duration{}
	}
	b.rests[m.match] = now + restFor
}

// balance repairs the placement of matches. Only the first node by name acts, so that no two plans cross.
func (n *Node) balance(ctx context.Context) {
	var b balancer
	for retry.Sleep(ctx, balanceEvery) {
		nodes := n.readyMembers()
		if len(nodes) < 2 || nodes[0].Name != n.config.Name {
			b.see(n.env.Scheduler.Now(), nodes)
			continue
		}
		for _, m := range b.moves(n.env.Scheduler.Now(), nodes, n.owned) {
			if ctx.Err() != nil || !b.see(n.env.Scheduler.Now(), n.readyMembers()) {
				break
			}
			moving, cancel := context.WithTimeout(ctx, protocol.RequestTimeout)
			err := n.move(moving, m)
			cancel()
			b.tried(n.env.Scheduler.Now(), m)
			if err != nil {
				n.env.Log.Info("a match was not moved", "match", m.match, "to", m.to.Name, "error", err)
				break // the others would stand still for nothing too
			}
			n.env.Log.Info("moved a match", "match", m.match, "from", m.from.Name, "to", m.to.Name)
		}
	}
}
