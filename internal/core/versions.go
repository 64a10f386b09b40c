package core

import (
	"cmp"
	"context"
	"slices"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// version returns the version of a game that a new match gets, given the one that its request names, if any.
func (m *Matches) version(game, wanted string) (string, error) {
	if pushed, err := m.games.pushedVersion(game, wanted); pushed != "" || err != nil {
		return pushed, err
	}
	has := func(node membership.Member) bool { return node.Has(game, wanted) }
	members := m.games.offered(m.cluster.Members(), game, wanted != "")
	switch {
	case slices.ContainsFunc(members, has):
		return cmp.Or(wanted, defaultVersion(members, game)), nil
	case slices.ContainsFunc(m.games.offered(m.cluster.Lost(), game, wanted != ""), has):
		return "", api.Errorf(protocol.Unavailable, "every node that has %s has fallen silent", game)
	case m.games.isBehind():
		return "", errRegistryUnread
	}
	var games, versions []string
	for _, node := range members {
		versions = append(versions, node.Games[game]...)
		for name := range node.Games {
			games = append(games, name)
		}
	}
	slices.Sort(games)
	slices.Sort(versions)
	if len(versions) > 0 {
		return "", api.Errorf(protocol.Invalid, "version: no node has %s in version %.80q; there are %q", game, wanted, slices.Compact(versions))
	}
	return "", api.Errorf(protocol.Invalid, "game: no node has %q; there are %q", game, slices.Compact(games))
}

// defaultVersion is the first version, in the order of the oldest node, that all nodes with the game have. So it changes
// once in a rolling upgrade, at its end, and any node can take a new match over. If the nodes have no version in common,
// it is the newest node's first, since the others are on their way out. Some node must have the game.
func defaultVersion(members []membership.Member, game string) string {
	nodes := slices.DeleteFunc(slices.Clone(members), func(m membership.Member) bool { return len(m.Games[game]) == 0 })
	if slices.ContainsFunc(nodes, inService) {
		nodes = slices.DeleteFunc(nodes, func(m membership.Member) bool { return !inService(m) })
	}
	slices.SortStableFunc(nodes, func(a, b membership.Member) int { return cmp.Compare(a.Started, b.Started) })
	for _, version := range nodes[0].Games[game] {
		if !slices.ContainsFunc(nodes, func(m membership.Member) bool { return !slices.Contains(m.Games[game], version) }) {
			return version
		}
	}
	return nodes[len(nodes)-1].Games[game][0]
}

// canRun reports whether a node has exactly a match's version, which may be empty, and knows all its settings.
func canRun(node membership.Member, spec *pb.Spec) bool {
	revised := spec.StartTimeout > 0 || spec.NoShowEnds || spec.SeatHold != 0 || spec.Previous != 0
	return slices.Contains(node.Games[spec.Game], spec.GameVersion) && (node.Revision > 0 || !revised)
}

// callRevised is callLive for what a node of version 0.1.0 would ignore. Such a node's description has no admission.
func (c *caller) callRevised(ctx context.Context, match, what string, call *pb.Call) (*pb.Description, error) {
	answer, err := c.callLive(ctx, match, "", call)
	if err == nil && answer.Match.GetAdmission() == pb.Admission_ADMISSION_UNSPECIFIED {
		return nil, api.Errorf(protocol.Unavailable, "%s: match %s runs on node %s, whose version of tickmesh does not have that", what, match, membership.NameOf(answer.Match.GetNode()))
	}
	return answer.GetMatch(), err
}

// holdSeats gives all of a party a seat in a match, or none of them.
func (c *caller) holdSeats(ctx context.Context, match string, nonce uint64, party *pb.Party) (*pb.Description, error) {
	return c.callRevised(ctx, match, "party", &pb.Call{Nonce: nonce, Body: &pb.Call_Party{Party: party}})
}
