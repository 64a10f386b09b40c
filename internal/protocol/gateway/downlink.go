package gateway

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/compact"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// keepAlive is the longest that a player who is heard goes without a packet, so that silence
	// means a dead gateway or link, and never just a quiet zone.
	keepAlive = 50 * time.Millisecond
	// maxBurst bounds the packets that go out for one frame, or in answer to one payload.
	maxBurst = 24
	// maxBacklog is how far a player may fall behind, beyond its Welcome, before the connection is
	// closed. It then comes back to a new Welcome.
	maxBacklog = 1 << 20
	// downHead is what a Down takes beside its bytes fields, at most.
	downHead = 80
)

// A downlink packs the reliable stream, entities and pongs into packets for the player.
type downlink struct {
	out         Driver
	client      *clientState
	stream      protocol.StreamSender
	withheld    bool // nothing new of the stream is sent yet
	welcomeSize int
	levelEnd    uint64 // where in the stream the last level ends
	sentAt      time.Duration
	pong        pb.Pong
	pinged      bool
	packer      compact.Packer
	work        *Workspace
}

func (d *downlink) notify(n *pb.Notice) { d.stream.Write(&pb.Update{Notice: n}) }

// sendingLevel reports whether the player has yet to acknowledge a level. A match does not start without it.
func (d *downlink) sendingLevel() bool { return d.stream.Acknowledged() < d.levelEnd }

func (p *PlayerConn) welcome(now time.Duration, w *pb.Welcome, origin time.Duration) {
	p.offerModule(w)
	p.welcomeMoved(now, w)
	moved := p.client.welcomes > 0 && w.Visit != p.client.visit
	rematch := p.pass.Nonce != p.rematch.nonce
	p.pass.Nonce = p.rematch.nonce
	if p.visitor() != 0 {
		p.client.seat, p.client.ticket, p.client.visit = game.Seat(w.Seat), protocol.Ticket(w.Ticket), w.Visit
	}
	p.client.welcome(w, origin)
	p.up.forwarded, w.Origin = w.AcceptedActions, origin.Microseconds()
	p.interest.welcome(now, w, moved)
	p.entities.welcome(now, w, moved || rematch)
	entries, _ := protocol.ParseEntries(nil, game.Tick(w.Shown), w.Entries)
	var own []byte
	for i := range entries {
		if p.client.track(&entries[i]) {
			p.up.forwarded = max(p.up.forwarded, p.client.actions)
		}
		own = p.client.appendOwn(own, w.Shown, &entries[i])
	}
	if w.Spec.StateReplication {
		w.Entries = own
	}
	p.traces.forgetAfter(p.up.forwarded)
	p.draws = draws{from: game.Tick(w.Shown) + 2}
	// From now on the client is one that has been welcomed, and has these events.
	p.setLastEvent(w.LastEvent)
	p.down.notify(&pb.Notice{Body: &pb.Notice_Welcome{Welcome: w}})
	p.down.welcomeSize, p.ration.bulkEnd = w.SizeVT(), p.streamEnd()
	if len(w.Setup.GetLevel()) > 0 {
		p.down.levelEnd = p.streamEnd()
	}
	if rematch { // after the Welcome, so that no client has a token of a match that it does not know
		p.writeSpares(now, false)
	}
	if mesh := p.mesh(); mesh != nil {
		mesh.Welcomed(now, w)
	}
}

// setLastEvent replaces the hello, which a zone may be holding, by that of a client that has these key events.
func (p *PlayerConn) setLastEvent(lastEvent uint64) {
	if p.manyZones() {
		p.relay.tell(p.client.spec.Zone, lastEvent)
	}
	p.hello = &pb.Hello{Version: p.hello.Version, Session: p.hello.Session, Games: p.hello.Games, Resumed: true,
		LastEvent: lastEvent, Zone: p.client.spec.Zone, Visit: p.client.visit}
}

func (p *PlayerConn) mesh() MeshDriver {
	if !p.client.spec.GetMesh() || p.refused || p.pass.Seat == game.Nobody {
		return nil
	}
	mesh, _ := p.out.(MeshDriver)
	return mesh
}

// SendMesh sends the player a message for the mesh, of at most protocol.MaxMesh bytes. It may be lost.
func (p *PlayerConn) SendMesh(_ time.Duration, message []byte) {
	if len(message) > 0 && len(message) <= protocol.MaxMesh && !p.refused {
		p.out.ToPlayer(protocol.Marshal(nil, &pb.Down{Mesh: message}))
	}
}

