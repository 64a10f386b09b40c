package master

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A zone owns its seats, and the main zone also decides who is in the match. With one zone, its roster is
// the list of players, and a player who joins is seated at once. With many, the main zone keeps a
// playerList besides, and a transfer takes the player to the zone that seats it.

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
	case found && m.Zone != "":
		l.members[i] = m
	case found:
		l.members, l.snapshot = slices.Delete(l.members, i, i+1), nil
	case m.Zone != "":
		l.members, l.snapshot = slices.Insert(l.members, i, m), nil
		l.lastVisitor = max(l.lastVisitor, m.Visitor)
	}
}

// entrance returns the zone that a new player goes to, and how many are there: the one that it
// asks for, or else the emptiest entrance.
func (l *playerList) entrance(spec *pb.Spec, wanted string) (zone string, players uint32) {
	crowd, zone := map[string]uint32{}, wanted
	for _, m := range l.members {
		crowd[m.Zone]++
	}
	for _, z := range spec.Zones {
		if z.Entrance && wanted == "" && (zone == "" || crowd[z.Name] < crowd[zone]) {
			zone = z.Name
		}
	}
	zone = cmp.Or(zone, protocol.MainZone)
	return zone, crowd[zone]
}

func (s *State) oneZone() bool { return s.Spec.Zone == "" }

// Players returns all of the match's players, or nil in a secondary zone. It is the same pointer, with
// the players' zones of that time, until somebody joins or leaves.
func (s *State) Players() *pb.Roster {
	l := &s.players
	if s.oneZone() {
		return s.Roster
	} else if l.snapshot == nil && s.Spec.Zone == protocol.MainZone {
		l.snapshot = &pb.Roster{Members: slices.Clone(l.members), LastTicket: l.lastVisitor}
	}
	return l.snapshot
}

func (s *State) playerNamed(name string) *pb.Member {
	if s.oneZone() {
		return named(s.Roster.Members, name)
	}
	return named(s.players.members, name)
}

func named(members []*pb.Member, name string) *pb.Member {
	return find(members, func(m *pb.Member) bool { return m.Player == name })
}

// Moving refuses what only the match's next epoch can do.
var Moving = protocol.Refuse(protocol.Unavailable, "the match is paused, or moving to another node")

func (m *Master) refusePlayerChange() *pb.Refusal {
	if m.State.Ending != nil {
		return protocol.Refuse(protocol.Ended, fmt.Sprintf("match %s is over", m.State.Spec.Match))
	} else if m.stage.halted() {
		return Moving
	}
	return nil
}

// Join lets a player into the match, unless it is there already. That holds once the Mark is Written.
func (m *Master) Join(now time.Duration, want *pb.Member) (*pb.Member, Mark, *pb.Refusal) {
	if refusal := m.refusePlayerChange(); refusal != nil {
		return nil, 0, refusal
	}
	member, refusal := m.seats.admit(now, want)
	if refusal == nil && m.State.oneZone() { // with many, the player's own zone is asked: see ExpectVisitor
		refusal = m.seats.expect(now, member)
	}
	switch {
	case refusal != nil:
		return nil, 0, refusal
	case m.State.oneZone() && member.Ticket <= m.record.finalRoster.GetLastTicket():
		return member, 0, nil
	}
	m.record.urgent = true
	return member, m.record.mark(), nil
}

// Kick takes a player out of the match, in whichever zone it is. That holds once the Mark is Written.
// Quick play gives the player no other seat in this match.
func (m *Master) Kick(now time.Duration, player string) (Mark, *pb.Refusal) {
	if refusal := m.refusePlayerChange(); refusal != nil {
		return 0, refusal
	}
	if member := m.State.playerNamed(player); member != nil {
		m.seats.kick(now, member)
	} else if !m.State.oneZone() || named(m.record.finalRoster.GetMembers(), player) == nil { // or an earlier try is not final yet
		return 0, protocol.Refuse(protocol.NotFound, fmt.Sprintf("match %s has no player %q", m.State.Spec.Match, player))
	}
	m.record.urgent = true
	return m.record.mark(), nil
}

func (s *seating) admit(now time.Duration, want *pb.Member) (*pb.Member, *pb.Refusal) {
	state, spec, known := s.state, s.state.Spec, s.state.playerNamed(want.Player)
	if known != nil && !state.oneZone() {
		known = proto.CloneOf(known)
		known.Returning = true
		return known, nil
	}
	if want.Zone != "" && want.Zone != protocol.MainZone && protocol.FindZone(spec, want.Zone) == nil {
		return nil, protocol.Refuse(protocol.NotFound, fmt.Sprintf("zone: match %s has no %.80q", spec.Match, want.Zone))
	}
	if known != nil {
		return known, nil
	}
	if refusal := protocol.RefuseQuickPlay(spec, state.Roster, want); refusal != nil {
		return nil, refusal
	}
	member := &pb.Member{Player: want.Player, Team: want.Team, Data: want.Data}
	if state.oneZone() {
		if n := len(state.Roster.Members); n >= int(spec.MaxPlayers) {
			return nil, protocol.Refuse(protocol.Full, fmt.Sprintf("all %d seats of match %s are taken", n, spec.Match))
		}
		s.seat(now, member)
		return member, nil
	}
	if n := len(state.players.members); n >= int(spec.MaxPlayers) {
		return nil, protocol.Refuse(protocol.Full, fmt.Sprintf("match %s has its %d players", spec.Match, n))
	}
	zone, players := state.players.entrance(spec, want.Zone)
	if players >= spec.Seats {
		return nil, protocol.Refuse(protocol.Full, fmt.Sprintf("all %d seats of zone %s are taken", spec.Seats, zone))
	}
	member.Visitor = state.players.lastVisitor + 1
	listed := &pb.Member{Player: member.Player, Team: member.Team, Visitor: member.Visitor, Zone: zone}
	s.list(listed)
	state.transfers.sendPlayer(zone, member)
	return listed, nil
}

func (s *seating) kick(now time.Duration, player *pb.Member) {
	r := s.state.Roster
	s.setRoster(now, &pb.Roster{Members: r.Members, LastTicket: r.LastTicket, RequestDigest: r.RequestDigest,
		Kicked: protocol.NoteKick(s.state.Spec, r, player.Player)})
	if s.state.oneZone() {
		s.evict(now, player)
		return
	}
	s.list(&pb.Member{Visitor: player.Visitor})
	s.state.transfers.sendKick(player.Zone, player.Visitor)
}

// list changes the playerList, and journals that.
func (s *seating) list(player *pb.Member) {
	s.state.players.set(player)
	s.record.next.Census = append(s.record.next.Census, player)
}

// relocate takes a zone's report of where a player is. One who was kicked while changing zones turns up
// here, and the kick is sent after it.
func (s *seating) relocate(seen *pb.Member) {
	listed, inZone := s.state.players.get(seen.Visitor), protocol.FindZone(s.state.Spec, seen.Zone) != nil
	switch {
	case listed == nil && inZone:
		s.state.transfers.sendKick(seen.Zone, seen.Visitor)
	case listed == nil:
	case seen.Zone == "":
		s.list(&pb.Member{Visitor: listed.Visitor})
		if listed.Visit > seen.Visit { // it was sent on in the very ticks in which it lost its seat
			s.state.transfers.sendKick(listed.Zone, listed.Visitor)
		}
	case seen.Visit > listed.Visit && inZone:
		s.list(&pb.Member{Player: listed.Player, Team: listed.Team, Visitor: listed.Visitor, Visit: seen.Visit, Zone: seen.Zone})
	}
}
