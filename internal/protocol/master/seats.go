package master

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// connectedFor is how long a player counts as connected after being heard.
	connectedFor = 2 * time.Second
	// lostAfter is the silence after which the game is told that a connection is lost. A client whose gateway
	// dies is back well within it. In a new epoch it has lostAfterMove, as it may have to find its zone as well.
	lostAfter     = 3 * time.Second
	lostAfterMove = 8 * time.Second
)

// seating owns a zone's seats. It keeps the roster, which is journaled ahead of the ticks, and tells the
// game who joins and leaves. Its caller changes nothing through it once the zone has halted.
type seating struct {
	state  *State
	record *recordBuilder
	ticks  *timeline

	occupants []occupant // by seat
	leaves    []leave
	joining   []*pb.Member  // in a match of many zones, those whose Join is not sealed yet
	sentAway  []game.Seat   // to another zone, until their Leave is sealed
	activeAt  time.Duration // when the match last had a player, or a command
}

// An occupant is the member who has a seat, as of all that was submitted.
type occupant struct {
	member   *pb.Member // nil if the seat is free
	joined   bool       // the game has been, or is about to be, told
	joinedAt game.Tick  // the tick that was shown then, if that was in this epoch
	accepted uint32
	actedIn  game.Tick // the latest tick that has an action of this epoch
	session  uint64

	heard        time.Duration // or when it was last given time to connect
	lostAt       time.Duration // when its connection counts as lost, unless it is heard first
	connected    bool
	synchronized bool
	leaving      bool
	oneWay       time.Duration

	olderGatewayUntil time.Duration // see needsWelcome

	tokens tokens
	turn   turnBudget
	cheats cheatDetector
}

func (o *occupant) isConnected(now time.Duration) bool {
	return o.connected && now-o.heard < connectedFor
}

// expired reports whether a player has left, or been silent for too long. One who has never come has
// no longer than its token lasts.
func (s *seating) expired(now time.Duration, o *occupant) bool {
	hold := protocol.SeatHold
	if o.joined && s.state.Started {
		hold = max(hold, protocol.Micros(s.state.Spec.SeatHold))
	}
	return o.leaving || now-o.heard > hold
}

// A leave is a Leave entry that may not be final yet.
type leave struct {
	ticket protocol.Ticket
	tick   game.Tick
}

// A seatHolder is a message that names a seat and a ticket: a member, an account, an Attach or an Uplink.
type seatHolder interface {
	GetSeat() uint32
	GetTicket() uint32
}

func ticketOf(h seatHolder) protocol.Ticket { return protocol.Ticket(h.GetTicket()) }

func hasTicket(members []*pb.Member, ticket protocol.Ticket) bool {
	return slices.ContainsFunc(members, func(m *pb.Member) bool { return ticketOf(m) == ticket })
}

// occupant returns nil unless the seat is taken with that ticket.
func (s *seating) occupant(h seatHolder) *occupant {
	if seat := h.GetSeat(); int(seat) < len(s.occupants) {
		if o := &s.occupants[seat]; o.member != nil && o.member.Ticket == h.GetTicket() {
			return o
		}
	}
	return nil
}

// gone reports whether a ticket has no seat, and no crash or further tick can change what it did.
func (s *seating) gone(h seatHolder) bool {
	open := func(l leave) bool { return l.ticket == ticketOf(h) && l.tick > s.state.Final }
	return s.occupant(h) == nil && !slices.ContainsFunc(s.leaves, open) && !hasTicket(s.record.finalRoster.GetMembers(), ticketOf(h))
}

// restore reconciles the game with the roster, at the beginning of an epoch.
func (s *seating) restore(now time.Duration) {
	s.fillSeats(now)
	for _, a := range s.state.accounts {
		if o := s.occupant(a); o != nil && !a.Left {
			o.joined, o.accepted, o.lostAt = true, a.Actions, now+lostAfterMove
			if a.Disconnected {
				s.ticks.zone.Disconnected(game.Seat(a.Seat))
			}
		} else if !a.Left {
			s.leaveGame(a)
		}
	}
	for i := range s.occupants {
		if o := &s.occupants[i]; o.member.GetFrom() != "" && !o.joined {
			s.joinGame(o)
		}
	}
}

func (s *seating) fillSeats(now time.Duration) {
	for _, member := range s.state.Roster.Members {
		for len(s.occupants) <= int(member.Seat) {
			s.occupants = append(s.occupants, occupant{})
		}
		if o := &s.occupants[member.Seat]; o.member == nil {
			*o = occupant{member: member, heard: now, lostAt: now + lostAfterMove, accepted: member.Actions}
			if member.Visitor != 0 { // the main zone has given out its first token
				o.tokens.unused = 1
			}
		}
	}
}

