package core

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// countWithin is short, since programs poll cluster.status to follow a drain or a failure.
	countWithin = 500 * time.Millisecond
	maxPools    = 100
)

// count asks every node what it runs, and returns the answers by address.
func (c *caller) count(ctx context.Context) map[string]*pb.Listed {
	sources := c.askCounts(ctx)
	return tally(sources, c.hearsay(sources))
}

func (c *caller) askCounts(ctx context.Context) []*source {
	ctx, cancel := c.env.Scheduler.WithTimeout(ctx, countWithin)
	defer cancel()
	sources := c.sources()
	for _, s := range sources {
		s.query = new(pb.ListQuery)
	}
	c.askAll(ctx, sources)
	return sources
}

// tally counts a node that has not answered from the directory. In a large cluster only a part of that is here, so the
// node is left out if it has lately had more zones than that part names.
func tally(sources []*source, hearsay []*pb.Description) map[string]*pb.Listed {
	counts := map[string]*pb.Listed{}
	for _, d := range hearsay {
		if counts[d.Node] == nil {
			counts[d.Node] = new(pb.Listed)
		}
		n := counts[d.Node]
		n.Zones++
		if !protocol.SecondaryZone(d.Spec) {
			n.Matches++
		}
	}
	for _, s := range sources {
		if s.answer != nil {
			counts[s.Address()] = s.answer
		} else if int(counts[s.Address()].GetZones()) < s.Matches {
			delete(counts, s.Address())
		}
	}
	return counts
}

// Status answers cluster.status.
func (a *Admin) Status(ctx context.Context, _ string, _ struct{}) (status api.Cluster, _ error) {
	counts, members := a.calls.count(ctx), a.cluster.Members()
	for _, m := range members {
		status.Nodes = append(status.Nodes, nodeOf(m, counts[m.Address()]))
	}
	for _, m := range a.cluster.Lost() {
		if !slices.ContainsFunc(members, named(m.Name)) && !slices.Contains(status.Lost, m.Name) {
			status.Lost = append(status.Lost, m.Name)
		}
	}
	status.NoQuorum = !a.reachable(a.cluster.Heard())
	return status, nil
}

func nodeOf(m membership.Member, count *pb.Listed) api.Node {
	return api.Node{Name: m.Name, Status: string(m.Status), Domain: m.Zone, Region: m.Region, Cores: m.Cores, CPU: m.CPU, Seats: m.Seats, Limit: string(m.Limit),
		Matches: int(count.GetMatches()), Zones: int(count.GetZones()), Uncounted: count == nil && m.Matches > 0,
		Peers: m.Peers, Full: m.Full, Queue: count.GetQueue(), UDP: m.UDP, HTTP: m.HTTP, Games: m.Games, Leads: m.Leads}
}

// Pools returns the pools in which tickets wait, from the queue on the node with a name.
func (a *Admin) Pools(ctx context.Context, node string) (pools []api.Pool, _ error) {
	members := a.cluster.Members()
	i := slices.IndexFunc(members, named(node))
	if i < 0 {
		return nil, api.Errorf(protocol.Unavailable, "node %s has fallen silent", node)
	}
	answer, err := a.calls.ask(ctx, actors.MatchPID(members[i].Address(), protocol.QueueKey), &pb.ListQuery{Limit: maxPools})
	for _, l := range answer.GetListed().GetPools() {
		p := l.GetPool()
		pools = append(pools, api.Pool{ID: fmt.Sprintf("%016x", p.GetId()), Game: p.GetGame(), Version: p.GetVersion(), Teams: int(p.GetTeams()),
			TeamSize: int(p.GetTeamSize()), Tickets: int(l.Tickets), Players: int(l.Players), Waited: l.Waited / 1000})
	}
	return pools, err
}
