package master

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Admission returns who may join.
func (s *State) Admission() pb.Admission {
	return cmp.Or(s.Roster.GetAdmission(), pb.Admission_ADMISSION_OPEN)
}

// barsPlayers reports whether a node of version 0.1.0, which knows of neither, would let in a player who is banned or shut out.
func (s *State) barsPlayers() bool {
	return len(s.Roster.GetBanned()) > 0 || s.Admission() == pb.Admission_ADMISSION_CLOSED
}

// admit decides on a new player, given the others, and returns it with the zone that it is to begin in.
func (p *Players) admit(want *pb.Member, others []*pb.Member) (*pb.Member, *pb.Refusal) {
	spec := p.state.Spec
	zone, crowd := entrance(spec, others, want.Zone)
	refusal := protocol.RefuseQuickPlay(spec, p.state.Roster, want)
	switch {
	case refusal != nil:
	case protocol.IsBanned(p.state.Roster, want.Player):
		refusal = protocol.Refuse(protocol.Banned, fmt.Sprintf("player: %q is banned from match %s", want.Player, spec.Match))
	case p.state.Admission() == pb.Admission_ADMISSION_CLOSED:
		refusal = protocol.Refuse(protocol.Closed, fmt.Sprintf("the game has closed match %s to new players", spec.Match))
	case len(others) >= int(spec.MaxPlayers) && zone == "":
		refusal = protocol.RefuseFull(protocol.LimitSeats, fmt.Sprintf("all %d seats of match %s are taken", len(others), spec.Match))
	case len(others) >= int(spec.MaxPlayers):
		refusal = protocol.RefuseFull(protocol.LimitSeats, fmt.Sprintf("match %s has its %d players", spec.Match, len(others)))
	case zone != "" && crowd >= spec.Seats:
		refusal = protocol.RefuseFull(protocol.LimitSeats, fmt.Sprintf("all %d seats of zone %s are taken", spec.Seats, zone))
	}
	member := &pb.Member{Seat: uint32(game.Nobody), Player: want.Player, Team: want.Team, Data: want.Data}
	if zone != "" {
		member.Seat, member.Zone, member.Visitor = 0, zone, p.state.players.lastVisitor+1+uint32(len(others)-len(p.all()))
	}
	if refusal == nil {
		refusal = p.askGame(member, others)
	}
	if refusal == nil && p.HasRoom != nil {
		if zone == "" {
			crowd = uint32(len(others))
		}
		refusal = p.HasRoom(zone, int(crowd)+1)
	}
	if refusal != nil {
		return nil, refusal
	}
	return member, nil
}

// refuseTeamless keeps a player who has lost the seat that the queue gave it from coming back on no team.
func (p *Players) refuseTeamless(want *pb.Member) *pb.Refusal {
	if p.state.Spec.Pool == 0 || want.Team != "" || protocol.IsBanned(p.state.Roster, want.Player) {
		return nil
	}
	return protocol.Refuse(protocol.NotFound, fmt.Sprintf("player: the queue's match %s holds no seat for %q; give a team to add the player", p.state.Spec.Match, want.Player))
}

// askGame asks the state of the newest tick. The answer is journaled as the roster, so a replay need not ask again.
func (p *Players) askGame(member *pb.Member, others []*pb.Member) (refusal *pb.Refusal) {
	sim := p.state.sim
	if _, ok := sim.State().(game.Admitter); !ok {
		return nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			p.fail(fmt.Errorf("the game's Admit failed: %v", cause))
			refusal = protocol.Refuse(protocol.Ended, fmt.Sprintf("match %s is over: %s", p.state.Spec.Match, p.state.Ending.GetDetail()))
		}
	}()
	if _, err := sim.Run(p.seats.ticks.shown); err != nil { // in a new epoch of trailing, only the last copy is up to date
		panic(err)
	}
	seated := make([]game.Join, len(others))
	for i, other := range others {
		seated[i] = joinOf(other)
	}
	if err := sim.State().(game.Admitter).Admit(joinOf(member), seated); err != nil {
		return protocol.Refuse(protocol.Refused, clip(err.Error(), game.MaxReason))
	}
	return nil
}

