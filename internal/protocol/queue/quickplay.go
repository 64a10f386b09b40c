package queue

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Quick play is a pool without teams or ratings. Every public match of its family counts as asking for backfill, and one
// ticket is enough for a new match.

// A target is a match that a round of quick play may give players to.
type target struct {
	plan    Plan
	players int  // with those who are on their way
	seats   int  // math.MaxInt if not known yet
	busy    bool // it has a plan under way, so its next players wait for that
}

func (q *Queue) targetOf(id string, p *pool) *target {
	t := &target{plan: Plan{Match: id}, seats: cmp.Or(p.seats, math.MaxInt)}
	l := q.listings.byID[id]
	if l != nil {
		t.players, t.seats = len(l.players), l.seats
	}
	if plan := q.plans.byMatch[id]; plan != nil {
		t.busy = true
		for _, ticket := range plan.Tickets {
			if l == nil || !l.has(ticket.Players[0]) {
				t.players++
			}
		}
	}
	return t
}

// seatQuickly gives each player the match in which it has a seat, or else the fullest with room, or else a new one.
func (q *Queue) seatQuickly(now time.Duration, p *pool) {
	p.changed = false
	own := family{game: p.Game, prefix: p.Prefix}
	var all, open []*target
	byID := map[string]*target{}
	find := func(id string) *target {
		if byID[id] == nil {
			byID[id] = q.targetOf(id, p)
			all = append(all, byID[id])
		}
		return byID[id]
	}
	for _, l := range q.listings.usable(now, own, p.Version) {
		open = append(open, find(l.id))
	}
	for _, plan := range p.plans {
		if plan.Creates && q.listings.byID[plan.Match] == nil {
			open = append(open, find(plan.Match))
		}
	}
	slices.SortStableFunc(open, func(a, b *target) int { return b.players - a.players })
	for _, e := range p.entries {
		if !e.free() {
			continue
		}
		if l := q.seatOf(e, own); l != nil {
			find(l.id).take(e)
			continue
		}
		open = slices.DeleteFunc(open, func(t *target) bool { return t.players >= t.seats })
		i := slices.IndexFunc(open, func(t *target) bool { return !slices.Contains(e.avoid, t.plan.Match) })
		if i < 0 {
			i, open = len(open), append(open, find(q.plans.newID(p)))
			open[i].plan.Creates = true
		}
		open[i].players++
		open[i].take(e)
	}
	for _, t := range all {
		if len(t.plan.Tickets) > 0 && q.plans.room(p) > 0 {
			q.begin(now, p, &t.plan)
		}
	}
}

// take adds a player to the target's plan, if that may grow. Only the game knows how many seats a new match has.
func (t *target) take(e *entry) {
	if !t.busy {
		t.plan.add(e, e.ticket.Team)
		t.busy = t.seats == math.MaxInt || len(t.plan.Tickets) == protocol.MaxPlayers
	}
}

// seatOf returns a match of the family in which a ticket's player has a seat.
func (q *Queue) seatOf(e *entry, f family) (first *listing) {
	for _, l := range q.listings.byPlayer[protocol.PlayerHash(e.ticket.Players[0])] {
		if l.quickPlay == f && !slices.Contains(e.avoid, l.id) && (first == nil || l.id < first.id) {
			first = l
		}
	}
	return first
}

// seatedQuickly concludes one ticket of a plan. A match that has no seat for the player is passed over, and any other
// refusal is the caller's answer.
func (q *Queue) seatedQuickly(now time.Duration, e *entry, t *pb.QueueTicket, seat *pb.Answer) *pb.QueueTicket {
	switch refused := seat.Refusal; refused.GetReason() {
	case "":
		m := seat.Member
		q.listings.learn(now, seat.Match)
		e.pool.seats = cmp.Or(e.pool.seats, newSeats(t, seat.Match))
		t.Nonce, t.Node, t.Seat = seat.Match.Spec.Nonce, seat.Match.Node, &pb.Member{Seat: m.Seat, Ticket: m.Ticket, Visitor: m.Visitor, Zone: m.Zone}
		return q.finish(now, e, t, matched)
	case protocol.Ended:
		q.listings.remove(t.Match)
		q.Changed(t.Match)
		fallthrough
	case protocol.Full, protocol.Closed, protocol.Banned:
		e.avoid = append(e.avoid, t.Match)
		if t.Creates { // or a game that is never open would be started again and again
			t.Failures++
		}
		return q.giveBack(now, e, t, refused)
	default:
		t.Refusal = refused
		return q.finish(now, e, t, cancelled)
	}
}

func newSeats(t *pb.QueueTicket, d *pb.Description) int {
	if t.Creates {
		return int(d.Spec.MaxPlayers)
	}
	return 0
}
