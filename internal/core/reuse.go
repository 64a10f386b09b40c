package core

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// earlier answers a request whose id some match has already. If the same request made that match, or one that had
// the id before, it returns that one. If the request may take the id over, it notes so in the request, and
// returns no match and no error.
func (m *Matches) earlier(ctx context.Context, request *pb.Create) (*pb.Description, error) {
	id, digest := request.Spec.Match, request.RequestDigest
	current, err := m.calls.describe(ctx, id, "", get)
	if err != nil || bytes.Equal(current.Roster.GetRequestDigest(), digest) {
		return current, err
	}
	before, err := m.env.Journal.Earlier(ctx, actors.ZoneID(id))
	if err != nil {
		return nil, api.Errorf(protocol.Unavailable, "the earlier matches with the id cannot be read: %v", err)
	}
	if i := slices.IndexFunc(before, func(e schema.Earlier) bool { return bytes.Equal(e.Request, digest) }); i >= 0 {
		ended, err := m.calls.earlierState(ctx, id, before[i].Nonce)
		if err != nil {
			return nil, err
		}
		return ended.Describe(), nil
	}
	key := api.KeyOf(digest)
	sameKey := func(e schema.Earlier) bool { return key != "" && api.KeyOf(e.Request) == key }
	switch ended := current.Status.GetPhase() == pb.Phase_PHASE_ENDED; {
	case slices.ContainsFunc(append(before, schema.Earlier{Request: current.Roster.GetRequestDigest()}), sameKey):
		return nil, api.Errorf(protocol.Conflict, "match %s was made with this key already, and with other settings", id)
	case !ended && key != "" && !m.stillOpen(ctx, id):
		return nil, api.Errorf(protocol.Unavailable, "the earlier match %s may have ended", id)
	case !ended && key != "":
		return nil, api.Errorf(protocol.Conflict, "match %s exists already, and has not ended", id)
	case !ended:
		return nil, api.Errorf(protocol.Conflict, "match %s exists already, with other settings", id)
	case key == "":
		return nil, api.Errorf(protocol.Conflict, "match %s exists already, with other settings; it has ended, so a request with a new key can use its id again", id)
	}
	// A zone that is still open would be taken for one of the new match.
	for _, zone := range append([]*pb.Zone{{Name: protocol.MainZone}}, current.Spec.Zones...) {
		ended, err := actors.Concluded(ctx, m.env.Scheduler, m.env.Journal, protocol.ZoneKey(id, zone.Name))
		if ended == nil && !errors.Is(err, schema.ErrNotFound) {
			return nil, api.Errorf(protocol.Unavailable, "the earlier match %s is still ending", id)
		}
	}
	request.Succeeds = &current.Spec.Nonce
	return nil, nil
}

// stillOpen confirms a zone's word that its match has not ended, since the zone may have been deposed.
func (m *Matches) stillOpen(ctx context.Context, id string) bool {
	ctx, cancel := m.env.Scheduler.WithTimeout(ctx, askTimeout)
	defer cancel()
	return m.env.Journal.StillOpen(ctx, actors.ZoneID(id))
}

// meant returns the state that a call with a nonce, or none, is for, given the last closed journal of its zone.
// It returns nil for a zone that the match has yet to make again.
func (c *caller) meant(ctx context.Context, ended *master.State, nonce uint64) (*master.State, error) {
	spec := ended.Spec
	if spec.Nonce == nonce || spec.Nonce == 0 {
		return ended, nil
	}
	current := spec.Nonce
	if protocol.SecondaryZone(spec) {
		answer, main, err := c.call(ctx, spec.Match, "", get)
		if err != nil {
			return nil, err
		}
		current = answer.GetMatch().GetSpec().GetNonce()
		if main != nil {
			current = cmp.Or(main.Spec.Nonce, spec.Nonce)
		}
	}
	switch {
	case nonce != 0 && nonce != current:
		return c.earlierState(ctx, protocol.KeyOf(spec), nonce)
	case spec.Nonce == current:
		return ended, nil
	}
	return nil, c.expect(ctx, spec.Match, spec.Zone)
}

// earlierState is actors.EarlierState, with the API's errors.
func (c *caller) earlierState(ctx context.Context, key string, nonce uint64) (*master.State, error) {
	ended, err := actors.EarlierState(ctx, c.env.Journal, key, nonce)
	switch {
	case errors.Is(err, schema.ErrNotFound) && c.env.Forgotten(ctx, key, nonce):
		return nil, api.Errorf(protocol.Ended, "another match has the id %s, and the one with the nonce %x is not kept", key, nonce)
	case err != nil:
		return nil, api.Errorf(protocol.Unavailable, "the earlier match %s cannot be read: %v", key, err)
	}
	return ended, nil
}
