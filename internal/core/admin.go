package core

import (
	"context"
	"slices"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Admin answers an operator's requests.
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
			return node, a.askToDrain(ctx, m)
		}
	}
	if slices.ContainsFunc(a.cluster.Lost(), named(r.Node)) {
		return api.Node{}, api.Errorf(protocol.Unavailable, "node %s has fallen silent", r.Node)
	}
	return api.Node{}, api.Errorf(protocol.NotFound, "node: the cluster has no %.80q", r.Node)
}

// askToDrain repeats a refusal for a moment. In a rolling restart, the node may not have heard yet that the one before it is ready.
func (a *Admin) askToDrain(ctx context.Context, m membership.Member) error {
	clock := a.env.Scheduler
	for began := clock.Now(); ; {
		_, err := a.calls.ask(ctx, adminPID(m.Address()), &pb.Drain{})
		if api.Code(err) != protocol.Conflict || clock.Now()-began > newsWait || !clock.Sleep(ctx, askAgain) {
			return err
		}
	}
}

// Rebalance has every node give away the matches that are better off elsewhere.
func (a *Admin) Rebalance(ctx context.Context, _ string, _ struct{}) (api.Rebalanced, error) {
	nodes := slices.DeleteFunc(a.cluster.Ready(), func(m membership.Member) bool { return m.Cores == 0 }) // 0.1.0 would not answer
	moves := make([][]*pb.Moved, len(nodes))
	var asking scheduler.Group
	for i, m := range nodes {
		asking.Go(a.env.Scheduler, func() {
			ctx, giveUp := a.env.Scheduler.WithTimeout(ctx, rebalanceFor+askTimeout)
			defer giveUp()
			defer a.cluster.OnDeath(m.Address(), giveUp)()
			answer, err := request.Ask(ctx, a.env.System, a.env.Scheduler, adminPID(m.Address()), &pb.Rebalance{}, protocol.RequestTimeout)
			if moves[i] = answer.GetMoves(); err != nil {
				moves[i] = []*pb.Moved{{Error: "the node did not answer"}}
			}
		})
	}
	asking.Wait(a.env.Scheduler)
	result := api.Rebalanced{Moved: []api.Move{}}
	for i, m := range nodes {
		for _, move := range moves[i] {
			match, zone := protocol.SplitKey(move.Match)
			done := api.Move{Match: match, From: m.Name, To: move.To, Error: move.Error}
			if zone != protocol.MainZone {
				done.Zone = zone
			}
			if done.Error != "" {
				result.Failed = append(result.Failed, done)
			} else {
				result.Moved = append(result.Moved, done)
			}
		}
	}
	return result, nil
}
