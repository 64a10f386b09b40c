package master

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A census is the main zone's list of all the players of a match of many zones. It decides who is in
// the match. Where each is, it learns a moment late.
type census struct {
	visitors    []*pb.Member // by number; replaced, never changed
	lastVisitor uint32
	listed      *pb.Roster // until somebody joins or leaves
}

func (c *census) find(visitor uint32) (int, bool) {
	return slices.BinarySearchFunc(c.visitors, visitor, func(m *pb.Member, n uint32) int { return cmp.Compare(m.Visitor, n) })
}

func (c *census) count(m *pb.Member) {
	switch i, found := c.find(m.Visitor); {
	case found && m.Zone != "":
		c.visitors[i] = m
	case found:
		c.visitors, c.listed = slices.Delete(c.visitors, i, i+1), nil
	case m.Zone != "":
		c.visitors, c.listed = slices.Insert(c.visitors, i, m), nil
		c.lastVisitor = max(c.lastVisitor, m.Visitor)
	}
}

// Census returns all of the match's players, or nil unless this is the main zone of many. It is the
// same pointer, with the zones of that time, until somebody joins or leaves.
func (p *State) Census() *pb.Roster {
	if p.listed == nil && p.Spec.Zone == protocol.MainZone {
		p.listed = &pb.Roster{Members: slices.Clone(p.visitors), LastTicket: p.lastVisitor}
	}
	return p.listed
}

func (m *Master) recount(member *pb.Member) {
	m.count(member)
	m.next.Census = append(m.next.Census, member)
}

func (m *Master) named(player string) *pb.Member {
	if i := slices.IndexFunc(m.visitors, func(v *pb.Member) bool { return v.Player == player }); i >= 0 {
		return m.visitors[i]
	}
	return nil
}

// Moving refuses what only the match's next epoch can do.
var Moving = protocol.Refuse(protocol.Unavailable, "the match is paused, or moving to another node")

// Admit enters a player in the census, unless it is there already, and sends it to the zone that it
// asks for, or else to the emptiest entrance. That holds once Written has passed the present Mark.
func (m *Master) Admit(want *pb.Member) (*pb.Member, *pb.Refusal) {
	if m.halted {
		return nil, Moving
	}
	if known := m.named(want.Player); known != nil {
		known = proto.CloneOf(known)
		known.Returning = true
		return known, nil
	}
	if refusal := protocol.RefuseQuickPlay(m.Spec, m.Roster, want); refusal != nil {
		return nil, refusal
	}
	if want.Zone != "" && protocol.FindZone(m.Spec, want.Zone) == nil {
		return nil, protocol.Refuse(protocol.NotFound, fmt.Sprintf("zone: match %s has no %.80q", m.Spec.Match, want.Zone))
	}
	if len(m.visitors) >= int(m.Spec.MaxPlayers) {
		return nil, protocol.Refuse(protocol.Full, fmt.Sprintf("match %s has its %d players", m.Spec.Match, len(m.visitors)))
	}
	crowd, zone := map[string]uint32{}, want.Zone
	for _, v := range m.visitors {
		crowd[v.Zone]++
	}
	for _, z := range m.Spec.Zones {
		if z.Entrance && want.Zone == "" && (zone == "" || crowd[z.Name] < crowd[zone]) {
			zone = z.Name
		}
	}
	if zone = cmp.Or(zone, protocol.MainZone); crowd[zone] >= m.Spec.Seats {
		return nil, protocol.Refuse(protocol.Full, fmt.Sprintf("all %d seats of zone %s are taken", m.Spec.Seats, zone))
	}
	v := &pb.Member{Player: want.Player, Team: want.Team, Visitor: m.lastVisitor + 1, Zone: zone}
	m.recount(v)
	m.send(&pb.Mail{To: zone, Body: &pb.Mail_Arrival{Arrival: &pb.Member{Player: v.Player, Team: v.Team, Data: want.Data, Visitor: v.Visitor}}})
	return v, nil
}

// Expel takes a player out of the census, and so out of whichever zone it is in.
func (m *Master) Expel(player string) *pb.Refusal {
	v := m.named(player)
	switch {
	case m.halted:
		return Moving
	case v == nil:
		return protocol.Refuse(protocol.NotFound, fmt.Sprintf("match %s has no player %q", m.Spec.Match, player))
	}
	m.setRoster(m.advancedAt, &pb.Roster{Members: m.Roster.Members, LastTicket: m.Roster.LastTicket,
		RequestDigest: m.Roster.RequestDigest, Kicked: protocol.NoteKick(m.Spec, m.Roster, player)})
	m.recount(&pb.Member{Visitor: v.Visitor})
	m.send(&pb.Mail{To: v.Zone, Body: &pb.Mail_Kick{Kick: v.Visitor}})
	return nil
}

// sight takes a zone's word on where a player is. One who was expelled while changing zones turns up
// here, and is followed.
func (m *Master) sight(s *pb.Member) {
	switch i, found := m.find(s.Visitor); {
	case !found && s.Zone != "" && protocol.FindZone(m.Spec, s.Zone) != nil:
		m.send(&pb.Mail{To: s.Zone, Body: &pb.Mail_Kick{Kick: s.Visitor}})
	case !found:
	case s.Zone == "":
		v := m.visitors[i]
		m.recount(&pb.Member{Visitor: v.Visitor})
		if v.Visit > s.Visit { // it was sent on in the very ticks in which it lost its seat
			m.send(&pb.Mail{To: v.Zone, Body: &pb.Mail_Kick{Kick: v.Visitor}})
		}
	case s.Visit > m.visitors[i].Visit && protocol.FindZone(m.Spec, s.Zone) != nil:
		v := m.visitors[i]
		m.recount(&pb.Member{Player: v.Player, Team: v.Team, Visitor: v.Visitor, Visit: s.Visit, Zone: s.Zone})
	}
}