func joinOf(m *pb.Member) game.Join {
	j := game.Join{Seat: game.Seat(m.Seat), Player: m.Player, Team: m.Team, Data: m.Data, Visitor: cmp.Or(m.Visitor, m.Ticket)}
	if m.Zone != "" { // its seat is that zone's business
		j.Seat = game.Nobody
	}
	return j
}

// Hold gives all of a party a seat, or none of them. One who has a seat already keeps it, and it is held afresh.
// That holds once the Mark is Written.
func (p *Players) Hold(now time.Duration, party *pb.Party) (Mark, *pb.Refusal) {
	if refusal := p.refuseChange(); refusal != nil {
		return 0, refusal
	}
	all := slices.Clone(p.all())
	before := len(all)
	for _, want := range party.GetMembers() {
		var refusal *pb.Refusal
		member := named(all, want.Player)
		switch {
		case member != nil && member.Ticket != 0:
			refusal = p.seats.renew(now, member)
		case member != nil:
		case protocol.WasKicked(p.state.Roster, want.Player):
			refusal = protocol.RefuseFull(protocol.LimitSeats, fmt.Sprintf("match %s has no seat for this player", p.state.Spec.Match))
		case party.TeamSize > 0 && teamSize(all, want.Team) >= party.TeamSize:
			refusal = protocol.RefuseFull(protocol.LimitSeats, fmt.Sprintf("team %q of match %s has its %d players", want.Team, p.state.Spec.Match, party.TeamSize))
		default:
			member, refusal = p.admit(want, all)
			all = append(all, member)
		}
		if refusal != nil {
			refusal.Player = want.Player
			return 0, refusal
		}
	}
	for _, member := range all[before:] {
		p.place(now, member)
	}
	return p.record.hurry(), nil
}

func teamSize(players []*pb.Member, team string) (n uint32) {
	for _, m := range players {
		if m.Team == team {
			n++
		}
	}
	return n
}

// carryOver seats the players of the match that a rematch follows. They keep their numbers, so that the
// passes of their connections stay good.
func (p *Players) carryOver(players *pb.Roster) {
	r := p.seats.changeRoster()
	r.Kicked, r.Banned, r.Removals = players.Kicked, players.Banned, players.Removals
	if p.state.Spec.Zone == "" {
		r.Members, r.LastTicket = players.Members, players.LastTicket
		return
	}
	for _, m := range players.Members {
		zone, crowd := entrance(p.state.Spec, p.all(), "")
		for _, other := range p.state.Spec.Zones {
			if crowd >= p.state.Spec.Seats {
				zone, crowd = entrance(p.state.Spec, p.all(), other.Name)
			}
		}
		p.place(0, &pb.Member{Player: m.Player, Team: m.Team, Data: m.Data, Visitor: m.Visitor, Zone: zone})
	}
	p.state.players.lastVisitor = players.LastTicket
}

// WithPlayers returns the first record of a new match, whose State this is, with seats held for some players.
// It uses the State up.
func (s *State) WithPlayers(players *pb.Roster) ([]byte, *pb.Refusal) {
	m := New(s, "", 0, 0)
	if s.Spec.Previous != 0 {
		m.Players.carryOver(players)
	} else if _, refusal := m.Players.Hold(0, &pb.Party{Members: players.Members}); refusal != nil {
		return nil, refusal
	}
	r := m.header()
	r.Checkpoint = m.State.checkpoint()
	return protocol.Marshal(nil, r), nil
}

// takeAdmission takes what the game has set in the tick being sealed. The main zone has the match's admission.
func (p *Players) takeAdmission(a game.Admission) error {
	repeated := a == p.asked
	p.asked = a
	switch {
	case a > game.Backfill:
		return fmt.Errorf("the game set Admission to %d, which is none of Open, Closed and Backfill", a)
	case a == 0 || repeated:
	case protocol.SecondaryZone(p.state.Spec):
		p.state.transfers.sendAdmission(pb.Admission(a))
	default:
		p.setAdmission(pb.Admission(a))
	}
	return nil
}

func (p *Players) setAdmission(a pb.Admission) {
	if a != p.state.Admission() {
		p.seats.changeRoster().Admission = a
	}
}

// sendAdmission is bounded as sendLocation is.
func (l *transferLog) sendAdmission(a pb.Admission) {
	if len(l.unacked) < protocol.MaxVisitors {
		l.send(&pb.Mail{To: protocol.MainZone, Body: &pb.Mail_Admission{Admission: a}})
	}
}
