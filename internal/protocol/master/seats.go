package master

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// connectedFor is how long a player counts as connected after being heard.
const connectedFor = 2 * time.Second

// An occupant is the member who has a seat, as of all that was submitted.
type occupant struct {
	member   *pb.Member // nil if the seat is free
	joined   bool       // the game has been, or is about to be, told
	joinedAt game.Tick  // the tick that was shown then, if that was in this epoch
	accepted uint32
	actedIn  game.Tick // the latest tick that has an action of this epoch
	session  uint64
	tokens

	turn      game.Tick
	turnBytes int

	heard        time.Duration // or when it was last given time to connect
	connected    bool
	synchronized bool
	leaving      bool
	oneWay       time.Duration

	ahead      bool // its stamps are in the future,
	aheadSince time.Duration
	reportedAt time.Duration
	reported   bool
}

// Presence is what the match needs to know of a member.
type Presence struct {
	Seat         game.Seat
	Ticket       uint32
	Silent       time.Duration
	Connected    bool
	Synchronized bool
	Leaving      bool
	OneWay       time.Duration
}

// Presence describes every member.
func (m *Master) Presence(now time.Duration) []Presence {
	var all []Presence
	for i := range m.seats {
		if o := &m.seats[i]; o.member != nil {
			all = append(all, Presence{Seat: game.Seat(i), Ticket: o.member.Ticket, Silent: now - o.heard,
				Connected: o.connected && now-o.heard < connectedFor, Synchronized: o.synchronized, Leaving: o.leaving, OneWay: o.oneWay})
		}
	}
	return all
}

// restoreSeats reconciles the game with the roster, which is stored ahead of the ticks.
func (m *Master) restoreSeats(now time.Duration) {
	m.seatMembers(now)
	for _, a := range m.accounts {
		if o := m.occupant(a.Seat, a.Ticket); o != nil && !a.Left {
			o.joined, o.accepted = true, a.Actions
		} else if !a.Left {
			m.unseat(game.Seat(a.Seat), a.Ticket)
		}
	}
	for i := range m.seats {
		if o := &m.seats[i]; o.member.GetFrom() != "" && !o.joined {
			m.join(o)
		}
	}
}

// A departure is a Leave that may not be final yet.
type departure struct {
	ticket uint32
	tick   game.Tick
}

func (m *Master) unseat(seat game.Seat, ticket uint32) {
	m.departures = slices.DeleteFunc(m.departures, func(d departure) bool { return d.tick <= m.Final })
	if tick := m.zone.Leave(seat); m.Started {
		m.departures = append(m.departures, departure{ticket, tick})
	}
}

// gone reports whether a ticket has no seat, and no crash or further tick can change what it did.
func (m *Master) gone(seat, ticket uint32) bool {
	open := func(d departure) bool { return d.ticket == ticket && d.tick > m.Final }
	return m.occupant(seat, ticket) == nil && !slices.ContainsFunc(m.departures, open) &&
		!slices.ContainsFunc(m.finalRoster.GetMembers(), func(n *pb.Member) bool { return n.Ticket == ticket })
}

func (m *Master) seatMembers(now time.Duration) {
	for _, member := range m.Roster.Members {
		for len(m.seats) <= int(member.Seat) {
			m.seats = append(m.seats, occupant{})
		}
		if o := &m.seats[member.Seat]; o.member == nil {
			*o = occupant{member: member, heard: now, accepted: member.Actions}
			if member.Visitor != 0 { // its first token comes from the census
				o.unused = 1
			}
		}
	}
}

func (m *Master) occupant(seat, ticket uint32) *occupant {
	if int(seat) < len(m.seats) && m.seats[seat].member != nil && m.seats[seat].member.Ticket == ticket {
		return &m.seats[seat]
	}
	return nil
}

// SetRoster takes the match's new roster, which nobody changes afterwards. It reports false if this
// epoch can store no more.
func (m *Master) SetRoster(now time.Duration, roster *pb.Roster) bool {
	if m.halted {
		return false
	}
	if roster != m.Roster {
		m.setRoster(now, roster)
	}
	return true
}

func (m *Master) setRoster(now time.Duration, roster *pb.Roster) {
	m.Roster, m.next.Roster, m.urgent = roster, roster, true
	for i := range m.seats {
		o := &m.seats[i]
		if o.member != nil && !slices.ContainsFunc(roster.Members, func(n *pb.Member) bool { return n.Ticket == o.member.Ticket }) {
			if o.joined {
				m.unseat(game.Seat(i), o.member.Ticket)
			}
			*o = occupant{}
		}
	}
	m.seatMembers(now)
}

// FinalRoster returns the latest roster that the journal has.
func (m *Master) FinalRoster() *pb.Roster { return m.finalRoster }
