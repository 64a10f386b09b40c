package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/cluster/takeover"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/queue"
	"github.com/tickmesh/tickmesh/internal/runtime/mailbox"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// readQueueFor is longer than a zone gets, since the queue's journal may have a hundred megabytes.
	readQueueFor = 20 * time.Second
	// maxChecks of one game run at once. A game that does not return keeps its own.
	maxChecks = 16
)

// QueueSpec is what stands for the queue where a zone has its spec. A Create with it makes the queue's journal.
func QueueSpec() *pb.Spec {
	return &pb.Spec{Match: protocol.QueueID, Zone: protocol.QueueZone, Game: protocol.QueueID}
}

// The queue comes to a node, and leaves it, by the same steps as a zone.
var queueJobs = map[takeover.Phase]job{
	takeover.Making: func(h *host, _ context.Context, s takeover.Step, _ run) result {
		return func(_ time.Duration, r *run) {
			r.tickets = queue.NewState(h.Wall())
			h.machine.Made(s.Key, nil)
		}
	},
	takeover.Creating: (*host).createQueue,
	takeover.Reading:  (*host).readQueue,
	takeover.Comparing: func(h *host, _ context.Context, s takeover.Step, _ run) result {
		return func(now time.Duration, _ *run) { h.machine.Compared(now, s.Key, s.Err, nil) }
	},
	takeover.Claiming: (*host).claimQueue,
	takeover.Loading: func(h *host, _ context.Context, s takeover.Step, _ run) result {
		return func(now time.Duration, _ *run) { h.machine.Loaded(now, s.Key, nil) }
	},
	takeover.Starting:    (*host).startQueue,
	takeover.HandingOver: (*host).handOver,
}

func (h *host) createQueue(ctx context.Context, s takeover.Step, r run) result {
	writer, err := journalwriter.Create(ctx, h.Journal, schema.Queue, h.Self, r.tickets.Claim())
	return func(now time.Duration, r *run) {
		r.writer = writer
		h.machine.Created(now, s.Key, err)
	}
}

// readQueue reads only the last record while that shows a living owner.
func (h *host) readQueue(ctx context.Context, s takeover.Step, _ run) result {
	history, err := h.Journal.QueueTail(ctx)
	found, state := takeover.Journal{Secondary: true, HasGame: true}, queue.NewState(h.Wall())
	if err == nil && (history.Owner == h.Self || queue.HandedOver(history.Last.Data) || !h.Directory.Alive(history.Owner)) {
		ctx, cancel := h.Scheduler.WithTimeout(h.life, readQueueFor)
		defer cancel()
		var whole *schema.History
		whole, err = h.Journal.Load(ctx, schema.Queue)
		if whole != nil {
			history = whole
		}
		if errors.Is(err, schema.ErrDamaged) {
			found.Missing, err = err, nil
		} else if err == nil {
			state, found.Unreadable = readTickets(history, state)
		}
	} else if err == nil {
		err = takeover.ErrOwned
	}
	return func(now time.Duration, r *run) {
		if err == nil {
			found.Owner, found.HandedOver = history.Owner, queue.HandedOver(history.Last.Data)
		}
		r.history, r.tickets = history, state
		h.machine.Read(now, s.Key, found, err)
	}
}

// readTickets falls back to an empty queue. What is left of a damaged one might have a ticket matched twice.
func readTickets(history *schema.History, empty *queue.State) (*queue.State, error) {
	state, err := queue.ReadState(history.Records)
	if errors.Is(err, queue.ErrFormat) {
		err = fmt.Errorf("%w: %w", err, master.ErrFormat)
	}
	if err != nil {
		return empty, err
	}
	return state, nil
}

func (h *host) claimQueue(ctx context.Context, s takeover.Step, r run) result {
	writer, err := journalwriter.Claim(ctx, h.Journal, r.history, h.Self, r.tickets.Claim())
	if err == nil && s.End != nil {
		h.Log.Error("the queue's journal is damaged, so all tickets are lost", "error", s.Err)
		writer.Rebase(writer.Last())
		err = h.Journal.MarkQueue(ctx)
	} else if err == nil && s.Crash {
		h.Log.Info("took the queue over", "from", r.history.Owner, "epoch", writer.Epoch())
	}
	return func(now time.Duration, r *run) {
		r.writer = writer
		h.machine.Claimed(now, s.Key, err, errors.Is(err, schema.ErrFenced))
	}
}

func (h *host) startQueue(ctx context.Context, s takeover.Step, r run) result {
	games := r.tickets.WholeGames()
	h.Directory.Gather(ctx, games...)
	q := &queueActor{env: h.Env, writer: r.writer, gathered: games, due: -1, outcome: takeover.Outcome{Again: true},
		machine: queue.New(r.tickets, h.Directory, h.Scheduler.Now(), h.Wall(), h.Scheduler.Random())}
	return func(_ time.Duration, r *run) {
		q.life, q.cancel = context.WithCancel(h.life)
		requester, props := r.requester, h.mailboxes.New("tickets", mailbox.Never).Props(func() actor.Actor { return q })
		*r = run{step: r.step, pid: h.spawnMatch(s.Key, props), epoch: q.writer.Epoch()}
		h.machine.Started(s.Key, true)
		if requester != nil {
			h.System.Root.Send(requester, &pb.Answer{})
		}
	}
}

// tellQueue passes on the news of a match.
func (h *host) tellQueue(c actor.Context, m relisted) {
	if r := h.runs[protocol.QueueKey]; r != nil && r.pid != nil && ZoneID(m.key).Zone == protocol.MainZone {
		c.Send(r.pid, m)
	}
}

// withoutQueue takes the queue off the machine's counts, and counts it apart.
func (h *host) withoutQueue(all, running int) (_, _ int) {
	r := h.runs[protocol.QueueKey]
	h.handle.queue.Store(r != nil)
	switch {
	case r == nil:
		return all, running
	case r.pid == nil:
		return all - 1, running
	}
	return all - 1, running - 1
}

// checked says that a check has returned.
type checked struct{ game string }

// check makes a match's first state, and no match.
func (h *host) check(from *actor.PID, m *pb.Create) *pb.Refusal {
	game := m.GetSpec().GetGame()
	if _, ok := h.Games.Lookup(game, m.GetSpec().GetGameVersion()); !ok {
		return errNoGame
	}
	if h.checks[game] >= maxChecks {
		return protocol.Refuse(protocol.Unavailable, fmt.Sprintf("settings: %s is starting with %d others already", game, maxChecks))
	}
	h.checks[game]++
	h.Scheduler.Go(func() {
		m := proto.CloneOf(m)
		answer := &pb.Answer{Match: &pb.Description{Spec: m.Spec}}
		if _, _, err := h.firstState(m); err != nil {
			answer = invalid(err)
		}
		h.System.Root.Send(from, answer)
		h.handle.send(checked{game})
	})
	return nil
}

func (h *host) checked(game string) {
	h.checks[game]--
	if h.checks[game] == 0 {
		delete(h.checks, game)
	}
}
