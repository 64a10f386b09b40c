package master

import (
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// tokens is what a zone knows of those that backends have been given for a seat. Each promises the
// seat to a session that is yet to come, whatever an older one does.
type tokens struct {
	unused        int
	promisedUntil time.Duration
	lastRefused   uint64 // the session, with its lowest bit set so that it is not zero
}

// renew holds a member's seat afresh. It refuses a seat that is about to be freed: a moment later the
// player gets a new one.
func (s *seating) renew(now time.Duration, member *pb.Member) *pb.Refusal {
	o := s.occupant(member)
	if o == nil || o.member.Evicted || s.expired(now, o) {
		return protocol.Refuse(protocol.Unavailable, "the player is just leaving its seat")
	}
	if now-o.heard >= connectedFor {
		o.heard, o.connected = now, false
	}
	return nil
}

// expect is renew for a member for whom a new token is on its way.
func (s *seating) expect(now time.Duration, member *pb.Member) *pb.Refusal {
	if refusal := s.renew(now, member); refusal != nil {
		return refusal
	}
	t := &s.occupant(member).tokens
	t.unused, t.promisedUntil = t.unused+1, now+protocol.SeatHold
	return nil
}

// Expect holds a player's seat in a match of many zones, because a new token for it is on its way.
// NotFound says to ask the main zone again where the player is.
func (p *Players) Expect(now time.Duration, visitor uint32) *pb.Refusal {
	if p.stage.halted() && p.state.Ending == nil {
		return Moving
	}
	if p.seats.expect(now, p.state.visitor(visitor)) != nil {
		return protocol.Refuse(protocol.NotFound, "the player is leaving the zone, or is not there yet")
	}
	return nil
}

// refuseSession notes that a client cannot play this match. Unless the player is in the game, or has
// another token, its seat is freed.
func (o *occupant) refuseSession(session uint64) {
	t := &o.tokens
	if t.lastRefused == session|1 { // an Attach is repeated until it is answered
		return
	}
	t.lastRefused, t.unused = session|1, t.unused-1
	if t.unused <= 0 {
		t.promisedUntil, o.leaving = 0, o.leaving || !o.joined
	}
}

// leaveForNewSession ends a session that leaves a seat which is promised to a newer one, as soon as its
// actions are final. The game sees the player stay.
func (m *Master) leaveForNewSession(o *occupant, u *pb.Uplink) *pb.Attached {
	if o.actedIn > m.State.Final {
		return nil
	}
	o.connected = false
	return &pb.Attached{Refusal: removed(), Welcome: m.State.closingWelcome(&pb.Attach{Seat: u.Seat, Ticket: u.Ticket}, m.record.finalEvent)}
}
