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
	key := api.KeyOf(digest)
	current, err := m.calls.describe(ctx, id, "", get)
	if err == nil && key != "" && !bytes.Equal(current.Roster.GetRequestDigest(), digest) {
		// A zone that has been deposed may not know that its match has ended, or that later ones have had its id.
		current, err = m.calls.describe(ctx, id, "", confirmedGet)
	}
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
	sameKey := func(e schema.Earlier) bool { return key != "" && api.KeyOf(e.Request) == key }
	switch ended := current.Status.GetPhase() == pb.Phase_PHASE_ENDED; {
	case slices.ContainsFunc(append(before, schema.Earlier{Request: current.Roster.GetRequestDigest()}), sameKey):
		return nil, api.Errorf(protocol.Conflict, "match %s was made with this key already, and with other settings", id)
	case request.Spec.Previous != 0 && request.Spec.Previous != current.Spec.Nonce:
		return nil, api.Errorf(protocol.Conflict, "another match has taken the id %s", id)
	case !ended && key != "":
		return nil, api.Errorf(protocol.Conflict, "match %s exists already, and has not ended", id)
	case !ended:
		return nil, api.Errorf(protocol.Conflict, "match %s exists already, with other settings", id)
	case key == "":
		return nil, api.Errorf(protocol.Conflict, "match %s exists already, with other settings; it has ended, so a request with a new key can use its id again", id)
	}
	// A zone that is still open would be taken for one of the new match.
	for _, zone := range append([]*pb.Zone{{Name: protocol.MainZone}}, current.Spec.Zones...) {
		ended, err := m.env.Concluded(ctx, protocol.ZoneKey(id, zone.Name))
		if ended == nil && !errors.Is(err, schema.ErrNotFound) {
			return nil, api.Errorf(protocol.Unavailable, "the earlier match %s is still ending", id)
		}
	}
	request.Succeeds = &current.Spec.Nonce
	return nil, nil
}

// meant returns the state that a call is for, given what seems to be the last closed journal of its zone. It returns
// nil for a zone that is open after all, or that the match has yet to make again.
func (c *caller) meant(ctx context.Context, ended *master.State, call *pb.Call) (*master.State, error) {
	spec, nonce := ended.Spec, call.Nonce
	if spec.Nonce == nonce || spec.Nonce == 0 {
		return ended, nil
	}
	current := spec.Nonce
	if protocol.SecondaryZone(spec) {
		main, err := c.describe(ctx, spec.Match, "", &pb.Call{Confirm: call.Confirm, Body: get.Body})
		if err != nil {
			return nil, err
		}
		current = cmp.Or(main.Spec.Nonce, spec.Nonce)
	} else if nonce == 0 && (call.Confirm || !c.cluster.Unlisted(spec.Match)) {
		ended, _ = c.env.Confirmed(ctx, spec.Match, 0) // the caller asks again
		return ended, nil
	}
	switch {
	case nonce != 0 && nonce != current:
		return c.earlierState(ctx, protocol.KeyOf(spec), nonce)
	case spec.Nonce == current:
		return ended, nil
	}
	return nil, c.expect(ctx, spec.Match, spec.Zone)
}

// earlierState reads a zone of a match whose id a later one seems to have taken.
func (c *caller) earlierState(ctx context.Context, key string, nonce uint64) (*master.State, error) {
	switch ended, err := c.env.Confirmed(ctx, key, nonce); {
	case ended != nil:
		return ended, nil
	case errors.Is(err, schema.ErrNotFound) || errors.Is(err, schema.ErrDamaged):
		return nil, api.Errorf(protocol.Ended, "another match has the id %s, and the one with the nonce %x is not kept", key, nonce)
	case err != nil:
		return nil, api.Errorf(protocol.Unavailable, "the earlier match %s cannot be read: %v", key, err)
	}
	return nil, api.Errorf(protocol.Unavailable, "an earlier match with the id %s has answered for this one", key)
}
