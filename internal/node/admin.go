package node

import (
	"cmp"
	"context"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/cluster"
	"github.com/tickmesh/tickmesh/internal/journal"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// adminName is the actor that sends a node's players away: when another node asks it to drain, and
// while it is cut off.
const adminName = "admin"

func (n *Node) receiveAdmin(c actor.Context) {
	switch c.Message().(type) {
	case *actor.Started:
		go n.watchCutOff(n.life)
	case *pb.Drain:
		if n.cluster.Self().Status == cluster.Starting {
			c.Respond(&pb.Answer{Refusal: protocol.Refuse(protocol.Unavailable, "the node is still starting")})
			return
		}
		c.Respond(&pb.Answer{})
		n.beginDrain()
	}
}

func (s *service) status(context.Context, string, struct{}) (api.Cluster, error) {
	var status api.Cluster
	owned := s.owned()
	for _, m := range s.cluster.Members() {
		status.Nodes = append(status.Nodes, api.Node{Name: m.Name, Status: string(m.Status), Matches: len(owned[m.Address()]),
			Peers: m.Peers, Full: m.Full, UDP: m.UDP, HTTP: m.HTTP, Games: m.Games, Leads: m.Leads})
	}
	return status, nil
}

// owned returns the listings by the address of their owner.
func (s *service) owned() map[string][]cluster.Listing {
	owned := map[string][]cluster.Listing{}
	for _, l := range s.cluster.Listings() {
		if _, owner, ok := s.cluster.Find(l.Match); ok {
			owned[owner] = append(owned[owner], l)
		}
	}
	return owned
}

func (s *service) drainNode(ctx context.Context, _ string, r api.Drain) (api.Node, error) {
	for _, m := range s.cluster.Members() {
		if m.Name == r.Node {
			_, err := s.ask(ctx, actor.NewPID(m.Address(), adminName), &pb.Drain{})
			return api.Node{Name: m.Name, Status: string(cluster.Draining), Matches: m.Matches, Peers: m.Peers, UDP: m.UDP, HTTP: m.HTTP, Games: m.Games}, err
		}
	}
	return api.Node{}, api.Errorf(protocol.NotFound, "node: the cluster has no %.80q", r.Node)
}

// rebalance moves matches, one at a time, until no move makes the nodes more even or its time is up.
func (s *service) rebalance(ctx context.Context, _ string, _ struct{}) (api.Rebalanced, error) {
	result := api.Rebalanced{Moved: []api.Move{}}
	nodes := slices.DeleteFunc(s.cluster.Members(), func(m cluster.Member) bool { return m.Status != cluster.Ready })
	for _, move := range plan(nodes, s.owned()) {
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
