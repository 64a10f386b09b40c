package actors

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// resendAfter is how long a batch of transfers waits for its acknowledgement.
	resendAfter = 150 * time.Millisecond
	// lookUpEvery spaces the reads of the journal of a zone that no node lists.
	lookUpEvery = time.Second
	// maxCreateFailures is how many tries, lookUpEvery apart, a zone gets to find a node.
	maxCreateFailures = 30
	// attachWait is how long an Attach waits for its player's transfer. By then the peer has asked again.
	attachWait = 250 * time.Millisecond
)

// A zoneRouter is the part of a zone that deals with the other zones of its match, and with players who arrive.
type zoneRouter struct {
	env    *Env
	life   context.Context
	key    string
	master *master.Master

	routes     []*route
	recipients []string
	lookUpAt   time.Duration
	attaches   []pendingAttach
}

// A route is the way to and from one other zone.
type route struct {
	zone      string
	sentAt    time.Duration
	unacked   bool       // the last batch has had no answer
	sender    *actor.PID // that waits for an acknowledgement
	lookingUp bool
	failures  int // of tries to create the zone
}

// A pendingAttach is one that cannot be answered yet.
type pendingAttach struct {
	attach *pb.Attach
	from   *actor.PID
	at     time.Duration
}

// zoneLookedUp is what has come of a look for a zone that no node lists.
type zoneLookedUp struct {
	zone    string
	gone    bool
	failure string // why it could not be created
}

func (r *zoneRouter) route(zone string) *route {
	i := slices.IndexFunc(r.routes, func(to *route) bool { return to.zone == zone })
	if i < 0 {
		i, r.routes = len(r.routes), append(r.routes, &route{zone: zone})
	}
	return r.routes[i]
}

// send gives the other zones the transfers that they lack, one batch to each at a time.
func (r *zoneRouter) send(c actor.Context, now time.Duration) {
	spec := r.master.State.Spec
	if spec.Zone == "" {
		return
	}
	r.recipients = r.master.Recipients(r.recipients[:0])
	for _, zone := range r.recipients {
		key, to := protocol.ZoneKey(spec.Match, zone), r.route(zone)
		if to.unacked && now-to.sentAt < resendAfter {
			continue
		}
		if node, _, listed := r.env.Directory.Owner(key); listed {
			to.unacked, to.sentAt = true, now
			c.Request(zonePID(node, key), r.master.TransfersFor(zone))
		}
	}
	if now < r.lookUpAt {
		return
	}
	r.lookUpAt = now + lookUpEvery
	// The main zone looks after all the others, and they after it.
	if protocol.SecondaryZone(spec) {
		r.lookUp(c, protocol.MainZone, nil)
		return
	}
	for _, other := range spec.Zones {
		if other.Name != protocol.MainZone {
			r.lookUp(c, other.Name, other)
		}
	}
}

func (r *zoneRouter) receiveTransfers(c actor.Context, now time.Duration, batch *pb.Post) {
	accepted := r.master.ReceiveTransfers(now, batch)
	if accepted {
		r.route(batch.From).sender = c.Sender()
		c.Respond(r.master.AckFor(batch.From)) // the last one may have been lost
	}
}

func (r *zoneRouter) receiveAck(c actor.Context, now time.Duration, ack *pb.Posted) {
	accepted := r.master.ReceiveAck(ack)
	if accepted {
		r.route(ack.From).unacked = false
		r.retryAttaches(c, now)
	}
}

// stored tells the zones that have sent transfers how many are now in the journal.
func (r *zoneRouter) stored(c actor.Context, now time.Duration) {
	for _, from := range r.routes {
		if from.sender != nil {
			c.Send(from.sender, r.master.AckFor(from.zone))
			if r.master.AckIsCurrent(from.zone) {
				from.sender = nil
			}
		}
	}
	r.retryAttaches(c, now)
}

