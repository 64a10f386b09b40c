package core

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const reportEvery = 250 * time.Millisecond

// Load decides whether the node has room for another match or connection, and tells the cluster.
type Load struct {
	env     *actors.Env
	cluster *cluster.Cluster
	host    *actors.Host
	gateway *actors.Gateway

	name                 string
	maxMatches, maxPeers int
	overloaded           atomic.Bool
}

// SetOverloaded says whether the node is short of CPU. While it is, it sheds what can be shed.
func (l *Load) SetOverloaded(on bool) {
	was := l.overloaded.Swap(on)
	if on != was {
		l.gateway.Shed(on)
	}
	if on && !was {
		l.env.Log.Warn("the node is short of CPU: it takes no new matches or spectators, and sends fewer entities")
	}
}

// report tells the cluster of this node's load, and the players of new nodes.
func (l *Load) report(ctx context.Context) {
	known := map[string]bool{}
	for l.env.Scheduler.Sleep(ctx, reportEvery) {
		matches, peers, full := l.host.Len(), l.gateway.Len(), l.full() != ""
		l.cluster.Update(func(m *membership.Member) { m.Matches, m.Peers, m.Full = matches, peers, full })
		// A spare token that names a node which has gone still works. One that lacks a new node may
		// come to name none that is left.
		ready, news := map[string]bool{}, false
		for _, m := range l.cluster.Ready() {
			ready[m.UDP], news = true, news || !known[m.UDP]
		}
		known = ready
		if news {
			l.gateway.Resupply(false)
		}
	}
}

// full says why the node takes no new match, if it does not.
func (l *Load) full() string {
	switch {
	case l.host.Running() >= l.maxMatches:
		return fmt.Sprintf("node %s runs its limit of %d matches", l.name, l.maxMatches)
	case l.gateway.Len() >= l.maxPeers:
		return fmt.Sprintf("node %s has its limit of %d connections", l.name, l.maxPeers)
	case l.overloaded.Load():
		return fmt.Sprintf("node %s has no CPU to spare", l.name)
	}
	return ""
}

// admitMatch is asked by the host actor, once it has counted the new match.
func (l *Load) admitMatch() *pb.Refusal {
	if !inService(l.cluster.Self()) {
		return protocol.Refuse(protocol.Unavailable, "the node is starting or draining")
	}
	if why := l.full(); why != "" {
		return protocol.Refuse(protocol.Full, why)
	}
	if l.host.Len() > l.maxMatches {
		return protocol.Refuse(protocol.Full, fmt.Sprintf("node %s is starting the last of its %d matches", l.name, l.maxMatches))
	}
	return nil
}

func (l *Load) admitPeer(pass protocol.Pass) *pb.Refusal {
	if l.gateway.Len() < l.maxPeers && (pass.Seat != game.Nobody || !l.overloaded.Load()) {
		return nil
	}
	l.env.Telemetry.Refusals.Inc(protocol.Full)
	return protocol.Refuse(protocol.Full, fmt.Sprintf("node %s has no room for another connection", l.name))
}
