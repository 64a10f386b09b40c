package master

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A playerList is all the players of a match of many zones. It learns a moment late which zone each is in.
type playerList struct {
	members     []*pb.Member // by Visitor, a player's number in the match; each is replaced, never changed
	lastVisitor uint32
	snapshot    *pb.Roster // until somebody joins or leaves
}

func (l *playerList) index(visitor uint32) (int, bool) {
	return slices.BinarySearchFunc(l.members, visitor, func(m *pb.Member, n uint32) int { return cmp.Compare(m.Visitor, n) })
}

func (l *playerList) get(visitor uint32) *pb.Member {
	if i, found := l.index(visitor); found {
		return l.members[i]
	}
	return nil
}

// set adds or replaces a player, or removes one that has no zone.
func (l *playerList) set(m *pb.Member) {
	switch i, found := l.index(m.Visitor); {
	case found && m.Zone != "": // only the first record of a player has its data
		m = proto.CloneOf(m)
		m.Data, m.DataOmitted = l.members[i].Data, l.members[i].DataOmitted
		l.members[i] = m
		if m.Evicted {
			l.snapshot = nil
		}
	case found:
		l.members, l.snapshot = slices.Delete(l.members, i, i+1), nil
	case m.Zone != "":
		l.members, l.snapshot = slices.Insert(l.members, i, m), nil
		l.lastVisitor = max(l.lastVisitor, m.Visitor)
	}
}

// Players returns all of the match's players, or nil in a secondary zone. It is the same pointer, with
// the players' zones of that time, until somebody joins or leaves.
func (s *State) Players() *pb.Roster {
	l := &s.players
	if s.Spec.Zone == "" {
		return s.Roster
	} else if l.snapshot == nil && s.Spec.Zone == protocol.MainZone {
		l.snapshot = &pb.Roster{Members: slices.DeleteFunc(slices.Clone(l.members), (*pb.Member).GetEvicted), LastTicket: l.lastVisitor}
	}
	return l.snapshot
}

func named(members []*pb.Member, name string) *pb.Member {
	return find(members, func(m *pb.Member) bool { return m.Player == name })
}

// Players decides who is in the match, and gives each player to a zone, which owns the seats. It is in use
// in the main zone. A member without a Zone needs no transfer to get its seat: the match has only this zone,
// whose roster is then also the list of players.
type Players struct {
	// HasRoom, if set, may refuse a new player, with whom a zone would have so many. The name is empty in a match of one zone.
	HasRoom func(zone string, players int) *pb.Refusal

	state  *State
	record *recordBuilder
	seats  *seating
	stage  *stage
	frame  *frameBuilder
	fail   func(error) // ends the match for a fault of the game

	asked game.Admission // by the game, in the last sealed tick
}

// Moving refuses what only the match's next epoch can do.
var Moving = protocol.Refuse(protocol.Unavailable, "the match is paused, or moving to another node")

func (p *Players) refuseChange() *pb.Refusal {
	if p.state.Ending != nil {
		return protocol.Refuse(protocol.Ended, fmt.Sprintf("match %s is over", p.state.Spec.Match))
	} else if p.stage.halted() {
		return Moving
	}
	return nil
}

// all returns the players, each with its latest zone.
func (p *Players) all() []*pb.Member {
	if p.state.Spec.Zone == "" {
		return p.state.Roster.Members
	}
	return p.state.players.members
}

// Join lets a player into the match, unless it is there already. That holds once the Mark is Written.
func (p *Players) Join(now time.Duration, want *pb.Member) (*pb.Member, Mark, *pb.Refusal) {
	member, refusal := named(p.all(), want.Player), p.refuseChange()
	if refusal == nil && member.GetZone() != "" { // its own zone is asked next: see Expect
		member = proto.CloneOf(member)
		member.Returning = true
		return member, p.record.hurry(), nil
	}
	if spec := p.state.Spec; refusal == nil && cmp.Or(want.Zone, protocol.MainZone) != protocol.MainZone && protocol.FindZone(spec, want.Zone) == nil {
		refusal = protocol.Refuse(protocol.NotFound, fmt.Sprintf("zone: match %s has no %.80q", spec.Match, want.Zone))
	}
	if refusal == nil && member == nil {
		refusal = p.refuseTeamless(want)
	}
	if refusal == nil && member == nil {
		member, refusal = p.admit(want, p.all())
		if refusal == nil {
			member = p.place(now, member)
		}
	}
	if refusal == nil && member.Zone == "" {
		refusal = p.seats.expect(now, member)
	}
	switch {
	case refusal != nil:
		return nil, 0, refusal
	case member.Zone == "" && member.Ticket <= p.record.finalRoster.GetLastTicket():
		return member, 0, nil
	}
	return member, p.record.hurry(), nil
}

// entrance returns the zone that a new player goes to, and how many are there: the one that it
// asks for, or else the emptiest entrance.
func entrance(spec *pb.Spec, players []*pb.Member, wanted string) (zone string, there uint32) {
	crowd, zone := map[string]uint32{}, protocol.FindZone(spec, wanted).GetName()
	for _, m := range players {
		crowd[m.Zone]++
	}
	for _, z := range spec.Zones {
		if z.Entrance && wanted == "" && (zone == "" || crowd[z.Name] < crowd[zone]) {
			zone = z.Name
		}
	}
	zone = cmp.Or(zone, spec.Zone)
	return zone, crowd[zone]
}

// maxListedData bounds the join data that the list of players keeps, for the game's Admit and for a rematch.
const maxListedData = 256 << 10

// place gives a player who has been admitted to its Zone, and returns it as it is listed.
func (p *Players) place(now time.Duration, member *pb.Member) *pb.Member {
	if member.Zone == "" {
		p.seats.seat(now, member)
		return member
	}
	listed, size := proto.CloneOf(member), len(member.Data)
	for _, other := range p.all() {
		size += len(other.Data)
	}
	if size > maxListedData {
		listed.Data, listed.DataOmitted = nil, true
	}
	member.Zone = ""
	p.list(listed)
	p.state.transfers.sendPlayer(listed.Zone, member)
	return listed
}

// list changes the playerList, and journals that.
func (p *Players) list(player *pb.Member) {
	p.state.players.set(player)
	p.record.next.Census = append(p.record.next.Census, player)
}

// relocate takes a zone's report of where a player is. One who was kicked while changing zones turns up
// here, and the kick is sent after it.
func (p *Players) relocate(seen *pb.Member) {
	listed, inZone := p.state.players.get(seen.Visitor), protocol.FindZone(p.state.Spec, seen.Zone) != nil
	switch {
	case listed == nil && inZone:
		p.sendKick(seen.Zone, seen.Visitor)
	case listed == nil:
	case seen.Zone == "":
		p.list(&pb.Member{Visitor: listed.Visitor})
		if listed.Visit > seen.Visit { // it was sent on in the very ticks in which it lost its seat
			p.sendKick(listed.Zone, listed.Visitor)
		}
	case seen.Visit > listed.Visit && inZone:
		p.list(&pb.Member{Player: listed.Player, Team: listed.Team, Visitor: listed.Visitor, Visit: seen.Visit, Zone: seen.Zone})
	}
}
