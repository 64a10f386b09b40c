package core

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Rematch answers match.rematch. The new match takes the id of the old one, under a key that is made of that one's
// nonce, so a match has at most one rematch.
func (m *Matches) Rematch(ctx context.Context, _ string, r api.Ref) (api.Match, error) {
	nonce, err := api.ParseNonce(r.Nonce)
	if err != nil {
		return api.Match{}, err
	} else if nonce == 0 {
		return api.Match{}, api.Errorf(protocol.Invalid, "nonce: give that of the match that has ended, so that the request is safe to repeat")
	}
	old, err := m.calls.describe(ctx, r.ID, "", getOf(nonce))
	if err != nil {
		return api.Match{}, err
	}
	players := cmp.Or(old.Census, old.Roster)
	switch {
	case old.Status.GetPhase() != pb.Phase_PHASE_ENDED && m.stillOpen(ctx, old.Spec):
		return api.Match{}, api.Errorf(protocol.Conflict, "match %s has not ended", r.ID)
	case old.Status.GetPhase() != pb.Phase_PHASE_ENDED:
		return api.Match{}, api.Errorf(protocol.Unavailable, "match %s may have ended", r.ID)
	case old.Spec.Game == "":
		return api.Match{}, api.Errorf(protocol.Ended, "the settings of match %s were lost with its journal", r.ID)
	case slices.ContainsFunc(players.GetMembers(), (*pb.Member).GetDataOmitted):
		return api.Match{}, api.Fullf(protocol.LimitSize, "data: the players of match %s joined with more than the 256 KiB that a match of many zones keeps", r.ID)
	}
	spec := proto.CloneOf(old.Spec)
	spec.Previous, spec.Nonce, spec.Seed = nonce, m.random.Uint64(), m.newSeed()
	spec.UpgradedFrom, spec.UpgradedAt = nil, 0
	for _, z := range spec.Zones {
		z.Seed = nil
	}
	protocol.HideSeed(spec)
	spec.MinPlayers = min(spec.MinPlayers, uint32(max(len(players.GetMembers()), 1))) // it does not wait for those who have left
	return asMatch(m.create(ctx, &pb.Create{Spec: spec, RequestDigest: api.RematchDigest(nonce),
		Players: &pb.Roster{Members: players.GetMembers(), LastTicket: players.GetLastTicket(),
			Kicked: old.Roster.GetKicked(), Banned: old.Roster.GetBanned(), Removals: old.Roster.GetRemovals()}}, true))
}

// stillOpen confirms a zone's word that its match has not ended, since the zone may have been deposed.
func (m *Matches) stillOpen(ctx context.Context, spec *pb.Spec) bool {
	d, _ := m.calls.describe(ctx, spec.Match, "", confirmedGet)
	return d != nil && d.Spec.Nonce == spec.Nonce && d.Status.GetPhase() != pb.Phase_PHASE_ENDED
}
