package core

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// askTimeout is how long one try waits, since a message or its node may be lost.
	askTimeout     = time.Second
	measuringPause = 400 * time.Millisecond
	askAgain       = 25 * time.Millisecond
)

var errNoOwner = errors.New("it has no owner at the moment")

// A caller takes requests to the actors of any node.
type caller struct {
	env     *actors.Env
	cluster *cluster.Cluster
	host    *actors.Host
}

// ask sends one message to an actor. A refusal comes back as an *api.Error.
func (c *caller) ask(ctx context.Context, to *actor.PID, message any) (*pb.Answer, error) {
	answer, err := request.Ask(ctx, c.env.System, c.env.Scheduler, to, message, askTimeout)
	if err != nil {
		return nil, api.Errorf(protocol.Unavailable, "node %s did not answer", membership.NameOf(to.Address))
	}
	if r := answer.Refusal; r != nil {
		return nil, api.ErrorOf(r)
	}
	return answer, nil
}

// pauseAfter returns how long to wait before another try. Thousands of requests may be waiting for a node to measure its
// matches, and must not load it meanwhile.
func (c *caller) pauseAfter(why error) time.Duration {
	if api.LimitOf(why) == protocol.LimitMeasuring {
		return measuringPause + time.Duration(c.env.Scheduler.Random()%uint64(measuringPause))
	}
	return askAgain
}

// askOwner is ask for a zone. It gives up as soon as the zone's node is found dead.
func (c *caller) askOwner(ctx context.Context, l cluster.Listing, call any) (*pb.Answer, error) {
	ctx, giveUp := c.env.Scheduler.WithTimeout(ctx, askTimeout)
	defer giveUp()
	defer c.cluster.OnDeath(l.Owner, giveUp)()
	return c.ask(ctx, actors.MatchPID(l.Owner, l.Match), call)
}

// call takes a call to a zone, by default the main one, and follows the zone through handovers and failovers until ctx
// ends. Of a zone that is over it returns the last state, in place of an answer.
func (c *caller) call(ctx context.Context, match, zone string, call *pb.Call) (*pb.Answer, *master.State, error) {
	if err := cmp.Or(protocol.CheckID("id", match), protocol.CheckID("zone", cmp.Or(zone, protocol.MainZone))); err != nil {
		return nil, nil, api.Errorf(protocol.Invalid, "%v", err)
	}
	if call.Nonce == 0 && !call.GetGet() { // a zone that has been deposed may be an earlier match's
		call.Confirm = true
	}
	key := protocol.ZoneKey(match, zone)
	why, missed, asked := errNoOwner, 0, false
	for {
		if l, listed := c.cluster.Lookup(ctx, key); listed && c.cluster.Alive(l.Owner) {
			answer, err := c.askOwner(ctx, l, call)
			switch code := api.Code(err); {
			case asked && call.GetKick() != "" && code == protocol.NotFound:
				call = getOf(call.Nonce) // the try whose answer was lost may have removed the player
				continue
			case code == actors.OtherMatch:
				ended, err := c.earlierState(ctx, key, call.Nonce)
				return nil, ended, err
			case code != protocol.Unavailable:
				return answer, nil, err
			}
			why, asked = err, true
		} else {
			switch ended, err := c.env.Concluded(ctx, key); {
			case ended != nil:
				if ended, err := c.meant(ctx, ended, call); ended != nil || err != nil {
					return nil, ended, err
				}
			case errors.Is(err, schema.ErrNotFound) && key != match:
				if err := c.expect(ctx, match, zone); err != nil {
					return nil, nil, err
				}
			case errors.Is(err, schema.ErrNotFound):
				// A replica can lag behind a match that was made a moment ago, so it is asked twice.
				missed++
				if missed >= 2 && c.surelyAbsent(ctx, key, call) {
					return nil, nil, api.Errorf(protocol.NotFound, "there is no match %s", match)
				}
			case errors.Is(err, schema.ErrDamaged): // without its last record, no node can claim it
				return nil, nil, api.Errorf(protocol.Ended, "match %s is lost: %v", match, err)
			case err != nil && ctx.Err() == nil:
				why = err
			}
		}
		if !c.env.Scheduler.Sleep(ctx, c.pauseAfter(why)) {
			return nil, nil, api.Errorf(api.Timeout, "match %s has not answered: %v", match, why)
		}
	}
}

// surelyAbsent confirms that a match has no journal. That takes a write, which only a mere question goes without: a node
// that has just been frozen may be sure of its directory, and wrong.
func (c *caller) surelyAbsent(ctx context.Context, key string, call *pb.Call) bool {
	if call.GetGet() && !call.Confirm && c.cluster.Unlisted(key) {
		return true
	}
	_, err := c.env.Confirmed(ctx, key, 0)
	return errors.Is(err, schema.ErrNotFound)
}

// describe makes a call that a zone which is over answers too.
func (c *caller) describe(ctx context.Context, match, zone string, call *pb.Call) (*pb.Description, error) {
	answer, ended, err := c.call(ctx, match, zone, call)
	if ended != nil {
		return ended.Describe(), nil
	}
	return answer.GetMatch(), err
}

// callLive makes a call that a zone which is over refuses.
func (c *caller) callLive(ctx context.Context, match, zone string, call *pb.Call) (*pb.Answer, error) {
	answer, ended, err := c.call(ctx, match, zone, call)
	if ended != nil {
		return nil, over(ended)
	}
	return answer, err
}

// expect returns an error unless a zone that has no journal is about to be made.
func (c *caller) expect(ctx context.Context, match, zone string) error {
	answer, err := c.callLive(ctx, match, "", get)
	if err == nil && protocol.FindZone(answer.Match.Spec, zone) == nil {
		return api.Errorf(protocol.NotFound, "zone: match %s has no %s", match, zone)
	}
	return err
}

// A get is answered from a zone's memory, even while the store is down. Whoever acts on the answer has it confirmed.
var get, confirmedGet = getOf(0), &pb.Call{Confirm: true, Body: &pb.Call_Get{Get: true}}

func getOf(nonce uint64) *pb.Call { return &pb.Call{Nonce: nonce, Body: &pb.Call_Get{Get: true}} }

func describe(d *pb.Description) api.Match { return api.MatchOf(d, membership.NameOf(d.Node)) }

func over(ended *master.State) error {
	return api.Errorf(protocol.Ended, "match %s is over: %s", ended.Spec.Match, ended.Ending.GetDetail())
}
