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

// Expect holds a member's seat afresh, because a new token for it is on its way. It refuses a seat
// that is about to be freed: a moment later the player gets a new one.
func (m *Master) Expect(now time.Duration, member *pb.Member) *pb.Refusal {
	o := m.occupant(member.GetSeat(), member.GetTicket())
	if o == nil || o.leaving || o.member.Evicted || now-o.heard > protocol.SeatHold {
		return protocol.Refuse(protocol.Unavailable, "the player is just leaving its seat")
	}
	if now-o.heard >= connectedFor {
		o.heard, o.connected = now, false
	}
	o.unused, o.promisedUntil = o.unused+1, now+protocol.SeatHold
	return nil
}

// ExpectVisitor is Expect in a match of many zones. NotFound says to ask the census again.
func (m *Master) ExpectVisitor(now time.Duration, visitor uint32) *pb.Refusal {
	if m.halted && m.Ending == nil {
		return Moving
	}
	if m.Expect(now, m.visitor(visitor)) != nil {
		return protocol.Refuse(protocol.NotFound, "the player is leaving the zone, or is not there yet")
	}
	return nil
}

// refuseSession notes that a client cannot play this match. Unless the player is in the game, or has
// another token, its seat is freed.
func (o *occupant) refuseSession(session uint64) {
	if o.lastRefused == session|1 { // an Attach is repeated until it is answered
		return
	}
	o.lastRefused = session | 1
	if o.unused--; o.unused <= 0 {
		o.promisedUntil, o.leaving = 0, o.leaving || !o.joined
	}
}

// stepAside ends a session that leaves a seat which is promised to a newer one, as soon as its
// actions are final. The game sees the player stay.
func (m *Master) stepAside(o *occupant, u *pb.Uplink) *pb.Attached {
	if o.actedIn > m.Final {
		return nil
	}
	o.connected = false
	return &pb.Attached{Refusal: removed(), Welcome: m.closingWelcome(&pb.Attach{Seat: u.Seat, Ticket: u.Ticket}, m.finalEvent)}
}
