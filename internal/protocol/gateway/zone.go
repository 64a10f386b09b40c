package gateway

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	attachRetry = 200 * time.Millisecond
	// attachAtLeast spaces the Welcomes that a client can bring about by reporting desyncs.
	attachAtLeast = time.Second
	// zoneSilence is how long frames may stay away before the peer looks for its zone again.
	zoneSilence = time.Second
	// maxEarly bounds the frames that are kept while a Welcome is on its way.
	maxEarly = 64
	// maxRedirects are followed at once. More mean that the player is between two zones, and the next
	// retry asks the main zone.
	maxRedirects = 4
)

// A subscription is the zone that the connection follows, and how far it has followed its frames.
type subscription struct {
	name    string        // empty for the main zone
	node    string        // where the zone was last seen
	offset  time.Duration // that node's clock less this one's
	epoch   protocol.Epoch
	frame   uint64
	frameAt time.Duration

	attaching bool
	attachID  uint32
	attachAt  time.Duration
	desync    *pb.Desync
	early     []*DecodedFrame // frames that came before the Welcome
	switching bool            // this zone has not welcomed the player yet
	redirects int
}

// switchTo forgets the last zone. The new attachID makes its answers void.
func (z *subscription) switchTo(name string) {
	z.name, z.switching, z.attachID = localName(name), true, z.attachID+1
	z.node, z.epoch, z.frame, z.early, z.desync = "", 0, 0, nil, nil
}

// attached takes the zone's Welcome, and returns the frames that came before it.
func (z *subscription) attached(now time.Duration, w *pb.Welcome, offset time.Duration) (early []*DecodedFrame) {
	early = z.early
	*z = subscription{name: z.name, node: w.Node, offset: offset, epoch: protocol.Epoch(w.Epoch), frame: w.Frame, frameAt: now, attachID: z.attachID, attachAt: z.attachAt}
	return early
}

func (z *subscription) isPast(f *DecodedFrame) bool {
	return protocol.Epoch(f.Epoch) < z.epoch || protocol.Epoch(f.Epoch) == z.epoch && f.Seq <= z.frame
}

func (z *subscription) isNext(f *DecodedFrame) bool {
	return !z.attaching && protocol.Epoch(f.Epoch) == z.epoch && f.Seq == z.frame+1
}

// keepEarly keeps a frame for after the next Welcome, and reports whether to ask for that now.
func (z *subscription) keepEarly(f *DecodedFrame) (attach bool) {
	firstOfEpoch := len(z.early) == 0 || f.Epoch > z.early[len(z.early)-1].Epoch
	z.early = append(z.early[max(0, len(z.early)+1-maxEarly):], f)
	return !z.attaching || firstOfEpoch && protocol.Epoch(f.Epoch) > z.epoch && z.epoch > 0
}

// localName returns a zone's name as FrameDecoder has it.
func localName(zone string) string {
	if zone == protocol.MainZone {
		return ""
	}
	return zone
}

// Seat returns the player's seat there.
func (p *PlayerConn) Seat() game.Seat { return p.client.seat }

// Player returns the player's name, and whether a Welcome has told it yet. A spectator's is empty.
func (p *PlayerConn) Player() (name string, known bool) {
	return p.client.player, p.client.spectator || p.client.player != ""
}

// visitor returns the player's number in a match of many zones, and else 0.
func (p *PlayerConn) visitor() uint32 {
	if p.pass.Zone == "" || p.pass.Seat == game.Nobody {
		return 0
	}
	return uint32(p.pass.Ticket)
}

func (p *PlayerConn) switchZone(name string) {
	p.zone.switchTo(name)
	p.relay.following, p.relay.asking, p.relay.id = false, false, p.relay.id+1
	p.entities.newest, p.interest.zonesChanged = nil, true
}

