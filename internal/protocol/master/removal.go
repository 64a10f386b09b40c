package master

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxReasonBytes bounds the reasons that the roster keeps for removed players.
const maxReasonBytes = 16 << 10

// A Kick is a backend's removal of a player.
type Kick struct {
	Player, Reason string
	Ban            bool // also of a player who is not in the match
}

// Kick takes a player out of the match, in whichever zone it is. That holds once the Mark is Written.
// Matchmaking gives the player no other seat in this match.
func (p *Players) Kick(now time.Duration, k Kick) (Mark, *pb.Refusal) {
	if refusal := p.refuseChange(); refusal != nil {
		return 0, refusal
	}
	member, r, match := named(p.all(), k.Player), p.state.Roster, p.state.Spec.Match
	final := named(p.record.finalRoster.GetMembers(), k.Player) // it is there if an earlier try is not final yet
	switch {
	case k.Ban && len(r.Banned) >= protocol.MaxBans && !protocol.IsBanned(r, k.Player):
		return 0, protocol.RefuseFull(protocol.LimitBans, fmt.Sprintf("ban: match %s has its limit of %d banned players", match, protocol.MaxBans))
	case k.Ban:
		p.ban(k.Player)
	case member == nil && (final == nil || final.Visitor != 0):
		return 0, protocol.Refuse(protocol.NotFound, fmt.Sprintf("match %s has no player %q", match, k.Player))
	}
	if member == nil {
		return p.record.hurry(), nil
	}
	p.noteKick(k.Player)
	p.noteReason(cmp.Or(member.Visitor, member.Ticket), k.Reason)
	if member.Zone == "" {
		p.seats.evict(now, member)
	} else {
		p.list(&pb.Member{Visitor: member.Visitor})
		p.sendKick(member.Zone, member.Visitor)
	}
	return p.record.hurry(), nil
}

func (p *Players) noteKick(player string) {
	kicked := protocol.NoteKick(p.state.Spec, p.state.Roster, player)
	p.seats.changeRoster().Kicked = kicked
}

func (p *Players) sendKick(zone string, visitor uint32) {
	p.state.transfers.send(&pb.Mail{To: zone, Body: &pb.Mail_Kick{Kick: visitor}, Reason: p.state.reasonFor(visitor)})
}

// remove takes out a player whom the game has removed in the tick being sealed. The seat may have gone to
// another since, so the account says who is meant.
func (p *Players) remove(now time.Duration, r game.Removal) {
	a, reason := p.state.accounts.bySeat(r.Seat), clip(r.Reason, game.MaxReason)
	if p.seats.occupant(a) == nil && !r.Ban { // a game may repeat it until it sees the Leave
		return
	}
	p.noteReason(cmp.Or(a.Visitor, a.Ticket), reason)
	if protocol.SecondaryZone(p.state.Spec) {
		gone := &pb.Member{Player: a.Player, Visitor: a.Visitor, Visit: a.Visit}
		p.state.transfers.send(&pb.Mail{To: protocol.MainZone, Body: &pb.Mail_Sighting{Sighting: gone}, Reason: reason, Ban: r.Ban})
	} else if r.Ban {
		p.ban(a.Player)
	}
	p.seats.evict(now, a)
}

// noteLastLeavers takes a zone's lastLeavers, who have no seat in a rematch. They stay in the list as Evicted, since they
// are owed the key events up to the end.
func (p *Players) noteLastLeavers(reports []*pb.Mail) {
	for _, t := range reports {
		seen := t.GetSighting()
		if seen == nil || seen.Zone != "" {
			continue
		}
		p.noteReason(seen.Visitor, t.Reason)
		if t.Ban {
			p.ban(seen.Player)
		}
		if l := p.state.players.get(seen.Visitor); l != nil {
			p.list(&pb.Member{Player: l.Player, Team: l.Team, Visitor: l.Visitor, Visit: l.Visit, Zone: l.Zone, Evicted: true})
		}
	}
}

func (p *Players) ban(player string) {
	banned := protocol.NoteBan(p.state.Roster, player)
	p.seats.changeRoster().Banned = banned
}

// noteReason keeps the reason for a player's removal. Its gateway gets it with the Leave, or else when it attaches.
func (p *Players) noteReason(number uint32, reason string) {
	if reason == "" || p.state.reasonFor(number) != "" {
		return
	}
	kept, size := append(slices.Clip(p.state.Roster.Removals), &pb.Removal{Number: number, Reason: reason}), 0
	for i, r := range slices.Backward(kept) {
		size += r.SizeVT()
		if size > maxReasonBytes {
			kept = kept[i+1:]
			break
		}
	}
	p.seats.changeRoster().Removals = kept
}

// announceReason puts the reason for a Leave that is being sealed, if it has one, in the next frame.
func (p *Players) announceReason(seat game.Seat) {
	a := p.state.accounts.bySeat(seat)
	number := cmp.Or(a.GetVisitor(), a.GetTicket())
	if reason := p.state.reasonFor(number); reason != "" {
		p.frame.removals = append(p.frame.removals, &pb.Removal{Number: number, Reason: reason})
	}
}

func (s *State) reasonFor(number uint32) string {
	return find(s.Roster.Removals, func(r *pb.Removal) bool { return r.Number == number }).GetReason()
}

// removed refuses the player of an Attach, who has no seat.
func (s *State) removed(a *pb.Attach) *pb.Refusal {
	refusal := removed()
	refusal.Detail = cmp.Or(s.reasonFor(cmp.Or(a.Visitor, a.Ticket)), refusal.Detail)
	return refusal
}

// clip cuts a text to a number of bytes, and makes it valid UTF-8, as protobuf demands.
func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