// attach answers a peer. It keeps the Attach of a player who is between zones, so that a change of zone waits for no retry.
func (r *zoneRouter) attach(c actor.Context, now time.Duration, a *pb.Attach) {
	reply := r.master.Attach(now, a)
	if reply != nil {
		if a.Desync != nil {
			r.env.Log.Warn("a client's state differs from the zone's, and is being replaced", "match", r.key, "seat", a.Seat, "tick", a.Desync.Tick)
		}
		c.Respond(reply)
		return
	}
	r.expireAttaches(now)
	if a.Visitor != 0 && len(r.attaches) < protocol.MaxPlayers {
		r.attaches = append(r.attaches, pendingAttach{a, c.Sender(), now})
	}
}

func (r *zoneRouter) expireAttaches(now time.Duration) {
	r.attaches = slices.DeleteFunc(r.attaches, func(p pendingAttach) bool { return now-p.at > attachWait })
}

func (r *zoneRouter) retryAttaches(c actor.Context, now time.Duration) {
	r.expireAttaches(now)
	r.attaches = slices.DeleteFunc(r.attaches, func(p pendingAttach) bool {
		reply := r.master.Attach(now, p.attach)
		if reply != nil {
			c.Send(p.from, reply)
		}
		return reply != nil
	})
}

// lookUp finds out whether a zone that no node lists is between owners, over, or yet to be created. The main zone,
// which has its settings, then creates it.
func (r *zoneRouter) lookUp(c actor.Context, zone string, settings *pb.Zone) {
	spec, to := r.master.State.Spec, r.route(zone)
	key := protocol.ZoneKey(spec.Match, zone)
	if _, _, listed := r.env.Directory.Owner(key); listed || to.lookingUp {
		return
	}
	to.lookingUp = true
	// To create a zone again, whose journal is lost, would double all that it began with.
	mayCreate := settings != nil && r.master.State.Ending == nil && !r.master.HasHeardFrom(zone)
	r.env.background(r.life, c.Self(), func() any {
		ctx, cancel := r.env.Scheduler.WithTimeout(r.life, protocol.RequestTimeout)
		defer cancel()
		result, store := zoneLookedUp{zone: zone}, r.env.Journal
		switch tail, err := store.Tail(ctx, ZoneID(key)); {
		case err == nil && !ofEarlierMatch(tail, spec):
			result.gone = tail.Closed
		case errors.Is(err, schema.ErrDamaged): // without its last record, no node can claim it
			result.gone = true
		case err != nil && !errors.Is(err, schema.ErrNotFound):
		case mayCreate:
			result.failure = r.create(protocol.ZoneSpec(spec, settings))
		default:
			tail, err := store.Confirmed(ctx, ZoneID(key), spec.Nonce)
			result.gone = errors.Is(err, schema.ErrNotFound) || err == nil && tail.Closed
		}
		return result
	})
}

// create has a node make a zone, and returns why none did. It runs in the background.
func (r *zoneRouter) create(spec *pb.Spec) (failure string) {
	node, ok := r.env.Directory.Place(spec)
	if !ok {
		return "every node that has its game is full or draining"
	}
	answer, err := request.Ask(r.life, r.env.System, r.env.Scheduler, HostPID(node), &pb.Create{Spec: spec}, protocol.RequestTimeout)
	if err != nil {
		return err.Error()
	}
	return answer.GetRefusal().GetDetail()
}

func (r *zoneRouter) lookedUp(m zoneLookedUp) {
	to := r.route(m.zone)
	to.lookingUp = false
	if m.gone {
		r.master.ZoneGone(m.zone)
	}
	if m.failure == "" || r.life.Err() != nil {
		return
	}
	to.failures++
	if to.failures == 1 {
		r.env.Log.Warn("a zone cannot be made yet, and its players wait", "match", r.key, "zone", m.zone, "why", m.failure)
	} else if to.failures >= maxCreateFailures {
		r.master.End(protocol.EndFull, "zone "+m.zone+" could not be made: "+m.failure)
	}
}
