package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	tendEvery = 250 * time.Millisecond
	// gatherFor is the longest that a node's first new matches wait for other nodes to finish starting.
	gatherFor = 3 * time.Second
)

// gather keeps the first matches from all going to whichever node is ready first.
func (n *Node) gather(context.Context) error {
	n.gathered = make(chan struct{})
	starting := func(m membership.Member) bool { return m.Status == membership.Starting || m.UDP == "" }
	go func() {
		defer close(n.gathered)
		n.within(gatherFor, func(ctx context.Context) {
			for ctx.Err() == nil && slices.ContainsFunc(n.cluster.Members(), starting) {
				retry.Sleep(ctx, askAgain)
			}
		})
	}()
	return nil
}

// tend tells the cluster of this node's load, and the players of changes in the cluster.
func (n *Node) tend(ctx context.Context) {
	ticker := time.NewTicker(tendEvery)
	defer ticker.Stop()
	known := map[string]bool{}
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if err := n.cluster.Err(); err != nil {
			n.finish(err)
		}
		n.relieve()
		n.host.Watch(tendEvery)
		matches, peers, full := n.host.Len(), n.gateway.Len(), n.full() != ""
		n.cluster.Update(func(m *membership.Member) { m.Matches, m.Peers, m.Full = matches, peers, full })
		// A spare token that names a node which has gone still works. One that lacks a new node may
		// come to name none that is left.
		ready, news := map[string]bool{}, false
		for _, m := range n.readyMembers() {
			ready[m.UDP], news = true, news || !known[m.UDP]
		}
		if known = ready; news {
			n.gateway.Resupply(false)
		}
	}
}

// full says why the node takes no new match, if it does not.
func (n *Node) full() string {
	switch {
	case len(n.host.Matches()) >= n.config.MaxMatches:
		return fmt.Sprintf("node %s runs its limit of %d matches", n.config.Name, n.config.MaxMatches)
	case n.gateway.Len() >= n.config.MaxPeers:
		return fmt.Sprintf("node %s has its limit of %d connections", n.config.Name, n.config.MaxPeers)
	case n.strain.high.Load():
		return fmt.Sprintf("node %s has no CPU to spare", n.config.Name)
	}
	return ""
}

// admitMatch is asked once the new match has been counted.
func (n *Node) admitMatch() *pb.Refusal {
	if !n.ready.Load() {
		return protocol.Refuse(protocol.Unavailable, "the node is starting or draining")
	}
	if why := n.full(); why != "" {
		return protocol.Refuse(protocol.Full, why)
	}
	if n.host.Len() > n.config.MaxMatches {
		return protocol.Refuse(protocol.Full, fmt.Sprintf("node %s is starting the last of its %d matches", n.config.Name, n.config.MaxMatches))
	}
	return nil
}

func (n *Node) admitPeer(pass protocol.Pass) *pb.Refusal {
	if n.gateway.Len() < n.config.MaxPeers && (pass.Seat != game.Nobody || !n.strain.high.Load()) {
		return nil
	}
	n.env.Telemetry.Refusals.Inc(protocol.Full)
	return protocol.Refuse(protocol.Full, fmt.Sprintf("node %s has no room for another connection", n.config.Name))
}
