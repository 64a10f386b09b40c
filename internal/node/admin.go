package node

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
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
		if n.cluster.Self().Status == membership.Starting {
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
func (n *Node) owned() map[string][]cluster.Listing {
	owned := map[string][]cluster.Listing{}
	for _, l := range n.cluster.Listings() {
		if _, owner, ok := n.cluster.Find(l.Match); ok {
			owned[owner] = append(owned[owner], l)
		}
	}
	return owned
}

func (s *service) drainNode(ctx context.Context, _ string, r api.Drain) (api.Node, error) {
	for _, m := range s.cluster.Members() {
		if m.Name == r.Node {
			_, err := s.ask(ctx, actor.NewPID(m.Address(), adminName), &pb.Drain{})
			return api.Node{Name: m.Name, Status: string(membership.Draining), Matches: m.Matches, Peers: m.Peers, UDP: m.UDP, HTTP: m.HTTP, Games: m.Games}, err
		}
	}
	if s.silent(named(r.Node)) {
		return api.Node{}, api.Errorf(protocol.Unavailable, "node %s has fallen silent", r.Node)
	}
	return api.Node{}, api.Errorf(protocol.NotFound, "node: the cluster has no %.80q", r.Node)
}
