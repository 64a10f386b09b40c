package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// keepFor is how long a ticket is kept after its outcome. While too many are, the oldest go after keepAtLeast.
	keepFor, keepAtLeast  = 5 * time.Minute, time.Minute
	maxKept, maxKeptBytes = 100_000, 16 << 20
	// settleAfter is how long a published outcome may still be in a buffer of this node, and die with it.
	settleAfter = 2 * time.Second
	// maxOutbox outcomes are given to the driver at once.
	maxOutbox = 1024
)

// outcomes numbers the tickets as they finish, and knows how far each later stage has come.
type outcomes struct {
	kept  []*entry // in order
	bytes int

	last, stored, sent, published, forgotten uint64
	unsettled                                []sending
	ran, lookedAt                            time.Duration
}

type sending struct {
	upTo uint64
	at   time.Duration // by running
}

// running returns for how long the node has run. A pause, in which no buffer is sent, adds no more than the time between
// two calls of Advance.
func (o *outcomes) running(now time.Duration) time.Duration {
	o.ran, o.lookedAt = o.ran+min(now-o.lookedAt, time.Second), now
	return o.ran
}

func newOutcomes(r *pb.QueueRecord) outcomes {
	return outcomes{last: r.LastOutcome, stored: r.LastOutcome, sent: r.Published, published: r.Published, forgotten: r.Forgotten}
}

func (o *outcomes) keep(e *entry) { o.kept, o.bytes = append(o.kept, e), o.bytes+e.size }

// finish gives a ticket its outcome. It takes an edit of the ticket, and returns that for the caller to journal.
func (q *Queue) finish(now time.Duration, e *entry, t *pb.QueueTicket, status pb.QueueTicket_Status) *pb.QueueTicket {
	q.outcomes.last++
	t.Status, t.Outcome, t.Finished = status, q.outcomes.last, now.Microseconds()
	t.Pool, t.Number, t.Data, t.Rating, t.Timeout, t.Failures, t.Creates = 0, 0, nil, 0, 0, 0, false
	if status != matched {
		t.Match, t.Nonce, t.Team, t.Seat = "", 0, "", nil
	}
	for _, player := range t.Players {
		delete(q.players, player)
	}
	q.set(e, t)
	q.outcomes.keep(e)
	e.pool, e.avoid, q.waiting = nil, nil, q.waiting-1
	return t
}

// Outbox returns the next outcomes to publish. Those of quick play, which has its own reply, are not for backends.
func (q *Queue) Outbox() (tickets []*pb.QueueTicket) {
	o := &q.outcomes
	from, _ := slices.BinarySearchFunc(o.kept, o.sent+1, func(e *entry, n uint64) int { return cmp.Compare(e.ticket.Outcome, n) })
	for _, e := range o.kept[from:] {
		if e.ticket.Outcome > o.stored || len(tickets) == maxOutbox {
			break
		}
		tickets = append(tickets, e.ticket)
	}
	return tickets
}

// Published says that the outcomes up to a number have been given to NATS.
func (q *Queue) Published(now time.Duration, upTo uint64) {
	if o := &q.outcomes; upTo > o.sent {
		o.sent, o.unsettled = upTo, append(o.unsettled, sending{upTo, o.running(now + q.offset)})
	}
}

// settle moves the mark from which a successor publishes again.
func (o *outcomes) settle(now time.Duration) {
	for ran := o.running(now); len(o.unsettled) > 0 && ran-o.unsettled[0].at >= settleAfter; {
		o.published, o.unsettled = o.unsettled[0].upTo, o.unsettled[1:]
	}
}

// forget drops old outcomes. A new owner keeps all for a while, as backends could not ask during the outage.
func (q *Queue) forget(now time.Duration) {
	for o := &q.outcomes; len(o.kept) > 0 && now-q.began >= keepAtLeast; {
		e, keep := o.kept[0], keepFor
		if len(o.kept) > maxKept || o.bytes > maxKeptBytes {
			keep = keepAtLeast
		}
		if now-protocol.Micros(e.ticket.Finished) < keep || e.ticket.Outcome > o.published {
			return
		}
		delete(q.tickets, e.ticket.Id)
		o.kept[0] = nil
		o.kept, o.bytes, o.forgotten, q.bytes = o.kept[1:], o.bytes-e.size, e.ticket.Outcome, q.bytes-e.size
	}
}
