package gateway

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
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

// downlink is what the player has been told.
type downlink struct {
	stream      protocol.StreamSender
	welcomeSize int
	sentAt      time.Duration
	pong        pb.Pong
	pinged      bool

	spec                 *pb.Spec
	welcomes             uint32
	toldEpoch            uint32
	origin               time.Duration // when its match time is zero, on this node's clock
	shown, sealed, final uint32
	status               *pb.Status
	seated               bool      // the history has reached this player's Join
	shownActions         uint32    // of this player
	leftAt               game.Tick // of this player's Leave, once that is shown

	update  pb.Update
	down    pb.Down
	hash    uint32
	unfinal uint32
	buffer  []byte
}

func (p *PlayerConn) notify(n *pb.Notice) { p.stream.Write(&pb.Update{Notice: n}) }

// localOrigin returns when match time is zero, on this node's clock, once the match has started.
func (p *PlayerConn) localOrigin() (time.Duration, bool) {
	return p.origin, p.toldEpoch != 0 && p.status.GetPhase() != pb.Phase_PHASE_WAITING
}

func (p *PlayerConn) welcome(now time.Duration, w *pb.Welcome, origin time.Duration) {
	moved := p.welcomes > 0 && w.Visit != p.visit
	p.welcomes++
	if p.visitor() != 0 {
		p.seat, p.ticket, p.visit = game.Seat(w.Seat), w.Ticket, w.Visit
	}
	p.spec, p.toldEpoch, p.origin, w.Origin = w.Spec, w.Epoch, origin, origin.Microseconds()
	p.shown, p.sealed, p.final, p.status = w.Shown, w.Sealed, w.Final, w.Status
	p.seated, p.shownActions, p.forwarded, p.leftAt = w.Accounted, w.SealedActions, w.AcceptedActions, 0
	p.beginEntities(now, w, moved)
	entries, _ := protocol.ParseEntries(nil, game.Tick(w.Shown), w.Entries)
	var own []byte
	for i := range entries {
		p.own(&entries[i])
		own = p.appendOwn(own, w.Shown, &entries[i])
	}
	if w.Spec.StateReplication {
		w.Entries = own
	}
	p.forgetAfter(p.forwarded)
	// From now on the client is one that has been welcomed, and has these events.
	p.heard(w.LastEvent)
	p.notify(&pb.Notice{Body: &pb.Notice_Welcome{Welcome: w}})
	p.welcomeSize = w.SizeVT()
	if mesh := p.mesh(); mesh != nil {
		mesh.Welcomed(now, w)
	}
}

// heard replaces the hello, which a zone may be holding, by that of a client that has these key events.
func (p *PlayerConn) heard(lastEvent uint64) {
	p.hello = &pb.Hello{Version: p.hello.Version, Session: p.hello.Session, Games: p.hello.Games, Resumed: true,
		LastEvent: lastEvent, Zone: p.spec.Zone, Visit: p.visit}
}

