package node

import (
	"cmp"
	"context"
	"slices"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/cluster"
	"github.com/tickmesh/tickmesh/internal/journal"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// rebalance moves matches, one at a time, until no move makes the nodes more even or its time is up.
func (s *service) rebalance(ctx context.Context, _ string, _ struct{}) (api.Rebalanced, error) {
	result := api.Rebalanced{Moved: []api.Move{}}
	for _, move := range plan(s.readyMembers(), s.owned()) {
		match, zone := protocol.SplitKey(move.match)
		done := api.Move{Match: match, From: move.from.Name, To: move.to.Name}
		if zone != protocol.MainZone {
			done.Zone = zone
		}
		err := ctx.Err()
		if err == nil {
			_, _, err = s.callZone(ctx, match, zone, &pb.Call{Body: &pb.Call_Move{Move: move.to.Address()}})
		}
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
	from, to cluster.Member
}

// plan first takes matches off a node that leads their journal, where one death would cost an owner
// and an election at once. Then it evens out the counts.
func plan(nodes []cluster.Member, owned map[string][]cluster.Listing) (moves []move) {
	count := map[string]int{}
	for _, m := range nodes {
		count[m.Name] = len(owned[m.Address()])
	}
	leads := func(m cluster.Member, l cluster.Listing) bool {
		return slices.Contains(m.Leads, journal.Shard(l.Match))
	}
	for moved, stay := true, map[string]bool{}; moved; {
		moved = false
		for _, from := range nodes {
			for _, l := range owned[from.Address()] {
				heirs := slices.DeleteFunc(slices.Clone(nodes), func(m cluster.Member) bool {
					return m.Name == from.Name || m.Full || !m.Has(l.Game, l.Version) || leads(m, l)
				})
				if len(heirs) == 0 || stay[l.Match] {
					continue
				}
				to := slices.MinFunc(heirs, func(a, b cluster.Member) int { return cmp.Compare(count[a.Name], count[b.Name]) })
				if leads(from, l) || count[from.Name] > count[to.Name]+1 {
					count[from.Name]--
					count[to.Name]++
					moves, moved, stay[l.Match] = append(moves, move{l.Match, from, to}), true, true
					break
				}
			}
		}
	}
	return moves
}
