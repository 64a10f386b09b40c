package node

import (
	"cmp"
	"context"
	"slices"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// rebalance moves matches, one at a time, until no move makes the nodes more even or its time is up.
func (s *service) rebalance(ctx context.Context, _ string, _ struct{}) (api.Rebalanced, error) {
	result := api.Rebalanced{Moved: []api.Move{}}
	for _, move := range plan(s.readyMembers(), s.owned(), true) {
		match, zone := protocol.SplitKey(move.match)
		done := api.Move{Match: match, From: move.from.Name, To: move.to.Name}
		if zone != protocol.MainZone {
			done.Zone = zone
		}
		err := s.move(ctx, move)
		if err != nil {
			done.Error = err.Error()
			result.Failed = append(result.Failed, done)
		} else {
			result.Moved = append(result.Moved, done)
		}
	}
	return result, nil
}

type move struct {
	match    string
	epoch    protocol.Epoch
	from, to membership.Member
}

// move hands a match over, and returns nil once it runs on the node that was meant.
func (n *Node) move(ctx context.Context, m move) error {
	if !slices.ContainsFunc(n.readyMembers(), func(o membership.Member) bool { return o.Address() == m.to.Address() && !o.Full }) {
		return api.Errorf(protocol.Unavailable, "node %s is full, or out of service", m.to.Name)
	}
	for released := false; ctx.Err() == nil; retry.Sleep(ctx, askAgain) {
		switch l, owner, listed := n.cluster.Find(m.match); {
		case !listed:
			if past, _ := actors.Concluded(ctx, n.env.Scheduler, n.env.Journal, m.match); past != nil { // otherwise it is between two nodes
				return over(past)
			}
		case owner == m.to.Address():
			return nil
		case l.Epoch != m.epoch:
			return api.Errorf(protocol.Unavailable, "node %s did not take it, and it runs on %s", m.to.Name, membership.NameOf(owner))
		case !released:
			_, err := n.ask(ctx, actors.MatchPID(owner, m.match), &pb.Call{Body: &pb.Call_Move{Move: m.to.Address()}})
			released = err == nil
		}
	}
	return api.Errorf(api.Timeout, "it has not reached node %s in time", m.to.Name)
}

// plan first takes matches off a node that keeps their journal, where one death would cost an owner
// and an election at once. Then it evens out the counts, if asked to. The resting matches stay where they are.
func plan(nodes []membership.Member, owned map[string][]cluster.Listing, even bool, resting ...string) (moves []move) {
	count := map[string]int{}
	for _, m := range nodes {
		count[m.Name] = len(owned[m.Address()])
	}
	stay := map[string]bool{}
	for _, match := range resting {
		stay[match] = true
	}
	// next moves one match of a node, if any is better off elsewhere.
	next := func(from membership.Member, even bool) bool {
		for _, l := range owned[from.Address()] {
			shard := journal.Shard(l.Match)
			if stay[l.Match] || !even && !from.Keeps(shard) {
				continue
			}
			heirs := slices.DeleteFunc(slices.Clone(nodes), func(m membership.Member) bool {
				return m.Name == from.Name || m.Full || !m.Has(l.Game, l.Version) || m.Keeps(shard)
			})
			if len(heirs) == 0 {
				continue
			}
			to := slices.MinFunc(heirs, func(a, b membership.Member) int { return cmp.Compare(count[a.Name], count[b.Name]) })
			if from.Keeps(shard) || count[from.Name] > count[to.Name]+1 {
				count[from.Name]--
				count[to.Name]++
				moves, stay[l.Match] = append(moves, move{l.Match, l.Epoch, from, to}), true
				return true
			}
		}
		return false
	}
	for _, evening := range []bool{false, even} {
		for moved := true; moved; {
			moved = false
			for _, from := range nodes {
				moved = next(from, evening) || moved
			}
		}
	}
	return moves
}
