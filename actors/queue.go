package actors

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/cluster/takeover"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/queue"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// publishAgain is the pause after NATS has refused an outcome.
const publishAgain = 100 * time.Millisecond

// Matchmaking is what the queue needs of the API.
type Matchmaking interface {
	// Seat carries a plan out. It waits in the Scheduler's Sleep.
	Seat(ctx context.Context, plan *queue.Plan) queue.Result
	// Outcome returns the message that tells backends of a ticket's outcome.
	Outcome(t *pb.QueueTicket) (subject string, data []byte)
}

// WaitingTickets counts the tickets that wait, if the queue is on this node.
func (e *Env) WaitingTickets() int { return int(e.tickets.Load()) }

// What the queue tells itself.
type (
	planSeated struct {
		plan   *queue.Plan
		result queue.Result
	}
	outcomesPublished struct{ upTo uint64 }
)

// A queueActor is one epoch of the cluster's queue of tickets. It does what its machine says. To the host and the
// directory it is a zone, and since it calls no game it needs no match actor to watch it.
type queueActor struct {
	env     *Env
	machine *queue.Queue
	writer  *journalwriter.Writer
	life    context.Context
	cancel  context.CancelFunc

	timer      scheduler.Timer
	due        time.Duration
	copyFrom   uint64 // the first record of the latest copy; for the append in the background
	publishing bool
	gathered   []string // the latest games of which the directory has brought every match

	mover   *actor.PID       // that waits for the handover
	outcome takeover.Outcome // until it is told otherwise, that of a failure
}

func (q *queueActor) Receive(c actor.Context) {
	now := q.env.Scheduler.Now()
	switch m := c.Message().(type) {
	case *pb.QueueCall:
		if game, whole := queue.WholeGame(m.Pool); whole && !slices.Contains(q.gathered, game) {
			q.gather(c, gameGathered{game, m, c.Sender()})
		} else {
			q.call(c, now, c.Sender(), m)
		}
	case *pb.ListQuery:
		c.Respond(&pb.Answer{Listed: &pb.Listed{Pools: q.machine.Pools(now, int(m.Limit))}})
	case gameGathered:
		if !slices.Contains(q.gathered, m.game) {
			q.gathered = append(q.gathered[max(len(q.gathered)+1-maxGathered, 0):], m.game)
			q.readDirectory()
		}
		q.call(c, now, m.from, m.call)
	case *pb.Call:
		q.move(c, m.GetMove())
	case relisted:
		q.machine.Changed(m.key)
	case planSeated:
		q.machine.Seated(now, m.plan, m.result)
	case recordStored:
		q.stored(c, m.err)
	case outcomesPublished:
		q.publishing = false
		q.machine.Published(now, m.upTo)
		q.publish(c)
	case tick:
		q.due = -1
	case superseded:
		q.stop(c, takeover.Outcome{})
	case *actor.Started:
		q.start(c)
	case *actor.Stopping:
		q.cancel()
		q.timer.Stop()
	case *actor.Stopped:
		q.env.tickets.Store(0)
		q.env.Directory.Disown(protocol.QueueKey, q.writer.Epoch())
		c.Send(HostPID(q.env.Self), matchStopped{protocol.QueueKey, q.writer.Epoch(), q.outcome})
	}
	if q.life.Err() == nil {
		q.advance(c, now)
	}
}

func (q *queueActor) call(c actor.Context, now time.Duration, from *actor.PID, m *pb.QueueCall) {
	if answer := q.machine.Call(now, from, m); answer != nil {
		c.Send(from, answer)
	}
}

// maxGathered bounds the games that the queue remembers to have gathered. To gather one again costs only a goroutine.
const maxGathered = 256

// gameGathered brings back a call that had to wait for the matches of a game.
type gameGathered struct {
	game string
	call *pb.QueueCall
	from *actor.PID
}

func (q *queueActor) gather(c actor.Context, m gameGathered) {
	q.env.background(q.life, c.Self(), func() any {
		q.env.Directory.Gather(q.life, m.game)
		return m
	})
}