func (p *PlayerConn) mesh() MeshDriver {
	if !p.spec.GetMesh() || p.refused || p.pass.Seat == game.Nobody {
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

// own follows the entries of this player's seat, and reports whether e is one of its actions.
func (p *PlayerConn) own(e *zones.Entry) bool {
	switch {
	case e.Seat != p.seat:
	case e.Kind == zones.Join:
		p.seated = e.Ticket == p.ticket
	case !p.seated:
	case e.Kind == zones.Leave:
		p.leftAt = e.Tick
	case e.Kind.IsAction():
		p.shownActions++
		p.forwarded = max(p.forwarded, p.shownActions) // it may have gone through the player's last gateway
		return true
	}
	return false
}

// appendOwn packs an entry if it is one that the player gets under state replication.
func (p *PlayerConn) appendOwn(b []byte, shown uint32, e *zones.Entry) []byte {
	if p.spec.StateReplication && p.seated && e.Seat == p.seat {
		return protocol.AppendEntry(b, game.Tick(shown), e)
	}
	return b
}

// forward writes a frame to the stream, as its difference from the one before.
func (p *PlayerConn) forward(now time.Duration, f *DecodedFrame, origin time.Duration) {
	u := &p.update
	*u = pb.Update{Skipped: int32(f.Shown-p.shown) - 1, Unsealed: f.Shown - f.Sealed, Entries: f.Entries, Events: u.Events[:0]}
	own := p.buffer[:0]
	for i := range f.History {
		e := &f.History[i]
		if p.own(e) {
			p.arrive(now, p.shownActions, e, f)
		}
		own = p.appendOwn(own, f.Shown, e)
	}
	if p.buffer = own; p.spec.StateReplication {
		if u.Entries, p.world = own, nil; f.HasWorld {
			p.world = f
		}
	} else if f.Sealed != p.sealed {
		p.hash, u.Hash = f.Hash, &p.hash
	}
	if f.Final != p.final {
		p.unfinal, u.Unfinal = f.Shown-f.Final, &p.unfinal
	}
	last := p.hello.LastEvent
	for _, e := range f.Events {
		// A client that runs the game makes its own cosmetic events.
		if e.Zone != "" { // another zone's, on its way to backends
			last = max(last, e.Seq)
		} else if e.Seq > last || e.Seq == 0 && p.spec.StateReplication && p.mayHear(f, e) {
			u.Events, last = append(u.Events, e), max(last, e.Seq)
		}
	}
	u.Events = p.appendCosmetic(u.Events, f)
	if last != p.hello.LastEvent {
		p.heard(last)
	}
	if f.Status != p.status && !f.Status.EqualVT(p.status) {
		p.status, u.Status, u.Origin = f.Status, f.Status, origin.Microseconds()
	}
	p.origin, p.shown, p.sealed, p.final = origin, f.Shown, f.Sealed, f.Final
	p.stream.Write(u)
	switch {
	case f.Status.Phase == pb.Phase_PHASE_ENDED:
		p.Refuse(now, protocol.Refuse(protocol.Ended, "the match is over: "+f.Status.Detail))
	case p.leftAt != 0 && game.Tick(f.Final) >= p.leftAt:
		p.Refuse(now, protocol.Refuse(protocol.Removed, "the player no longer has a seat in the match"))
	case p.stream.Backlog() > p.welcomeSize+maxBacklog:
		p.done = true
	}
}

func (p *PlayerConn) acknowledge(up *pb.Up) {
	if p.stream.Ack(up.Received, up.Runs); p.sender != nil {
		p.sender.Ack(up.EntitiesAck)
	}
}

// transmit sends what is new.
func (p *PlayerConn) transmit(now time.Duration) {
	entities := p.nextEntities(now)
	for range maxBurst {
		offset, piece := p.stream.Fresh(now, protocol.MaxPayload-downHead-len(entities))
		if piece == nil && entities == nil {
			return
		}
		p.send(now, offset, piece, entities)
		entities = nil
	}
}

// answer sends what a payload from the player makes room for, or shows to be lost. Repeating only
// then keeps a dead link from being flooded.
func (p *PlayerConn) answer(now time.Duration) {
	if p.stream.Backlog() > 0 {
		p.transmit(now)
		for range maxBurst {
			offset, piece := p.stream.Overdue(now, now-p.rtt-2*keepAlive, protocol.MaxPayload-downHead)
			if piece == nil {
				break
			}
			p.send(now, offset, piece, nil)
		}
	}
	if now-p.sentAt >= keepAlive || p.pinged && p.status.GetPhase() != pb.Phase_PHASE_RUNNING {
		p.send(now, 0, nil, nil)
	}
}

func (p *PlayerConn) send(now time.Duration, offset uint64, piece, entities []byte) {
	p.down = pb.Down{Offset: offset, Data: piece}
	if entities != nil {
		p.down.Entities, p.down.Applied, p.down.Welcomes = entities, p.shownActions, p.welcomes
		p.down.Secret = p.secret
	}
	if p.pinged {
		p.pong.Held = protocol.Span(now - protocol.Micros(p.pong.Arrived))
		if origin, ok := p.localOrigin(); ok {
			p.pong.Epoch, p.pong.Visit, p.pong.Origin = p.toldEpoch, p.visit, origin.Microseconds()
		}
		p.down.Pong, p.pinged = &p.pong, false
	}
	if len(piece) == 0 && entities == nil && p.down.Pong == nil {
		p.down.Offset = 1 // a keep-alive: no transport carries an empty payload, and this means nothing
	}
	p.buffer, p.sentAt = protocol.Marshal(p.buffer[:0], &p.down), now
	p.out.ToPlayer(p.buffer)
}