// redirect goes on to the zone that this one says the player is in.
func (p *PlayerConn) redirect(now time.Duration, a *pb.Attached) {
	if !protocol.ValidID(a.Redirect) {
		return
	}
	p.relayEvents(now, a.Relayed.GetEvents())
	if w := a.Welcome; w != nil && p.hello.Resumed && w.Visit >= p.hello.Visit && p.zone.name == localName(p.hello.Zone) {
		w.Visit = p.hello.Visit // a player may have come and gone again unawares, and its account goes on through that
		p.down.notify(&pb.Notice{Body: &pb.Notice_Departure{Departure: w}})
		p.transmit(now)
		p.hello = proto.CloneOf(p.hello)
		p.hello.LastEvent = max(p.hello.LastEvent, w.LastEvent)
		p.relay.tell(p.hello.Zone, w.LastEvent)
	}
	p.switchZone(a.Redirect)
	p.zone.redirects++
	if p.zone.redirects <= maxRedirects {
		p.attach(now, "")
	}
}

// stopped reports whether the connection needs nothing more of its zone.
func (p *PlayerConn) stopped() bool { return p.refused || p.delay.closing || p.relay.finish != nil }

// attach asks the zone for a Welcome. That one step repairs everything: a lost frame, a new epoch,
// a client whose state went wrong.
func (p *PlayerConn) attach(now time.Duration, node string) {
	if p.stopped() || p.relay.first || p.hello == nil {
		return
	}
	if !p.zone.attaching {
		p.zone.attachID++
	}
	p.zone.attaching, p.zone.attachAt = true, now
	if welcomed := p.client.welcomes > 0 && p.pass.Delay == 0 || p.client.final > 0; welcomed && p.rematch.nonce == p.pass.Nonce && !p.rematch.waiting {
		p.hello = proto.CloneOf(p.hello) // a zone may be holding it
		p.hello.HistoryFrom = p.client.final + 1
	}
	if len(p.relay.heard) > 0 {
		p.hello = proto.CloneOf(p.hello)
		p.hello.Heard = p.relay.position()
	}
	p.out.Attach(node, &pb.Attach{Id: p.zone.attachID, FiltersEvents: true, Nonce: p.rematch.nonce, Rematch: p.rematch.waiting, Seat: uint32(p.pass.Seat),
		Ticket: uint32(p.pass.Ticket), Hello: p.hello, Desync: p.zone.desync, Visitor: p.visitor(), SetupHash: p.client.setupHash})
}

// Reattach says that the zone may have moved, so a peer that is looking for it need not wait.
func (p *PlayerConn) Reattach(now time.Duration) {
	if p.zone.attaching {
		p.attach(now, "")
	}
}

// reattachIfDue repeats an Attach that has had no answer, and makes one when the zone has gone quiet.
func (p *PlayerConn) reattachIfDue(now time.Duration, desync *pb.Desync) {
	switch {
	case p.rematch.waiting:
		p.keepWaiting(now)
	case p.zone.attaching:
		if now-p.zone.attachAt >= attachRetry && (p.ration.waiting == 0 || p.hasRoom(p.ration.waiting)) {
			if p.zone.redirects > maxRedirects {
				p.switchZone(protocol.MainZone)
			}
			p.zone.redirects = 0
			p.attach(now, "")
		}
	case desync != nil && desync.Welcomes == p.client.welcomes && (p.firstReload(desync) || now-p.zone.attachAt >= attachAtLeast):
		if !desync.Reload {
			p.zone.desync = &pb.Desync{Tick: desync.Tick}
		}
		p.attach(now, p.zone.node)
	case now-p.zone.frameAt >= zoneSilence:
		p.attach(now, "")
	}
}

