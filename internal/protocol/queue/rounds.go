package queue

import (
	"slices"
	"strconv"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/matcher"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// roundEvery lets tickets gather, so that there is a choice. Quick play does not wait for it.
	roundEvery = 100 * time.Millisecond
	// widenEvery spaces the rounds of a pool in which only time has passed.
	widenEvery = 500 * time.Millisecond
	// maxAvoided matches may refuse a ticket before it waits for a new one only.
	maxAvoided = 8
)

// A pool is the waiting tickets that may be matched with each other.
type pool struct {
	*pb.Pool
	entries   []*entry // by arrival; those that have finished stay until the next round
	writtenIn int      // the copy whose records have it, from 1

	changed  bool
	dueAt    time.Duration // of its next round, if nothing changes
	restTill time.Duration // a new match has failed, so none is tried before then, and one at a time after
	plans    []*Plan
	seats    int // of a new match of quick play, once one has been made
}

func (q *Queue) touch(p *pool) { p.changed, q.plans.hurry = true, q.plans.hurry || p.Teams == 0 }

// match plays the rounds that are due.
func (q *Queue) match(now time.Duration) {
	full := now >= q.plans.nextRound
	if !full && !q.plans.hurry {
		return
	}
	q.plans.hurry = false
	q.listings.refresh(now)
	if full {
		q.plans.nextRound, q.plans.rounds = now+roundEvery, q.plans.rounds+1
		q.expire(now)
	}
	for i := range q.pools { // each has its turn to be first, in case the plans run out
		p := q.pools[(i+q.plans.rounds)%len(q.pools)]
		switch {
		case p.Teams == 0 && (full || p.changed):
			q.seatQuickly(now, p)
		case p.Teams > 0 && full:
			q.backfill(now, p)
			q.makeMatches(now, p)
		}
	}
}

// expire also drops the finished tickets from their pools, and the pools that are then empty.
func (q *Queue) expire(now time.Duration) {
	q.pools = slices.DeleteFunc(q.pools, func(p *pool) bool {
		p.entries = slices.DeleteFunc(p.entries, func(e *entry) bool {
			if e.free() && now >= protocol.Micros(e.ticket.Entered+e.ticket.Timeout) {
				q.journal.change(nil, nil, q.finish(now, e, edit(e.ticket), expired))
			}
			return e.ticket.Status != waiting
		})
		if len(p.entries) == 0 {
			delete(q.poolsByID, p.Id)
			q.bytes -= p.SizeVT()
		}
		return len(p.entries) == 0
	})
}

func (p *pool) rules() matcher.Rules {
	return matcher.Rules{Teams: int(p.Teams), TeamSize: int(p.TeamSize), Spread: p.Spread, Widening: p.Widening, MaxSpread: p.MaxSpread}
}

// free returns the tickets that are in no plan, and the same as the matcher takes them.
func (p *pool) free() (entries []*entry, tickets []matcher.Ticket) {
	entries, tickets = make([]*entry, 0, len(p.entries)), make([]matcher.Ticket, 0, len(p.entries))
	for _, e := range p.entries {
		if t := e.ticket; e.free() {
			entries = append(entries, e)
			tickets = append(tickets, matcher.Ticket{Size: len(t.Players), Rating: t.Rating, Entered: protocol.Micros(t.Entered)})
		}
	}
	return entries, tickets
}

func teamName(index int) string { return strconv.Itoa(index + 1) }

func (q *Queue) makeMatches(now time.Duration, p *pool) {
	if now < p.restTill || !p.changed && now < p.dueAt || len(p.entries) < int(p.Teams) {
		return
	}
	limit := min(q.plans.room(p), q.plans.roomToCreate(now))
	if p.restTill != 0 {
		limit = min(limit, 1-len(p.plans))
	}
	if limit <= 0 {
		return
	}
	entries, tickets := p.free()
	matches := matcher.Match(p.rules(), now, tickets, limit)
	p.changed, p.dueAt = len(matches) == limit, now+widenEvery
	for _, teams := range matches {
		plan := &Plan{Match: q.plans.newID(p), Creates: true}
		for team, members := range teams {
			for _, i := range members {
				plan.add(entries[i], teamName(team))
			}
		}
		q.begin(now, p, plan)
	}
}

// backfill comes before new matches, since those who are playing short-handed are waiting too.
func (q *Queue) backfill(now time.Duration, p *pool) {
	matches := slices.DeleteFunc(q.listings.usable(now, family{pool: p.Id}, p.Version), func(l *listing) bool { return q.plans.byMatch[l.id] != nil })
	if len(matches) == 0 {
		return
	}
	vacancies := make([]matcher.Vacancy, len(matches))
	for i, l := range matches {
		vacancies[i] = matcher.Vacancy{Rating: l.rating, Room: l.room()}
		for team := range int(p.Teams) {
			vacancies[i].Free = append(vacancies[i].Free, int(p.TeamSize)-l.teams[teamName(team)])
		}
	}
	entries, tickets := p.free()
	allows := func(ticket, vacancy int) bool {
		e, l := entries[ticket], matches[vacancy]
		return len(e.avoid) < maxAvoided && !slices.Contains(e.avoid, l.id) && !slices.ContainsFunc(e.ticket.Players, l.has)
	}
	plans := make([]Plan, len(matches))
	for _, f := range matcher.Backfill(p.rules(), now, tickets, vacancies, allows) {
		plans[f.Vacancy].add(entries[f.Ticket], teamName(f.Team))
	}
	for i, plan := range plans {
		if len(plan.Tickets) > 0 && q.plans.room(p) > 0 {
			plan.Match, plan.Nonce = matches[i].id, matches[i].nonce
			q.begin(now, p, &plan)
		}
	}
}
