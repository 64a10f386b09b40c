// Package queue is the state machine of matchmaking. One Queue holds all of a cluster's tickets, since a player may be
// in only one, and a ticket is found by its id alone. Tickets that may play together form a pool.
//
// A ticket takes these steps, each of which is in the journal before anybody acts on it or is told of it:
//
//	waiting ─▶ waiting, in a Plan ─▶ matched
//	  │  ▲            │
//	  │  └────────────┤ its match could not be made or joined
//	  ▼               ▼
//	expired or cancelled
//
// The journal is fenced like a zone's, so only one owner's steps count. A successor carries out the plans that it
// finds, which is safe to repeat, and publishes the outcomes that may not have been published.
package queue

import (
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Limits. docs/reference/limits.md explains them.
const (
	maxWaiting = 100_000
	maxBytes   = 64 << 20 // of all tickets and pools
	maxReplies = 8192     // that wait for the journal
)

const (
	waiting   = pb.QueueTicket_STATUS_WAITING
	matched   = pb.QueueTicket_STATUS_MATCHED
	cancelled = pb.QueueTicket_STATUS_CANCELLED
	expired   = pb.QueueTicket_STATUS_EXPIRED
)

// moving refuses what only the queue's next owner can do.
var moving = protocol.Refuse(protocol.Unavailable, "the queue is moving to another node")

// A Caller is whatever the driver needs to send a reply.
type Caller any

// Reply is the answer to a call.
type Reply struct {
	To     Caller
	Answer *pb.Answer
}

// An entry is a ticket that is kept.
type entry struct {
	ticket *pb.QueueTicket // replaced, and never changed, since records and replies share it
	size   int

	// These are for one that waits, and are not journaled.
	pool      *pool
	withdrawn bool     // a backend has asked to cancel it while it was in a plan
	avoid     []string // matches that have refused it
	watcher   Caller   // quick play's caller, who waits for the outcome
}

func (e *entry) free() bool { return e.ticket.Status == waiting && e.ticket.Match == "" }

// Queue is one owner's time with the tickets. After each call that changes it, the driver calls Advance, and sets its
// timer to Deadline.
type Queue struct {
	offset time.Duration // of the queue's clock from the node's
	began  time.Duration // this and all later times are by the queue's clock

	tickets    map[string]*entry
	players    map[string]*entry // who wait
	waiting    int
	bytes      int
	lastNumber uint64

	pools     []*pool // in the order of their first tickets
	poolsByID map[uint64]*pool
	listings  listings
	plans     planner
	outcomes  outcomes
	journal   journal
}

// New goes on from a journal's state, at a time of the node's clock and of the wall. The seed is random.
func New(s *State, directory Directory, now time.Duration, wall time.Time, seed uint64) *Queue {
	// Tickets grow older while the queue has no owner.
	began := protocol.Micros(s.header.Now + max(wall.UnixMicro()-s.header.Wall, 0))
	q := &Queue{offset: began - now, began: began, tickets: map[string]*entry{}, players: map[string]*entry{}, lastNumber: s.header.LastNumber,
		poolsByID: map[uint64]*pool{}, listings: newListings(directory), plans: planner{seed: seed, window: minWindow, byMatch: map[string]*Plan{}},
		outcomes: newOutcomes(s.header), journal: newJournal(s, began)}
	for _, t := range s.Tickets() {
		if t.Status == waiting {
			q.add(t, s.pools[t.Pool])
		} else {
			e := new(entry)
			q.tickets[t.Id] = e
			q.set(e, t)
			q.outcomes.keep(e)
		}
	}
	q.resumePlans(s.Crashed)
	return q
}

// Waiting counts the tickets that have no outcome.
func (q *Queue) Waiting() int { return q.waiting }

// Call takes a backend's request. It returns an answer only if that need not wait for the journal. Even a read waits for
// a record, since only that shows that this is still the owner.
func (q *Queue) Call(now time.Duration, from Caller, call *pb.QueueCall) *pb.Answer {
	switch {
	case q.journal.leaving:
		return &pb.Answer{Refusal: moving}
	case q.journal.replies >= maxReplies:
		return refusal(protocol.Busy, "%d requests are waiting for the queue's journal already", maxReplies)
	}
	now += q.offset
	var answer *pb.Answer
	switch body := call.Body.(type) {
	case *pb.QueueCall_Enter:
		answer = q.enter(now, from, body.Enter, call)
	case *pb.QueueCall_Get:
		answer = q.get(body.Get)
	case *pb.QueueCall_Cancel:
		answer = q.cancel(now, body.Cancel)
	default:
		return refusal(protocol.Unavailable, "the queue's node does not know this request; upgrade it")
	}
	if answer != nil {
		q.journal.reply(from, answer)
	}
	return nil
}

func refusal(reason, format string, args ...any) *pb.Answer {
	return &pb.Answer{Refusal: protocol.Refuse(reason, fmt.Sprintf(format, args...))}
}

// enter returns no answer for quick play, which is answered with the outcome.
func (q *Queue) enter(now time.Duration, from Caller, t *pb.QueueTicket, call *pb.QueueCall) *pb.Answer {
	e := q.tickets[t.Id]
	switch {
	case e != nil && e.ticket.Digest != t.Digest:
		return refusal(protocol.Conflict, "ticket: %s was entered by a different request", t.Id)
	case e == nil:
		if refused := q.refuse(t, call); refused != nil {
			return refused
		}
		t = edit(t)
		q.lastNumber++
		t.Status, t.Number, t.Entered, t.Pool = waiting, q.lastNumber, now.Microseconds(), call.Pool.Id
		e = q.add(t, call.Pool)
		q.journal.change(e.pool, nil, t)
	}
	if e.ticket.QuickPlay && e.ticket.Status == waiting {
		e.watcher = from
		return nil
	}
	return &pb.Answer{Ticket: e.ticket}
}

func (q *Queue) refuse(t *pb.QueueTicket, call *pb.QueueCall) *pb.Answer {
	if err := check(t, call.Pool); err != nil {
		return refusal(protocol.Invalid, "%v", err)
	}
	for _, player := range t.Players {
		if other := q.players[player]; other != nil && other.ticket.QuickPlay { // which has its outcome in a moment
			return refusal(protocol.Unavailable, "quick play is seating %q", player)
		} else if other != nil && t.QuickPlay {
			return refusal(protocol.Conflict, "player: %q is waiting in ticket %s", player, other.ticket.Id)
		} else if other != nil {
			return refusal(protocol.Conflict, "party: %q is waiting in ticket %s", player, other.ticket.Id)
		}
	}
	switch {
	case call.UnlessKnown != nil:
		return &pb.Answer{Refusal: call.UnlessKnown}
	case q.waiting >= maxWaiting:
		return &pb.Answer{Refusal: protocol.RefuseFull(protocol.LimitTickets, fmt.Sprintf("ticket: %d are waiting, which is the limit", maxWaiting))}
	case q.bytes >= maxBytes:
		return &pb.Answer{Refusal: protocol.RefuseFull(protocol.LimitTickets, fmt.Sprintf("ticket: those that are kept take %d MiB, which is the limit", maxBytes>>20))}
	}
	return nil
}

func (q *Queue) get(id string) *pb.Answer {
	if e := q.tickets[id]; e != nil {
		return &pb.Answer{Ticket: e.ticket}
	}
	return refusal(protocol.NotFound, "ticket: there is no %s", id)
}

// cancel cannot stop a plan, whose match may exist already. The caller asks again until the plan has come to something.
func (q *Queue) cancel(now time.Duration, id string) *pb.Answer {
	switch e := q.tickets[id]; {
	case e == nil || e.ticket.Status != waiting:
	case e.free():
		q.journal.change(nil, nil, q.finish(now, e, edit(e.ticket), cancelled))
	default:
		e.withdrawn = true
		return refusal(protocol.Unavailable, "ticket %s is being seated in a match", id)
	}
	return q.get(id)
}

func (q *Queue) add(t *pb.QueueTicket, rules *pb.Pool) *entry {
	p := q.poolsByID[rules.Id]
	if p == nil {
		p = &pool{Pool: rules}
		q.pools, q.poolsByID[p.Id], q.bytes = append(q.pools, p), p, q.bytes+rules.SizeVT()
	}
	e := &entry{pool: p}
	q.set(e, t)
	q.tickets[t.Id], p.entries, q.waiting = e, append(p.entries, e), q.waiting+1
	for _, player := range t.Players {
		q.players[player] = e
	}
	q.touch(p)
	return e
}

func (q *Queue) set(e *entry, t *pb.QueueTicket) {
	size := t.SizeVT()
	e.ticket, e.size, q.bytes = t, size, q.bytes+size-e.size
}

// edit returns a copy of a waiting ticket that may be changed.
func edit(t *pb.QueueTicket) *pb.QueueTicket {
	return &pb.QueueTicket{Id: t.Id, Digest: t.Digest, Status: t.Status, Players: slices.Clip(t.Players), Entered: t.Entered,
		Traceparent: t.Traceparent, Tracestate: t.Tracestate, Pool: t.Pool, Number: t.Number, Data: t.Data, Rating: t.Rating,
		Timeout: t.Timeout, Failures: t.Failures, Creates: t.Creates, Match: t.Match, Nonce: t.Nonce, Team: t.Team,
		QuickPlay: t.QuickPlay, Seat: t.Seat}
}
