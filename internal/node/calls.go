package node

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// askPatience is how long one try waits, since a message or its node may be lost.
	askPatience = time.Second
	askAgain    = 25 * time.Millisecond
)

// ask sends one message to an actor. A refusal comes back as an *api.Error.
func (n *Node) ask(ctx context.Context, to *actor.PID, message any) (*pb.Answer, error) {
	return n.askUntil(ctx, to, message, nil)
}

func (n *Node) askUntil(ctx context.Context, to *actor.PID, message any, gone <-chan struct{}) (*pb.Answer, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-gone:
			cancel()
		case <-ctx.Done():
		}
	}()
	answer, err := request.Ask(ctx, n.env.System, n.env.Scheduler, to, message, askPatience)
	if err != nil {
		return nil, api.Errorf(protocol.Unavailable, "node %s did not answer", membership.NameOf(to.Address))
	}
	if r := answer.Refusal; r != nil {
		return nil, &api.Error{Code: r.Reason, Message: r.Detail}
	}
	return answer, nil
}

// call takes a call to a match, following it through handovers and failovers until ctx ends. Of a
// match that is over it returns the past, in place of an answer.
func (n *Node) call(ctx context.Context, match string, c *pb.Call) (*pb.Answer, *master.State, error) {
	return n.callZone(ctx, match, "", c)
}

// callZone is call for any zone of a match. With no name, that is the main one.
func (n *Node) callZone(ctx context.Context, match, zone string, c *pb.Call) (*pb.Answer, *master.State, error) {
	if err := cmp.Or(protocol.CheckID("id", match), protocol.CheckID("zone", cmp.Or(zone, protocol.MainZone))); err != nil {
		return nil, nil, api.Errorf(protocol.Invalid, "%v", err)
	}
	key := protocol.ZoneKey(match, zone)
	why, missed, asked := "it has no owner at the moment", 0, false
	for {
		_, owner, listed := n.cluster.Find(key)
		if listed && n.cluster.Alive(owner) {
			answer, err := n.askUntil(ctx, actors.MatchPID(owner, key), c, n.cluster.Death(owner))
			if asked && c.GetKick() != "" && api.Code(err) == protocol.NotFound {
				c = getOf(c.Nonce) // the try whose answer was lost may have removed the player
				continue
			}
			if api.Code(err) == actors.OtherMatch {
				past, err := n.earlierPast(ctx, key, c.Nonce)
				return nil, past, err
			}
			if api.Code(err) != protocol.Unavailable {
				return answer, nil, err
			}
			why, asked = err.Error(), true
		} else if past, err := actors.Concluded(ctx, n.env.Scheduler, n.env.Journal, key); past != nil {
			if past, err = n.meant(ctx, past, c.Nonce); past != nil || err != nil {
				return nil, past, err
			}
		} else if errors.Is(err, journal.ErrNotFound) && key != match {
			if err := n.expect(ctx, match, zone); err != nil {
				return nil, nil, err
			}
		} else if errors.Is(err, journal.ErrNotFound) {
			// A replica can lag behind a match that was made a moment ago, so it is asked twice.
			if missed++; missed == 2 {
				return nil, nil, api.Errorf(protocol.NotFound, "there is no match %s", match)
			}
		} else if errors.Is(err, journal.ErrDamaged) { // without its last record, no node can claim it
			return nil, nil, api.Errorf(protocol.Ended, "match %s is lost: %v", match, err)
		} else if err != nil && ctx.Err() == nil {
			why = err.Error()
		}
		if !retry.Sleep(ctx, askAgain) {
			return nil, nil, api.Errorf(api.Timeout, "match %s has not answered: %s", match, why)
		}
	}
}

// expect returns an error unless a zone that has no journal is about to be made.
func (n *Node) expect(ctx context.Context, match, zone string) error {
	answer, past, err := n.call(ctx, match, get)
	switch {
	case past != nil:
		return over(past)
	case err == nil && protocol.FindZone(answer.Match.Spec, zone) == nil:
		return api.Errorf(protocol.NotFound, "zone: match %s has no %s", match, zone)
	}
	return err
}

var get = getOf(0)

func getOf(nonce uint64) *pb.Call { return &pb.Call{Nonce: nonce, Body: &pb.Call_Get{Get: true}} }

func describe(d *pb.Description) api.Match { return api.MatchOf(d, membership.NameOf(d.Node)) }

func over(past *master.State) error {
	return api.Errorf(protocol.Ended, "match %s is over: %s", past.Spec.Match, past.Ending.GetDetail())
}
