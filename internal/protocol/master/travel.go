package master

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// A player who changes zones leaves one roster in the very record that holds its transfer, and enters
// the other in the record that counts it as received.

// visitor returns the member of this zone with a number in the match, or nil.
func (s *State) visitor(number uint32) *pb.Member {
	return find(s.Roster.Members, func(m *pb.Member) bool { return m.Visitor == number })
}

// receive acts on another zone's transfer.
func (p *Players) receive(now time.Duration, t *pb.Mail) {
	switch body := t.Body.(type) {
	case *pb.Mail_Arrival:
		p.seats.arrive(now, proto.CloneOf(body.Arrival))
	case *pb.Mail_Sighting:
		p.noteReason(body.Sighting.GetVisitor(), t.Reason)
		if t.Ban {
			p.ban(body.Sighting.GetPlayer())
		}
		p.relocate(body.Sighting)
	case *pb.Mail_Admission:
		p.setAdmission(body.Admission)
	case *pb.Mail_Kick:
		p.noteReason(body.Kick, t.Reason)
		p.seats.evict(now, p.state.visitor(body.Kick))
	}
}

// arrive seats a player. One who comes from another zone enters the game at once, connected or not,
// so that what it carries is never outside the game for longer than the transfer takes.
func (s *seating) arrive(now time.Duration, member *pb.Member) {
	if s.state.visitor(member.Visitor) != nil {
		return
	}
	if len(s.state.Roster.Members) >= int(s.state.Spec.Seats) {
		s.turnAway(member)
		return
	}
	member.LastEvent = s.state.events.last
	s.seat(now, member)
	if member.From != "" {
		s.joinGame(&s.occupants[member.Seat])
		s.state.transfers.sendLocation(&pb.Member{Visitor: member.Visitor, Visit: member.Visit, Zone: s.state.Spec.Zone})
	}
}

// turnAway sends a player back from a zone that is full, and so to and fro while both are. One who
// has been nowhere yet has lost a race for the last seat, and is out.
func (s *seating) turnAway(member *pb.Member) {
	back := member.From
	if protocol.FindZone(s.state.Spec, back) == nil {
		s.state.transfers.sendLocation(&pb.Member{Visitor: member.Visitor})
		return
	}
	member.From, member.TurnedAway, member.Visit = s.state.Spec.Zone, !member.TurnedAway, member.Visit+1
	s.state.transfers.sendPlayer(back, member)
}

// openAccount has the account of a Join that is being sealed go on from the player's earlier zones.
func (s *seating) openAccount(e *zones.Entry) {
	i := slices.IndexFunc(s.joining, func(m *pb.Member) bool { return m.Ticket == e.Ticket })
	if i < 0 {
		return
	}
	m, a := s.joining[i], s.state.accounts.bySeat(e.Seat)
	a.Team, a.Visitor, a.Visit, a.Actions, a.Drops = m.Team, m.Visitor, m.Visit, m.Actions, cloneAll(m.Drops)
	s.joining, s.record.next.Accounts = slices.Delete(s.joining, i, i+1), append(s.record.next.Accounts, a)
	if s.state.visitor(m.Visitor).GetEvicted() {
		s.unseat(s.ticks.advancedAt, ticketOf(m))
	}
}

// depart closes the account of a player whom the game has sent away in the tick being sealed. The
// actions that it holds are those that the game has seen; the client sends the rest to the next zone.
func (s *seating) depart(d zones.Departure) (protocol.Ticket, error) {
	spec := s.state.Spec
	switch {
	case protocol.FindZone(spec, d.Zone) == nil:
		return 0, fmt.Errorf("the game sent a player to the zone %.80q, which the match does not have", d.Zone)
	case d.Zone == spec.Zone:
		return 0, fmt.Errorf("the game sent a player to the zone %s, where it is already", d.Zone)
	case len(d.Carry) > game.MaxCarry:
		return 0, fmt.Errorf("the game sent a player away with %d bytes, and the limit is %d", len(d.Carry), game.MaxCarry)
	}
	a := s.state.accounts.bySeat(d.Seat)
	transfer := s.state.transfers.sendPlayer(d.Zone, &pb.Member{
		Player: a.Player, Team: a.Team, Data: d.Carry, Visitor: a.Visitor, Visit: a.Visit + 1, From: spec.Zone,
		Buttons: d.Held.Buttons, Controls: d.Held.Data, Actions: a.Actions, Drops: cloneAll(a.Drops),
	})
	s.state.accounts.close(a, s.ticks.sealed)
	a.To, a.Mail = transfer.To, transfer.Number
	s.sentAway, s.record.next.Accounts = append(s.sentAway, d.Seat), append(s.record.next.Accounts, a)
	s.unseat(s.ticks.advancedAt, ticketOf(a))
	return ticketOf(a), nil
}

// skipDeparted reports whether a sealed entry is of a player who was sent away. What it did after that
// has not reached the game, and is the next zone's.
func (s *seating) skipDeparted(e *zones.Entry) bool {
	i := slices.Index(s.sentAway, e.Seat)
	if i >= 0 && e.Kind == zones.Leave {
		s.sentAway = slices.Delete(s.sentAway, i, i+1)
	}
	return i >= 0
}

// locate finds the seat and the ticket that the visitor of an Attach has, or had last. If the
// client's key events are another zone's, it needs this one's from its arrival on.
func (s *State) locate(a *pb.Attach) (located *pb.Attach, member *pb.Member, account *pb.Account) {
	located, member = proto.CloneOf(a), s.visitor(a.Visitor)
	located.Ticket = 0
	since := s.events.last
	if member != nil {
		located.Seat, located.Ticket, since = member.Seat, member.Ticket, member.LastEvent
	} else {
		account = s.accounts.latest(func(o *pb.Account) bool { return o.Visitor == a.Visitor })
	}
	if account != nil {
		located.Seat, located.Ticket = account.Seat, account.Ticket
	}
	if h := located.Hello; h != nil && h.Zone != s.Spec.Zone {
		h.LastEvent = since
	}
	return located, member, account
}

// redirect answers for a visitor who is not here, and has not left the match from here. It returns
// nil until the zone that the player was sent to has it.
func (s *State) redirect(a *pb.Attach, account *pb.Account, finalEvent uint64) *pb.Attached {
	reply, listed := &pb.Attached{Id: a.Id, Redirect: protocol.MainZone}, s.players.get(a.Visitor)
	switch out := listed == nil && !protocol.SecondaryZone(s.Spec); {
	case account != nil && s.transfers.isUnacked(account.To, account.Mail):
		return nil
	case out && account != nil && account.Visit >= a.Hello.GetVisit(): // no later zone has had its actions
		return &pb.Attached{Id: a.Id, Refusal: s.removed(a), Welcome: s.label(s.accountWelcome(a, finalEvent))}
	case out: // the zone that it comes from has settled them
		return &pb.Attached{Id: a.Id, Refusal: s.removed(a), Welcome: &pb.Welcome{}}
	case account != nil:
		reply.Redirect, reply.Welcome = account.To, s.label(s.accountWelcome(a, s.lastEventOfVisit(account, finalEvent)))
		reply.Relayed = s.beforeArrival(a, reply.Welcome)
	}
	// The list of players may know of a later visit than this zone does.
	if listed != nil && (account == nil || listed.Visit > account.Visit) {
		reply.Redirect = listed.Zone
	}
	return reply
}
