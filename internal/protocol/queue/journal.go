package queue

import (
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// The tickets do not fit in one record, so the journal has no checkpoints. Instead, every ticket is copied into it again
// from time to time, a few with each record. Once a copy is complete, nothing before its first record is needed.

const (
	// recordEvery is the least time between two records, so that many requests share each sync.
	recordEvery = 10 * time.Millisecond
	// idleEvery is the longest: an owner that has been deposed finds out by writing.
	idleEvery = 10 * time.Second
	// A record takes changes until it has recordBytes. With the largest change it is then still under 1 MiB.
	recordBytes = 256 << 10
	copyBytes   = 64 << 10
	// A copy begins when the journal has copySlack more than twice the tickets' bytes, or has copyAfter records, or
	// after copyEvery.
	copySlack = 1 << 20
	copyAfter = 8192
	copyEvery = time.Hour
)

// A change is what one record must hold whole, and what may follow once it is stored.
type change struct {
	tickets []*pb.QueueTicket
	pool    *pool // of those that wait
	copied  bool  // they are as they were before
	plan    *Plan
	reply   Reply
}

// Write is a record to append.
type Write struct {
	Data []byte
	// BeginsCopy is set on the first record of a copy. EndsCopy is set on a later one, from which on the journal can be
	// read from that first record.
	BeginsCopy, EndsCopy bool
}

// Effects is what may happen now that a record is stored.
type Effects struct {
	Replies  []Reply
	Plans    []*Plan
	Finished []*pb.QueueTicket
}

type journal struct {
	pending, inFlight []change
	replies           int
	writing           bool
	builtAt           time.Duration
	header            *pb.QueueRecord // of the last record
	leaving           bool

	bytes, records int // that a successor would read
	copies         int // begun by this owner
	copiedAt       time.Duration
	copying        bool
	uncopied       []*entry
	bytesOfCopy    int // since its first record
}

func newJournal(s *State, now time.Duration) journal {
	return journal{builtAt: now - recordEvery, header: s.header, bytes: s.bytes, records: s.records, copiedAt: now}
}

func (j *journal) change(p *pool, plan *Plan, tickets ...*pb.QueueTicket) {
	j.pending = append(j.pending, change{tickets: tickets, pool: p, plan: plan})
}

func (j *journal) reply(to Caller, answer *pb.Answer) {
	j.pending, j.replies = append(j.pending, change{reply: Reply{to, answer}}), j.replies+1
}

// Advance does what is due, and returns the next record, if one is due and the last is Stored. While the store is slow,
// nothing is matched.
func (q *Queue) Advance(now time.Duration, wall time.Time) *Write {
	j := &q.journal
	now += q.offset
	if j.writing || j.header.HandedOver || now < j.builtAt+recordEvery {
		return nil
	}
	q.outcomes.settle(now)
	if !j.leaving {
		q.forget(now)
		q.match(now)
	}
	settled := q.outcomes.published > j.header.Published && now-j.builtAt >= time.Second
	if !j.urgent() && !settled && now-j.builtAt < idleEvery {
		return nil
	}
	return q.build(now, wall)
}

func (j *journal) urgent() bool { return len(j.pending) > 0 || j.copying || j.leaving }

// Deadline returns when Advance is next due, by the node's clock, unless a record is on its way.
func (q *Queue) Deadline(now time.Duration) (at time.Duration, ok bool) {
	j := &q.journal
	at = (now + q.offset).Truncate(time.Second) + time.Second
	if len(q.pools) > 0 {
		at = q.plans.nextRound
	}
	if j.urgent() || q.plans.hurry {
		at = 0
	}
	return max(at, j.builtAt+recordEvery) - q.offset, !j.writing && !j.header.HandedOver
}

func (q *Queue) build(now time.Duration, wall time.Time) *Write {
	j, o, w := &q.journal, &q.outcomes, new(Write)
	if !j.copying && !j.leaving && (j.bytes > 2*q.bytes+copySlack || j.records > copyAfter || now-j.copiedAt > copyEvery) {
		q.beginCopy(now)
		w.BeginsCopy = true
	}
	q.copySome()
	r := &pb.QueueRecord{Version: format, Now: now.Microseconds(), Wall: wall.UnixMicro(), LastNumber: q.lastNumber, LastOutcome: o.last,
		Published: o.published, Forgotten: o.forgotten}
	j.takeChanges(r)
	r.HandedOver = j.leaving && len(j.pending) == 0
	w.Data = protocol.Marshal(nil, r)
	r.Tickets, r.Pools = nil, nil
	j.header, j.writing, j.builtAt = r, true, now
	j.bytes, j.bytesOfCopy, j.records = j.bytes+len(w.Data), j.bytesOfCopy+len(w.Data), j.records+1
	if j.copying && !w.BeginsCopy && len(j.uncopied) == 0 && len(j.pending) == 0 {
		w.EndsCopy, j.copying, j.uncopied, j.bytes, j.records = true, false, nil, j.bytesOfCopy, 0
	}
	return w
}

func (j *journal) takeChanges(r *pb.QueueRecord) {
	taken := 0
	for size := 0; taken < len(j.pending) && size < recordBytes; taken++ {
		c := j.pending[taken]
		if p := c.pool; p != nil && p.writtenIn != j.copies+1 {
			r.Pools, p.writtenIn, size = append(r.Pools, p.Pool), j.copies+1, size+p.SizeVT()
		}
		for _, t := range c.tickets {
			r.Tickets, size = append(r.Tickets, t), size+t.SizeVT()
		}
	}
	j.inFlight, j.pending = j.pending[:taken:taken], j.pending[taken:]
}

func (q *Queue) beginCopy(now time.Duration) {
	j := &q.journal
	j.copying, j.copies, j.copiedAt, j.bytesOfCopy = true, j.copies+1, now, 0
	for _, p := range q.pools {
		j.uncopied = append(j.uncopied, p.entries...)
	}
	j.uncopied = append(j.uncopied, q.outcomes.kept...)
}

// copySome adds copies behind the pending changes, so that none overtakes a change of its ticket.
func (q *Queue) copySome() {
	j := &q.journal
	for size := 0; len(j.uncopied) > 0 && size < copyBytes && !j.leaving; j.uncopied = j.uncopied[1:] {
		if e := j.uncopied[0]; q.tickets[e.ticket.Id] == e {
			j.pending, size = append(j.pending, change{tickets: []*pb.QueueTicket{e.ticket}, pool: e.pool, copied: true}), size+e.size
		}
	}
}

// Stored says that the journal has the last record.
func (q *Queue) Stored() (effects Effects) {
	j := &q.journal
	for _, c := range j.inFlight {
		if c.reply.Answer != nil {
			effects.Replies, j.replies = append(effects.Replies, c.reply), j.replies-1
		}
		if c.plan != nil && !j.leaving {
			effects.Plans = append(effects.Plans, c.plan)
		}
		for _, t := range c.tickets {
			if t.Outcome == 0 || c.copied {
				continue
			}
			q.outcomes.stored, effects.Finished = t.Outcome, append(effects.Finished, t)
			if e := q.tickets[t.Id]; e.watcher != nil {
				effects.Replies, e.watcher = append(effects.Replies, Reply{e.watcher, &pb.Answer{Ticket: t}}), nil
			}
		}
	}
	clear(j.inFlight)
	j.inFlight, j.writing = nil, false
	return effects
}

// HandOver stops the queue in good order. Plans that are under way are left to the successor.
func (q *Queue) HandOver() {
	q.journal.leaving = true
	for _, p := range q.pools {
		for _, e := range p.entries {
			if e.watcher != nil && e.ticket.Status == waiting {
				q.journal.reply(e.watcher, &pb.Answer{Refusal: moving})
				e.watcher = nil
			}
		}
	}
}

// Released reports whether a HandOver is complete.
func (q *Queue) Released() bool { return q.journal.header.HandedOver && !q.journal.writing }
