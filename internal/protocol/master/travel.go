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

// In a match of many zones a zone's roster is changed here, and not by the match: it has to change
// in the very record that holds the mail.

// visitor returns the member with a number in the match, or nil.
func (p *State) visitor(number uint32) *pb.Member {
	if i := slices.IndexFunc(p.Roster.Members, func(m *pb.Member) bool { return m.Visitor == number }); i >= 0 {
		return p.Roster.Members[i]
	}
	return nil
}

// arrive seats a player. One who comes from another zone enters the game at once, connected or not,
// so that what it carries is never outside the game for longer than the way takes.
func (m *Master) arrive(now time.Duration, member *pb.Member) {
	if old := m.visitor(member.Visitor); old != nil {
		return
	}
	member, members := proto.CloneOf(member), m.Roster.Members
	if len(members) >= int(m.Spec.Seats) {
		m.turnAway(member)
		return
	}
	member.Seat, member.Ticket, member.LastEvent = uint32(protocol.FreeSeat(members)), m.Roster.LastTicket+1, m.lastEvent
	m.reseat(now, slices.Insert(slices.Clone(members), int(member.Seat), member), member.Ticket)
	if member.From != "" {
		m.join(&m.seats[member.Seat])
		m.report(&pb.Member{Visitor: member.Visitor, Visit: member.Visit, Zone: m.Spec.Zone})
	}
}

// turnAway sends a player back from a zone that is full, and so to and fro while both are. One who
// has been nowhere yet has lost a race for the last seat, and is out.
func (m *Master) turnAway(member *pb.Member) {
	back := member.From
	if protocol.FindZone(m.Spec, back) == nil {
		m.report(&pb.Member{Visitor: member.Visitor})
		return
	}
	member.From, member.TurnedAway = m.Spec.Zone, !member.TurnedAway
	member.Visit++
	m.send(&pb.Mail{To: back, Body: &pb.Mail_Arrival{Arrival: member}})
}

// report tells the census of a player. While that cannot be reached, only the leavers are kept for
// it: those who move are also found by asking the zones that they were in.
func (m *Master) report(sighting *pb.Member) {
	if sighting.Zone == "" || len(m.mail) < protocol.MaxVisitors {
		m.send(&pb.Mail{To: protocol.MainZone, Body: &pb.Mail_Sighting{Sighting: sighting}})
	}
}

// reseat replaces the roster. What a member came with is dropped once the sealed history has it.
func (m *Master) reseat(now time.Duration, members []*pb.Member, lastTicket uint32) {
	for i, n := range members {
		if n.From != "" && m.accountOf(n.Ticket) != nil {
			members[i] = &pb.Member{Seat: n.Seat, Ticket: n.Ticket, Player: n.Player, Team: n.Team, Visitor: n.Visitor, Visit: n.Visit, LastEvent: n.LastEvent}
		}
	}
	m.setRoster(now, &pb.Roster{Members: members, LastTicket: lastTicket, RequestDigest: m.Roster.RequestDigest, Kicked: m.Roster.Kicked})
}

func (m *Master) unlist(now time.Duration, ticket uint32) {
	m.reseat(now, slices.DeleteFunc(slices.Clone(m.Roster.Members), func(n *pb.Member) bool { return n.Ticket == ticket }), m.Roster.LastTicket)
}

// Evict takes a player out of this zone, and out of the match.
func (m *Master) Evict(now time.Duration, ticket uint32) {
	i := slices.IndexFunc(m.Roster.Members, func(n *pb.Member) bool { return n.Ticket == ticket })
	if i < 0 || m.halted || m.Roster.Members[i].Evicted {
		return
	}
	member := m.Roster.Members[i]
	m.report(&pb.Member{Visitor: member.Visitor, Visit: member.Visit})
	if member.From == "" || m.accountOf(ticket) != nil {
		m.unlist(now, ticket)
		return
	}
	// Until its Join is sealed, the roster has the only lasting copy of what it carries.
	members := slices.Clone(m.Roster.Members)
	members[i] = proto.CloneOf(member)
	members[i].Evicted = true
	m.reseat(now, members, m.Roster.LastTicket)
}

// join puts an occupant into the game.
func (m *Master) join(o *occupant) {
	n := o.member
	var arrival *zones.Arrival
	if n.Visitor != 0 {
		arrival = &zones.Arrival{Visitor: n.Visitor, From: n.From, TurnedAway: n.TurnedAway, Held: game.Controls{Buttons: n.Buttons, Data: n.Controls}}
		m.joining = append(m.joining, n)
	}
	o.joined, o.joinedAt = true, m.shown
	m.zone.Join(game.Join{Seat: game.Seat(n.Seat), Player: n.Player, Team: n.Team, Data: n.Data}, n.Ticket, arrival)
}