// forward writes a frame to the stream, as its difference from the one before.
func (p *PlayerConn) forward(now time.Duration, f *DecodedFrame, origin time.Duration) {
	c, d, u := &p.client, &p.down, &p.work.update
	*u = pb.Update{Skipped: int32(f.Shown-c.shown) - 1, Unsealed: f.Shown - f.Sealed, Entries: f.Entries, Events: u.Events[:0]}
	own := d.work.buffer[:0]
	for i := range f.History {
		e := &f.History[i]
		if c.track(e) {
			p.up.forwarded = max(p.up.forwarded, c.actions) // it may have gone through the player's last gateway
			p.traces.shown(now, origin, c.actions, e, f, p.out)
		}
		own = c.appendOwn(own, f.Shown, e)
	}
	d.work.buffer = own
	p.takeDraws(f)
	if c.spec.StateReplication {
		u.Entries, p.entities.newest = own, nil
		if f.HasWorld {
			p.entities.newest = f
		}
	} else if f.Sealed != c.sealed {
		d.work.hash, u.Hash = f.Hash, &d.work.hash
	}
	if f.Final != c.final {
		d.work.unfinal, u.Unfinal = f.Shown-f.Final, &d.work.unfinal
	}
	last := p.hello.LastEvent
	for _, e := range f.Events {
		// A client that runs the game makes its own cosmetic events.
		if e.Seq > last && protocol.OwnEvent(c.spec.Zone, e) && c.listener.Hears(e) || e.Seq == 0 && c.spec.StateReplication && c.mayHear(f, e) {
			u.Events = append(u.Events, protocol.ForPlayer(e))
		}
		last = max(last, e.Seq)
	}
	u.Events = c.appendCosmetic(u.Events, f)
	if d.withheld { // the player's last connection brings the cosmetic events, which have no numbers to tell a repeat by
		u.Events = slices.DeleteFunc(u.Events, func(e *pb.Event) bool { return e.Seq == 0 })
	}
	if last != p.hello.LastEvent {
		p.setLastEvent(last)
	}
	if f.Status != c.status && !f.Status.EqualVT(c.status) {
		c.status, u.Status, u.Origin = f.Status, f.Status, origin.Microseconds()
	}
	c.origin, c.shown, c.sealed, c.final = origin, f.Shown, f.Sealed, f.Final
	d.stream.Write(u)
	for _, r := range f.Removals {
		if protocol.Ticket(r.Number) == p.pass.Ticket {
			c.removedFor = r.Reason
		}
	}
	switch {
	case f.Status.Phase == pb.Phase_PHASE_ENDED:
		p.dismiss(now, protocol.Refuse(protocol.Ended, "the match is over: "+f.Status.Detail))
	case c.leftAt != 0 && game.Tick(f.Final) >= c.leftAt:
		p.Refuse(now, protocol.Refuse(protocol.Removed, cmp.Or(c.removedFor, "the player no longer has a seat in the match")))
	case d.stream.Backlog() > d.welcomeSize+maxBacklog || p.overRation():
		p.done = true
	}
}

// transmit sends what is new.
func (p *PlayerConn) transmit(now time.Duration) {
	entities := p.entities.next(now)
	if p.down.withheld {
		p.warmUp(now, entities)
	}
	if entities != nil {
		p.draws.sent(p.entities.tick, p.entities.guessed)
	}
	p.down.sendNew(now, entities, p.entities.secret, p.entities.guessed)
}

// answer sends what a payload from the player makes room for, or shows to be lost. Repeating only
// then keeps a dead link from being flooded.
func (p *PlayerConn) answer(now time.Duration) {
	if p.down.stream.Backlog() > 0 {
		p.transmit(now)
		p.down.resend(now, p.up.rtt)
	}
	p.down.keepAlive(now)
}

func (d *downlink) sendNew(now time.Duration, entities []byte, secret bool, guessed uint32) {
	for range maxBurst {
		var offset uint64
		var piece []byte
		if !d.withheld {
			offset, piece = d.stream.Fresh(now, protocol.MaxPayload-downHead-len(entities))
		}
		if piece == nil && entities == nil {
			return
		}
		d.work.down = pb.Down{Offset: offset, Data: piece}
		if entities != nil {
			d.work.down.Entities, d.work.down.Applied, d.work.down.Welcomes, d.work.down.Secret = entities, d.client.actions, d.client.welcomes, secret
			d.work.down.Guessed = max(guessed, 1) - 1
		}
		d.send(now)
		entities = nil
	}
}

func (d *downlink) resend(now, rtt time.Duration) {
	for range maxBurst {
		offset, piece := d.stream.Overdue(now, now-rtt-2*keepAlive, protocol.MaxPayload-downHead)
		if piece == nil {
			return
		}
		d.work.down = pb.Down{Offset: offset, Data: piece}
		d.send(now)
	}
}

// keepAlive also answers a ping at once when there are no frames to carry the pong.
func (d *downlink) keepAlive(now time.Duration) {
	if now-d.sentAt >= keepAlive || d.pinged && d.client.status.GetPhase() != pb.Phase_PHASE_RUNNING {
		d.work.down = pb.Down{}
		d.send(now)
	}
}

// send sends the packet, with the pong if one is due.
func (d *downlink) send(now time.Duration) {
	if d.pinged {
		d.pong.Held = protocol.Span(now - protocol.Micros(d.pong.Arrived))
		if origin, ok := d.client.localOrigin(); ok {
			d.pong.Epoch, d.pong.Visit, d.pong.Origin = uint32(d.client.epoch), d.client.visit, origin.Microseconds()
		}
		d.work.down.Pong, d.pinged = &d.pong, false
	}
	if len(d.work.down.Data) == 0 && d.work.down.Entities == nil && d.work.down.Pong == nil {
		d.work.down.Offset = 1 // a keep-alive: no transport carries an empty payload, and this means nothing
	}
	d.work.buffer, d.sentAt = protocol.Marshal(d.work.buffer[:0], &d.work.down), now
	if d.work.packed = d.packer.Pack(d.work.packed[:0], d.work.buffer); len(d.work.packed) > 0 {
		d.out.ToPlayer(d.work.packed)
	} else {
		d.out.ToPlayer(d.work.buffer)
	}
}
