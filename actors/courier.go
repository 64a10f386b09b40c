package actors

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// postAgain is how long a Post waits for its answer.
	postAgain = 150 * time.Millisecond
	// seekEvery spaces the reads of the journal of a zone that no node lists.
	seekEvery = time.Second
	// maxTroubles is how many tries, seekEvery apart, a zone gets to find a node.
	maxTroubles = 30
	// parkFor is how long an Attach waits for its player's mail to arrive. By then the peer has asked again.
	parkFor = 250 * time.Millisecond
)

// A courier is the part of a zone that deals with the other zones of its match.
type courier struct {
	routes     map[string]*route
	addressees []string
	roundAt    time.Duration
	parked     []parked
}

// A route is the way to and from one other zone.
type route struct {
	postedAt time.Duration
	awaited  bool       // the last Post has had no answer
	sender   *actor.PID // that waits for a receipt
	seeking  bool
	troubles int // tries to make the zone that have failed
}

// parked is an Attach for a player who is on the way to another zone.
type parked struct {
	*pb.Attach
	from *actor.PID
	at   time.Duration
}

// sought is what has come of a look for a zone that no node lists.
type sought struct {
	zone    string
	gone    bool
	trouble string
}

func (z *zone) route(zone string) *route {
	if z.routes == nil {
		z.routes = map[string]*route{}
	}
	if z.routes[zone] == nil {
		z.routes[zone] = new(route)
	}
	return z.routes[zone]
}

// post sends what the other zones lack, one Post to each at a time.
func (z *zone) post(c actor.Context, now time.Duration) {
	spec := z.master.State.Spec
	if spec.Zone == "" {
		return
	}
	z.addressees = z.master.Recipients(z.addressees[:0])
	for _, to := range z.addressees {
		key, r := protocol.ZoneKey(spec.Match, to), z.route(to)
		if r.awaited && now-r.postedAt < postAgain {
			continue
		}
		if node, _, listed := z.Directory.Owner(key); listed {
			r.awaited, r.postedAt = true, now
			c.Request(zonePID(node, key), z.master.TransfersFor(to))
		}
	}
	if now < z.roundAt {
		return
	}
	// The main zone looks after all the others, and they after it.
	if z.roundAt = now + seekEvery; protocol.SecondaryZone(spec) {
		z.seek(protocol.MainZone, nil)
		return
	}
	for _, other := range spec.Zones {
		if other.Name != protocol.MainZone {
			z.seek(other.Name, other)
		}
	}
}

func (z *zone) take(c actor.Context, now time.Duration, p *pb.Post) {
	if !z.master.ReceiveTransfers(now, p) {
		return
	}
	z.route(p.From).sender = c.Sender()
	c.Respond(z.master.AckFor(p.From)) // the last one may have been lost
}

// acknowledge tells those who have posted how much is now in the journal.
func (z *zone) acknowledge(c actor.Context) {
	for from, r := range z.routes {
		if r.sender != nil {
			c.Send(r.sender, z.master.AckFor(from))
			if z.master.AckIsCurrent(from) {
				r.sender = nil
			}
		}
	}
}

func (z *zone) posted(c actor.Context, now time.Duration, r *pb.Posted) {
	if !z.master.ReceiveAck(r) {
		return
	}
	z.route(r.From).awaited = false
	z.unpark(c, now)
}

func (z *zone) unpark(c actor.Context, now time.Duration) {
	z.parked = slices.DeleteFunc(z.parked, func(p parked) bool {
		if now-p.at > parkFor {
			return true
		}
		reply := z.master.Attach(now, p.Attach)
		if reply != nil {
			c.Send(p.from, reply)
		}
		return reply != nil
	})
}

// park keeps a visitor's Attach that cannot be answered yet, so that a change of zone waits for no retry.
func (z *zone) park(from *actor.PID, now time.Duration, a *pb.Attach) {
	z.parked = slices.DeleteFunc(z.parked, func(p parked) bool { return now-p.at > parkFor })
	if a.Visitor != 0 && len(z.parked) < protocol.MaxPlayers {
		z.parked = append(z.parked, parked{a, from, now})
	}
}

// seek finds out whether a zone that no node lists is between owners, over, or yet to be made. The
// main zone, which has its settings, then makes it.
func (z *zone) seek(zone string, unmade *pb.Zone) {
	spec, r := z.master.State.Spec, z.route(zone)

	key := protocol.ZoneKey(spec.Match, zone)
	if _, _, listed := z.Directory.Owner(key); listed || r.seeking {
		return
	}
	r.seeking = true
	// To make a zone again, whose journal is lost, would double all that it began with.
	makeable := unmade != nil && z.master.State.Ending == nil && !z.master.HasHeardFrom(zone)
	go func() {
		ctx, cancel := context.WithTimeout(z.life, protocol.RequestTimeout)
		defer cancel()
		result := sought{zone: zone}
		switch tail, err := z.Journal.Tail(ctx, ZoneID(key)); {
		case err == nil && !ofEarlierMatch(tail, spec):
			result.gone = tail.Closed
		case err == nil && makeable:
			result.trouble = z.found(protocol.ZoneSpec(spec, unmade))
		case err == nil:
			result.gone, _ = z.Journal.Latest(ctx, tail) // the next round asks again
		case errors.Is(err, journal.ErrDamaged): // without its last record, no node can claim it
			result.gone = true
		case !errors.Is(err, journal.ErrNotFound):
		case !makeable:
			result.gone = z.Journal.Absent(ctx, ZoneID(key))
		default:
			result.trouble = z.found(protocol.ZoneSpec(spec, unmade))
		}
		z.System.Root.Send(z.self, result)
	}()
}

// found has a node make a zone, and returns why none did.
func (z *zone) found(spec *pb.Spec) (trouble string) {
	node, ok := z.Directory.Place(spec)
	if !ok {
		return "every node that has its game is full or draining"
	}
	answer, err := Ask(z.System, HostPID(node), &pb.Create{Spec: spec}, protocol.RequestTimeout)
	if err != nil {
		return err.Error()
	}
	return answer.GetRefusal().GetDetail()
}

func (z *zone) sought(m sought) {
	r := z.route(m.zone)
	if r.seeking = false; m.gone {
		z.master.ZoneGone(m.zone)
	}
	if m.trouble == "" {
		return
	}
	if r.troubles++; r.troubles == 1 {
		z.Log.Warn("a zone cannot be made yet, and its players wait", "match", z.key, "zone", m.zone, "why", m.trouble)
	} else if r.troubles >= maxTroubles {
		z.master.End(protocol.EndFull, "zone "+m.zone+" could not be made: "+m.trouble)
	}
}