func (s *seating) joinGame(o *occupant) {
	m := o.member
	var arrival *zones.Arrival
	if m.Visitor != 0 {
		arrival = &zones.Arrival{Visitor: m.Visitor, From: m.From, TurnedAway: m.TurnedAway, Held: game.Controls{Buttons: m.Buttons, Data: m.Controls}}
		s.joining = append(s.joining, m)
	}
	o.joined, o.joinedAt = true, s.ticks.shown
	s.ticks.zone.Join(game.Join{Seat: game.Seat(m.Seat), Player: m.Player, Team: m.Team, Data: m.Data}, m.Ticket, arrival)
}

func (s *seating) leaveGame(h seatHolder) {
	s.leaves = slices.DeleteFunc(s.leaves, func(l leave) bool { return l.tick <= s.state.Final })
	tick := s.ticks.zone.Leave(game.Seat(h.GetSeat()))
	if s.state.Started {
		s.leaves = append(s.leaves, leave{ticketOf(h), tick})
	}
}

// changeRoster replaces the roster by a copy for the caller to change at once. Its lists are shared.
func (s *seating) changeRoster() *pb.Roster {
	old := s.state.Roster
	r := &pb.Roster{Members: old.Members, LastTicket: old.LastTicket, RequestDigest: old.RequestDigest, Kicked: old.Kicked,
		Banned: old.Banned, Admission: old.Admission, Removals: old.Removals}
	s.state.Roster, s.record.next.Roster, s.record.urgent = r, r, true
	return r
}

// setMembers replaces the members, and brings the seats into line. What a member brought from another zone is
// dropped once the sealed history has it.
func (s *seating) setMembers(now time.Duration, members []*pb.Member) {
	r := s.changeRoster()
	r.Members = members
	for i, m := range members {
		r.LastTicket = max(r.LastTicket, m.Ticket)
		if m.From != "" && s.state.accounts.byTicket(ticketOf(m)) != nil {
			members[i] = &pb.Member{Seat: m.Seat, Ticket: m.Ticket, Player: m.Player, Team: m.Team, Visitor: m.Visitor, Visit: m.Visit, LastEvent: m.LastEvent}
		}
	}
	for i := range s.occupants {
		if o := &s.occupants[i]; o.member != nil && !hasTicket(members, ticketOf(o.member)) {
			if o.joined {
				s.leaveGame(o.member)
			}
			*o = occupant{}
		}
	}
	s.fillSeats(now)
}

// seat gives a new member the lowest free seat, and the next ticket. Members are in order of seat.
func (s *seating) seat(now time.Duration, member *pb.Member) {
	members, free := s.state.Roster.Members, 0
	for free < len(members) && members[free].Seat == uint32(free) {
		free++
	}
	member.Seat, member.Ticket = uint32(free), s.state.Roster.LastTicket+1
	s.setMembers(now, slices.Insert(slices.Clone(members), free, member))
}

func (s *seating) unseat(now time.Duration, ticket protocol.Ticket) {
	s.setMembers(now, slices.DeleteFunc(slices.Clone(s.state.Roster.Members), func(m *pb.Member) bool { return ticketOf(m) == ticket }))
}

// evict takes a player out of this zone, and out of the match.
func (s *seating) evict(now time.Duration, h seatHolder) {
	r := s.state.Roster
	i := slices.IndexFunc(r.Members, func(m *pb.Member) bool { return ticketOf(m) == ticketOf(h) })
	if i < 0 || r.Members[i].Evicted {
		return
	}
	member := r.Members[i]
	if member.Visitor != 0 {
		s.state.transfers.sendLocation(&pb.Member{Visitor: member.Visitor, Visit: member.Visit})
	}
	if member.From == "" || s.state.accounts.byTicket(ticketOf(member)) != nil {
		s.unseat(now, ticketOf(member))
		return
	}
	// Until its Join is sealed, the roster has the only lasting copy of what it brought from another zone.
	members := slices.Clone(r.Members)
	members[i] = proto.CloneOf(member)
	members[i].Evicted = true
	s.setMembers(now, members)
}

// review frees the seats of those who have left or been silent for too long, and tells the game of lost
// connections. It reports whether a seat has lapsed, which its player had not given up.
func (s *seating) review(now time.Duration) (lapsed bool) {
	for i := range s.occupants {
		switch o := &s.occupants[i]; {
		case o.member == nil:
		case s.expired(now, o):
			lapsed = lapsed || !o.leaving
			s.evict(now, o.member)
		case o.joined && s.state.Started && now >= o.lostAt:
			s.ticks.zone.Disconnect(game.Seat(i))
		}
	}
	return lapsed
}

// present counts the players who are connected, and returns the one-way lags of those with good clocks.
func (s *seating) present(now time.Duration) (connected int, lags []time.Duration) {
	for i := range s.occupants {
		if o := &s.occupants[i]; o.isConnected(now) {
			connected++
			if o.synchronized {
				lags = append(lags, o.oneWay)
			}
		}
	}
	return connected, lags
}
