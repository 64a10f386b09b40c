package core

import (
	"context"
	"slices"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/cluster/balance"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Admin answers an operator's requests, and moves matches between nodes.
type Admin struct {
	env     *actors.Env
	cluster *cluster.Cluster
	calls   *caller

	reachable func(heard []string) bool // as in Config
}

// Drain answers node.drain.
func (a *Admin) Drain(ctx context.Context, _ string, r api.Drain) (api.Node, error) {
	for _, m := range a.cluster.Members() {
		if m.Name == r.Node {
			node := nodeOf(m, a.calls.count(ctx)[m.Address()])
			node.Status = string(membership.Draining)
			_, err := a.calls.ask(ctx, adminPID(m.Address()), &pb.Drain{})
			return node, err
		}
	}
	if slices.ContainsFunc(a.cluster.Lost(), named(r.Node)) {
		return api.Node{}, api.Errorf(protocol.Unavailable, "node %s has fallen silent", r.Node)
	}
	return api.Node{}, api.Errorf(protocol.NotFound, "node: the cluster has no %.80q", r.Node)
}

// Rebalance moves matches, one at a time, until no move makes the nodes more even or its time is up.
func (a *Admin) Rebalance(ctx context.Context, _ string, _ struct{}) (api.Rebalanced, error) {
	result := api.Rebalanced{Moved: []api.Move{}}
	for _, move := range balance.Plan(a.cluster.Ready(), a.cluster.Listings(), schema.Shard, true) {
		match, zone := protocol.SplitKey(move.Match)
		done := api.Move{Match: match, From: move.From.Name, To: move.To.Name}
		if zone != protocol.MainZone {
			done.Zone = zone
		}
		if err := a.move(ctx, move); move.Match == protocol.QueueKey {
			continue
		} else if err != nil {
			done.Error = err.Error()
			result.Failed = append(result.Failed, done)
		} else {
			result.Moved = append(result.Moved, done)
		}
	}
	return result, nil
}

// balance repairs the placement of matches without being asked.
func (a *Admin) balance(ctx context.Context) {
	clock := a.env.Scheduler
	b := balance.Balancer{Self: membership.NameOf(a.env.Self), Shard: schema.Shard}
	for ctx.Err() == nil {
		m, due := b.Next(clock.Now(), a.cluster.Ready(), a.cluster.Listings)
		if !due {
			clock.Sleep(ctx, balance.CheckEvery)
			continue
		}
		moving, cancel := clock.WithTimeout(ctx, protocol.RequestTimeout)
		err := a.move(moving, m)
		cancel()
		b.Tried(clock.Now(), m, err == nil)
		if err != nil {
			a.env.Log.Info("a match was not moved", "match", m.Match, "to", m.To.Name, "error", err)
		} else {
			a.env.Log.Info("moved a match", "match", m.Match, "from", m.From.Name, "to", m.To.Name)
		}
	}
}

// move hands a match over, and returns nil once it runs on the node that was meant.
func (a *Admin) move(ctx context.Context, m balance.Move) error {
	if !slices.ContainsFunc(a.cluster.Ready(), func(o membership.Member) bool { return o.Address() == m.To.Address() && !o.Full }) {
		return api.Errorf(protocol.Unavailable, "node %s is full, or out of service", m.To.Name)
	}
	for released := false; ctx.Err() == nil; a.env.Scheduler.Sleep(ctx, askAgain) {
		switch l, listed := a.cluster.Find(m.Match); {
		case !listed:
			if ended, _ := a.env.Concluded(ctx, m.Match); ended != nil { // otherwise it is between two nodes
				return over(ended)
			}
		case l.Owner == m.To.Address():
			return nil
		case l.Epoch != m.Epoch:
			return api.Errorf(protocol.Unavailable, "node %s did not take it, and it runs on %s", m.To.Name, membership.NameOf(l.Owner))
		case !released:
			_, err := a.calls.ask(ctx, actors.MatchPID(l.Owner, m.Match), moveTo(m.To.Address()))
			released = err == nil
		}
	}
	return api.Errorf(api.Timeout, "it has not reached node %s in time", m.To.Name)
}
