package queue

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// maxPlans are under way at once, and maxPoolPlans of them for one pool.
	maxPlans, maxPoolPlans = 256, 64
	// The number of new matches that are made at once grows from minWindow while each takes less than slowPlan, and
	// halves when one takes longer. A slow store would otherwise be buried under retries, with the running matches'
	// records behind them. A plan that has taken stuckPlan no longer counts.
	minWindow           = 4
	slowPlan, stuckPlan = 500 * time.Millisecond, protocol.RequestTimeout
	// maxFailures cancel a ticket, so that one whose match cannot start, or kills nodes, is not tried for ever.
	maxFailures = 3
	// restFor is how long a pool or a match is left alone after a failure.
	restFor = time.Second
)

// A Plan is the decision to seat tickets in a match. The driver carries it out, which is safe to repeat, and reports to
// Seated. A match has one plan at a time.
type Plan struct {
	Pool    *pb.Pool
	Match   string
	Nonce   uint64 // of a match that asks for backfill
	Creates bool
	Tickets []*pb.QueueTicket // each with its team
	// Resumed says that an earlier owner may have carried it out. Suspect says that too many have died with it, so the
	// driver only looks whether one did.
	Resumed, Suspect bool

	began time.Duration
}

// Result is what has come of a Plan. It has a Refusal, or else for quick play Seats, and otherwise a Match.
type Result struct {
	Refusal *pb.Refusal
	Match   *pb.Description // which holds the seats of all the tickets
	Seats   []*pb.Answer    // one for each ticket
}

func (p *Plan) add(e *entry, team string) {
	t := edit(e.ticket)
	t.Team, p.Tickets = team, append(p.Tickets, t)
}

type planner struct {
	byMatch    map[string]*Plan
	seed, made uint64
	window     int

	nextRound time.Duration
	rounds    int
	hurry     bool // a pool of quick play has changed
}

func (ps *planner) room(p *pool) int { return min(maxPlans-len(ps.byMatch), maxPoolPlans-len(p.plans)) }

// roomToCreate returns how many more new matches the window allows.
func (ps *planner) roomToCreate(now time.Duration) int {
	room := ps.window
	for _, plan := range ps.byMatch {
		if plan.Creates && now-plan.began < stuckPlan {
			room--
		}
	}
	return room
}

func (ps *planner) adjustWindow(took time.Duration) {
	if took < slowPlan {
		ps.window = min(ps.window+1, maxPlans)
	} else {
		ps.window = max(ps.window/2, minWindow)
	}
}

func (ps *planner) newID(p *pool) string {
	ps.made++
	id := sha256.Sum256(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, ps.seed), ps.made))
	for i := range id {
		id[i] = "abcdefghijklmnopqrstuvwxyz234567"[id[i]%32]
	}
	return p.Prefix + string(id[:16])
}

// begin journals a plan, whose tickets are edits.
func (q *Queue) begin(now time.Duration, p *pool, plan *Plan) {
	plan.began = now
	plan.Pool, q.plans.byMatch[plan.Match], p.plans = p.Pool, plan, append(p.plans, plan)
	for _, t := range plan.Tickets {
		t.Match, t.Nonce, t.Creates = plan.Match, plan.Nonce, plan.Creates
		q.set(q.tickets[t.Id], t)
	}
	q.journal.change(p, plan, plan.Tickets...)
}

// resumePlans takes up the plans of the last owner. Its death is counted against them before they are tried again.
func (q *Queue) resumePlans(crashed bool) {
	for _, p := range q.pools {
		var plans []*Plan
		for _, e := range p.entries {
			if e.free() {
				continue
			}
			t := edit(e.ticket)
			i := slices.IndexFunc(plans, func(plan *Plan) bool { return plan.Match == t.Match })
			if i < 0 {
				i, plans = len(plans), append(plans, &Plan{Match: t.Match, Nonce: t.Nonce, Creates: t.Creates, Resumed: true})
			}
			if crashed {
				t.Failures++
			}
			plans[i].Tickets, plans[i].Suspect = append(plans[i].Tickets, t), plans[i].Suspect || t.Failures >= maxFailures
		}
		for _, plan := range plans {
			q.begin(q.began, p, plan)
		}
	}
}

// Seated takes the result of a plan.
func (q *Queue) Seated(now time.Duration, plan *Plan, r Result) {
	if q.journal.leaving {
		return
	}
	now += q.offset
	p := q.poolsByID[plan.Pool.Id]
	delete(q.plans.byMatch, plan.Match)
	p.plans = slices.DeleteFunc(p.plans, func(other *Plan) bool { return other == plan })
	q.touch(p)
	if plan.Creates {
		q.plans.adjustWindow(now - plan.began)
	}
	q.noteResult(now, p, plan, r)
	changed := make([]*pb.QueueTicket, len(plan.Tickets))
	for i, t := range plan.Tickets {
		switch e, t := q.tickets[t.Id], edit(t); {
		case r.Refusal != nil:
			changed[i] = q.refused(now, e, t, r.Refusal)
		case t.QuickPlay:
			changed[i] = q.seatedQuickly(now, e, t, r.Seats[i])
		default:
			t.Nonce = r.Match.Spec.Nonce
			changed[i] = q.finish(now, e, t, matched)
		}
	}
	q.journal.change(p, nil, changed...)
}

func (q *Queue) noteResult(now time.Duration, p *pool, plan *Plan, r Result) {
	q.listings.noteRoom(now, plan.Match, r.Match, r.Refusal)
	for _, seat := range r.Seats {
		q.listings.noteRoom(now, plan.Match, seat.Match, seat.Refusal)
	}
	switch l := q.listings.byID[plan.Match]; {
	case r.Refusal == nil && plan.Creates:
		p.restTill = 0
	case r.Match != nil:
		q.listings.learn(now, r.Match)
	case r.Refusal == nil || r.Refusal.Player != "":
	case plan.Creates:
		p.restTill = now + restFor
	case l != nil:
		l.restUntil = now + restFor
	}
}

// refused concludes one ticket of a plan that has failed as a whole.
func (q *Queue) refused(now time.Duration, e *entry, t *pb.QueueTicket, why *pb.Refusal) *pb.QueueTicket {
	switch culprit := slices.Contains(t.Players, why.Player); {
	case t.QuickPlay || culprit && t.Creates:
		t.Refusal = why
		return q.finish(now, e, t, cancelled)
	case culprit:
		e.avoid = append(e.avoid, t.Match)
	case t.Creates && why.Player == "" && why.Reason != protocol.Full: // a full cluster is waited for
		t.Failures++
	}
	return q.giveBack(now, e, t, why)
}

// giveBack takes a ticket out of its plan. It keeps its place in the pool.
func (q *Queue) giveBack(now time.Duration, e *entry, t *pb.QueueTicket, why *pb.Refusal) *pb.QueueTicket {
	switch {
	case e.withdrawn:
		return q.finish(now, e, t, cancelled)
	case t.Failures >= maxFailures:
		t.Refusal = protocol.RefuseAt(protocol.LimitOf(why), why.Reason, why.Detail)
		return q.finish(now, e, t, cancelled)
	case !t.QuickPlay:
		t.Team = ""
	}
	t.Match, t.Nonce, t.Creates = "", 0, false
	q.set(e, t)
	return t
}
