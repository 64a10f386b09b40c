package gateway

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// relayID marks the id of an Attach that asks the main zone for key events.
	relayID = 1 << 31
	// awaitMainFor is the longest that the end of a match waits for the other zones' last key events.
	awaitMainFor = time.Minute
)

// A relay passes the key events of a match's other zones on to the client. It takes them from the main zone's frames, and
// asks that zone for them when it has missed some. While the client is not attached to a zone it rests, or it would
// overtake that zone's own events.
type relay struct {
	// The client has each zone's events up to the higher of these two.
	heard []uint64 // as in Hello
	told  map[string]uint64
	zones []string // those of heard

	following bool   // the client has what is for it, up to last
	last      uint64 // as the main zone numbers them
	over      bool   // no event follows that

	asking  bool
	id      uint32
	askedAt time.Duration

	first  bool                    // a new session waits to learn where it begins
	finish func(now time.Duration) // tells the client of the end, which waits for the last events
	endAt  time.Duration
	absent bool // the zone that has told of the end does not have the player, and so not all of its events
}

// AnswersRelay reports whether a zone's answer is to an Attach with Relay set.
func AnswersRelay(a *pb.Attached) bool { return a.Id&relayID != 0 }

func (p *PlayerConn) manyZones() bool { return p.pass.Zone != "" }

func (r *relay) tell(zone string, seq uint64) {
	if r.told == nil {
		r.told = map[string]uint64{}
	}
	r.told[zone] = max(r.told[zone], seq)
}

// position returns Hello.Heard.
func (r *relay) position() []uint64 {
	heard := slices.Clone(r.heard)
	for i := range min(len(heard), len(r.zones)) {
		heard[i] = max(heard[i], r.told[r.zones[i]])
	}
	return heard
}

func (p *PlayerConn) askMain(now time.Duration) {
	if r := &p.relay; p.manyZones() && !p.refused && !p.delay.closing {
		r.asking, r.askedAt = true, now
		p.out.Attach("", &pb.Attach{Id: relayID | r.id, Nonce: p.rematch.nonce, Seat: spectatorSeat, Relay: true, Listener: p.visitor(),
			Hello: &pb.Hello{Heard: r.position()}})
	}
}

func (p *PlayerConn) relayRests() bool {
	r := &p.relay
	return !r.first && r.finish == nil && (p.zone.attaching || p.zone.switching || p.client.leftAt != 0)
}

// askMainIfDue repeats a question that has had no answer.
func (p *PlayerConn) askMainIfDue(now time.Duration) {
	switch r := &p.relay; {
	case r.finish != nil && now-r.endAt > awaitMainFor:
		p.finish(now)
	case (r.asking || r.finish != nil) && now-r.askedAt >= attachRetry && !p.relayRests():
		p.askMain(now)
	}
}

// mainAnswered takes the main zone's answer. One without Relayed is from a match that is gone or no longer has the
// player, or from a node of 0.1.0.
func (p *PlayerConn) mainAnswered(now time.Duration, a *pb.Attached) {
	r := &p.relay
	if a.Id != relayID|r.id || !r.asking {
		return
	}
	r.id, r.asking, r.following = r.id+1, false, a.Relayed != nil && !p.relayRests()
	if r.following {
		r.zones, r.last, r.over = a.Relayed.Zones, a.LastEvent, a.Over
		p.beginRelay(a.Relayed)
		own := cmp.Or(p.zone.name, protocol.MainZone)
		p.relayEvents(now, slices.DeleteFunc(a.Relayed.Events, func(e *pb.Event) bool { return e.Zone == own && !r.absent }))
	}
	if r.finish != nil && p.client.welcomes == 0 { // without a Welcome, only the main zone knows which events are for this client
		r.following = false
	}
	if r.first {
		r.first = false
		p.attach(now, "")
	} else if r.finish != nil && (a.Over || a.Relayed == nil) {
		p.finish(now)
	}
	p.transmit(now)
}

// beginRelay tells a client where it begins, if the main zone has said so.
func (p *PlayerConn) beginRelay(from *pb.Relayed) {
	r := &p.relay
	if len(from.Heard) == 0 || len(from.Heard) != len(from.Zones) || r.finish != nil {
		return
	}
	if i := slices.Index(from.Zones, cmp.Or(p.zone.name, protocol.MainZone)); i >= 0 && !r.first {
		from.Heard[i] = 0 // it has begun there already
	}
	r.heard = from.Heard
	p.down.notify(&pb.Notice{Body: &pb.Notice_Relayed{Relayed: &pb.Relayed{Zones: from.Zones, Heard: r.position()}}})
}

// relayEvents sends events that are ForPlayerElsewhere.
func (p *PlayerConn) relayEvents(now time.Duration, events []*pb.Event) {
	if len(events) == 0 {
		return
	}
	for _, e := range events {
		p.relay.tell(e.Zone, e.Seq)
	}
	if n := (&pb.Notice{Body: &pb.Notice_Relayed{Relayed: &pb.Relayed{Events: events}}}); p.pass.Delay > 0 {
		p.hold(now, delayed{notice: n, size: n.SizeVT()})
	} else {
		p.down.notify(n)
	}
}

// followMain takes a frame of the main zone. A final event is the same in every epoch, so only its number matters.
func (p *PlayerConn) followMain(now time.Duration, f *DecodedFrame) {
	r := &p.relay
	if p.refused || p.delay.closing || p.relayRests() || r.first {
		return
	}
	var events []*pb.Event
	for _, e := range f.Events {
		if !r.following || e.Seq != r.last+1 {
			continue
		}
		r.last, r.over = e.Seq, e.Kind == protocol.EventEnded
		if zone, _ := protocol.Origin("", e); (localName(zone) != p.zone.name || r.absent) && p.client.listener.HearsAnywhere(e) {
			events = append(events, protocol.ForPlayerElsewhere("", e))
		}
	}
	p.relayEvents(now, events)
	switch {
	case r.finish != nil && r.following && r.over:
		p.finish(now)
	case !r.asking && (f.LastEvent > r.last || f.LastEvent > 0 && !r.following):
		p.askMain(now)
	case len(events) > 0:
		p.transmit(now)
	}
}

// awaitOtherZones reports whether the end of the match must wait, since it is the client's last key event. If so, it
// calls finish later.
func (p *PlayerConn) awaitOtherZones(now time.Duration, absent bool, finish func(now time.Duration)) bool {
	r := &p.relay
	if !p.manyZones() || !p.hello.GetResumed() || r.following && r.over && !absent {
		return false
	}
	r.finish, r.endAt, r.absent = finish, now, absent
	r.following = r.following && !absent && !p.zone.attaching
	p.askMain(now)
	return true
}

func (p *PlayerConn) finish(now time.Duration) {
	finish := p.relay.finish
	p.relay.finish, p.relay.asking = nil, false
	finish(now)
	p.transmit(now)
}