func (q *queueActor) readDirectory() {
	for _, match := range q.env.Directory.Matches() {
		q.machine.Changed(match)
	}
}

func (q *queueActor) start(c actor.Context) {
	root, self := q.env.System.Root, c.Self()
	q.timer = q.env.Scheduler.NewTimer(func() { root.Send(self, tick{}) })
	q.readDirectory()
	q.env.Directory.Own(&pb.Description{Spec: QueueSpec(), Status: &pb.Status{Phase: pb.Phase_PHASE_RUNNING}, Node: q.env.Self, Epoch: uint32(q.writer.Epoch())})
	q.publish(c)
}

func (q *queueActor) advance(c actor.Context, now time.Duration) {
	if w := q.machine.Advance(now, q.env.Wall()); w != nil {
		q.env.tickets.Store(int32(q.machine.Waiting()))
		q.env.background(q.life, c.Self(), func() any { return recordStored{q.append(w)} })
	}
	if due, ok := q.machine.Deadline(now); ok && due != q.due {
		q.due = due
		q.timer.Set(due)
	}
}

// append runs in the background, one at a time.
func (q *queueActor) append(w *queue.Write) error {
	env, began, base := q.env, q.env.Scheduler.Now(), q.copyFrom
	if w.EndsCopy {
		q.writer.Rebase(base)
	}
	err := q.writer.Append(q.life, w.Data, schema.Ticks)
	env.Telemetry.Append.Observe(env.Scheduler.Now() - began)
	switch {
	case err != nil:
	case w.BeginsCopy:
		q.copyFrom = q.writer.Last()
		return env.Journal.MarkQueue(q.life)
	case w.EndsCopy:
		env.Scheduler.Go(func() {
			if err := env.Journal.CompactQueue(q.life, base); err != nil {
				env.Log.Debug("the queue's old records stay until its next copy", "error", err)
			}
		})
	}
	return err
}

func (q *queueActor) stored(c actor.Context, err error) {
	switch {
	case q.life.Err() != nil:
		return
	case errors.Is(err, schema.ErrFenced):
		q.env.Log.Warn("another node has taken the queue over")
		q.stop(c, takeover.Outcome{})
		return
	case err != nil: // trying again is left to the cluster's slow rounds
		q.env.Log.Error("the queue cannot be journaled", "error", err)
		q.stop(c, takeover.Outcome{})
		return
	}
	effects := q.machine.Stored()
	for _, r := range effects.Replies {
		c.Send(r.To.(*actor.PID), r.Answer)
	}
	for _, plan := range effects.Plans {
		q.env.background(q.life, c.Self(), func() any { return planSeated{plan, q.env.Matchmaking.Seat(q.life, plan)} })
	}
	for _, t := range effects.Finished {
		q.env.Telemetry.Ticket(t, queue.StatusOf(t))
	}
	if q.machine.Released() {
		c.Send(q.mover, &pb.Answer{})
		q.stop(c, q.outcome)
	}
	q.publish(c)
}

// publish goes past the bus, which may drop what it is given.
func (q *queueActor) publish(c actor.Context) {
	if q.publishing || q.life.Err() != nil {
		return
	}
	tickets := q.machine.Outbox()
	if len(tickets) == 0 {
		return
	}
	q.publishing = true
	q.env.background(q.life, c.Self(), func() any {
		var done outcomesPublished
		for _, t := range tickets {
			if !t.QuickPlay && q.env.conn.Publish(q.env.Matchmaking.Outcome(t)) != nil {
				q.env.Scheduler.Sleep(q.life, publishAgain)
				break
			}
			done.upTo = t.Outcome
		}
		return done
	})
}

func (q *queueActor) move(c actor.Context, to string) {
	if err := q.writer.Trouble(); err != nil {
		c.Respond(refusal(protocol.Unavailable, "the journal is not taking records: "+err.Error()))
		return
	}
	q.mover, q.outcome.MoveTo = c.Sender(), to
	q.machine.HandOver()
}

func (q *queueActor) stop(c actor.Context, o takeover.Outcome) {
	q.outcome = o
	q.cancel()
	c.Stop(c.Self())
}