// Attached takes the zone's answer. It keeps the message, and changes it.
func (p *PlayerConn) Attached(now time.Duration, a *pb.Attached) {
	if AnswersRelay(a) && !p.refused && !p.delay.closing {
		p.mainAnswered(now, a)
		return
	}
	if p.stopped() || a.Id != 0 && (!p.zone.attaching || a.Id != p.zone.attachID) {
		return
	}
	if p.rematch.waiting {
		p.followRematch(now, a.Rematch)
		return
	}
	if a.Redirect != "" {
		p.redirect(now, a)
		return
	}
	w := a.Welcome
	if a.Id == 0 && a.Refusal != nil && w == nil {
		// An uplink does not name its match, so this may come from a later one with the same id. An attach does.
		if !p.zone.attaching {
			p.attach(now, "")
		}
		return
	}
	p.relayEvents(now, a.Relayed.GetEvents())
	if a.Refusal != nil {
		refuse := func(now time.Duration) { p.passRefusal(now, a) }
		if a.Refusal.Reason != protocol.Ended || !p.awaitOtherZones(now, a.Absent, refuse) {
			refuse(now)
		}
		return
	}
	offset, known := p.out.Offset(w.GetNode())
	if w.GetSpec() == nil || !known || protocol.Epoch(w.Epoch) < p.zone.epoch || w.Visit < p.client.visit {
		return
	}
	if p.ration.waiting = w.SizeVT(); !p.hasRoom(p.ration.waiting) { // it is asked for again
		return
	}
	p.ration.waiting = 0
	early := p.zone.attached(now, w, offset)
	p.interest.zonesChanged, p.client.setupHash = true, w.Setup.GetHash()
	if !p.spares.sent { // before the Welcome in the stream, so that a player who can act here outlives this node
		p.writeSpares(now, false)
	}
	if origin := protocol.Micros(w.Origin) - offset; p.pass.Delay > 0 {
		p.holdWelcome(now, a, origin)
	} else {
		p.welcome(now, w, origin)
	}
	if !p.relay.following {
		p.askMain(now)
	}
	for _, f := range early {
		p.follow(now, f)
	}
	p.transmit(now)
}

func (p *PlayerConn) passRefusal(now time.Duration, a *pb.Attached) {
	if p.pass.Delay > 0 && p.client.welcomes > 0 {
		p.hold(now, delayed{answer: a})
	} else {
		p.refuseAfterWelcome(now, a)
	}
}

// Frame takes the next frame of one of its Zones, and reports whether it keeps it. In steady play it
// keeps only those of zones that it is near.
func (p *PlayerConn) Frame(now time.Duration, f *DecodedFrame) (kept bool) {
	if f.Zone == "" && p.manyZones() {
		p.followMain(now, f)
	}
	if f.Zone != p.zone.name {
		return p.interest.keepNeighbour(f)
	}
	if p.follow(now, f) {
		p.transmit(now)
	}
	p.release(now)
	return p.entities.newest == f || p.pass.Delay > 0 || len(p.zone.early) > 0 || p.relay.finish != nil
}

func (p *PlayerConn) passFrame(now time.Duration, f *DecodedFrame) {
	if origin := protocol.Micros(f.Origin) - p.zone.offset; p.pass.Delay > 0 {
		p.hold(now, delayed{frame: f.Frame, origin: origin, size: f.SizeVT()})
	} else {
		p.forward(now, f, origin)
	}
}

func (p *PlayerConn) follow(now time.Duration, f *DecodedFrame) (forwarded bool) {
	switch {
	case p.stopped() || p.zone.isPast(f):
		return false
	// The frame that seals a departure is not passed on: what follows in it is not this player's history.
	case p.zone.isNext(f) && (p.visitor() == 0 || !slices.Contains(f.Departed, uint32(p.client.ticket))):
		if offset, known := p.out.Offset(p.zone.node); known {
			p.zone.offset = offset
		}
		p.zone.frame, p.zone.frameAt = f.Seq, now
		if f.Status.Phase == pb.Phase_PHASE_ENDED && p.awaitOtherZones(now, false, func(now time.Duration) { p.passFrame(now, f) }) {
			return false
		}
		p.passFrame(now, f)
		return true
	}
	if p.zone.keepEarly(f) {
		p.attach(now, f.Node)
	}
	return false
}