// openAccount has the account of a Join that is being sealed go on from the player's earlier zones.
func (m *Master) openAccount(e *zones.Entry) {
	i := slices.IndexFunc(m.joining, func(n *pb.Member) bool { return n.Ticket == e.Ticket })
	if i < 0 {
		return
	}
	n, a := m.joining[i], m.account(e.Seat)
	a.Team, a.Visitor, a.Visit, a.Actions, a.Drops = n.Team, n.Visitor, n.Visit, n.Actions, cloneDrops(n.Drops)
	m.joining, m.next.Accounts = slices.Delete(m.joining, i, i+1), append(m.next.Accounts, a)
	if m.visitor(n.Visitor).GetEvicted() {
		m.unlist(m.advancedAt, n.Ticket)
	}
}

// depart closes the account of a player whom the game has sent away in the tick being sealed. The
// actions that it holds are those that the game has seen; the client sends the rest to the next zone.
func (m *Master) depart(d zones.Departure) error {
	switch {
	case protocol.FindZone(m.Spec, d.Zone) == nil:
		return fmt.Errorf("the game sent a player to the zone %.80q, which the match does not have", d.Zone)
	case d.Zone == m.Spec.Zone:
		return fmt.Errorf("the game sent a player to the zone %s, where it is already", d.Zone)
	case len(d.Carry) > game.MaxCarry:
		return fmt.Errorf("the game sent a player away with %d bytes, and the limit is %d", len(d.Carry), game.MaxCarry)
	}
	a := m.account(d.Seat)
	mail := &pb.Mail{To: d.Zone, Body: &pb.Mail_Arrival{Arrival: &pb.Member{
		Player: a.Player, Team: a.Team, Data: d.Carry, Visitor: a.Visitor, Visit: a.Visit + 1, From: m.Spec.Zone,
		Buttons: d.Held.Buttons, Controls: d.Held.Data, Actions: a.Actions, Drops: cloneDrops(a.Drops),
	}}}
	m.send(mail)
	m.close(a, m.sealed)
	m.sentAway = append(m.sentAway, d.Seat)
	a.To, a.Mail = mail.To, mail.Number
	m.next.Accounts, m.departed = append(m.next.Accounts, a), append(m.departed, a.Ticket)
	m.unlist(m.advancedAt, a.Ticket)
	return nil
}

// locate finds the seat and the ticket of the visitor that an Attach names, or had last. If the
// client's key events are another zone's, it needs this one's from its arrival on.
func (p *State) locate(a *pb.Attach) (located *pb.Attach, member *pb.Member, account *pb.Account) {
	located = proto.CloneOf(a)
	located.Ticket = 0
	since := p.lastEvent
	if member = p.visitor(a.Visitor); member != nil {
		located.Seat, located.Ticket, since = member.Seat, member.Ticket, member.LastEvent
	} else if i := lastIndex(p.accounts, a.Visitor); i >= 0 {
		account = p.accounts[i]
		located.Seat, located.Ticket = account.Seat, account.Ticket
	}
	if h := located.Hello; h != nil && h.Zone != p.Spec.Zone {
		h.LastEvent = since
	}
	return located, member, account
}

func lastIndex(accounts []*pb.Account, visitor uint32) int {
	for i, a := range slices.Backward(accounts) {
		if a.Visitor == visitor {
			return i
		}
	}
	return -1
}

// redirect answers for a visitor who is not here, and has not left the match from here. It returns
// nil until the zone that the player was sent to has it.
func (m *Master) redirect(a *pb.Attach, account *pb.Account) *pb.Attached {
	reply := &pb.Attached{Id: a.Id, Redirect: protocol.MainZone}
	i, counted := m.find(a.Visitor)
	switch {
	case !counted && !protocol.SecondaryZone(m.Spec):
		// What it did in a later zone is not known here.
		return &pb.Attached{Id: a.Id, Refusal: removed(), Welcome: &pb.Welcome{}}
	case account != nil && m.undelivered(account.To, account.Mail):
		return nil
	case account != nil:
		reply.Redirect, reply.Welcome = account.To, m.statement(a, m.finalEvent)
	case counted:
		reply.Redirect = m.visitors[i].Zone
	}
	// The census may know of a later visit than this zone does.
	if counted && account != nil && m.visitors[i].Visit > account.Visit {
		reply.Redirect = m.visitors[i].Zone
	}
	return reply
}
