package core

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// summonEvery spaces a node's attempts to start a queue that nobody lists.
	summonEvery = 250 * time.Millisecond
	// maxPause is what the mean pause between a request's tries grows to. Thousands may be waiting through a failover.
	maxPause = 250 * time.Millisecond
)

// Tickets answers the requests of matchmaking, by passing them to the queue.
type Tickets struct {
	env     *actors.Env
	cluster *cluster.Cluster
	calls   *caller
	matches *Matches
	host    *actors.Host

	summonAt atomic.Int64
	mu       sync.Mutex
	fits     map[uint64]fit // by pool
}

// Enter answers queue.enter.
func (t *Tickets) Enter(ctx context.Context, traceparent string, r api.Enter) (api.Ticket, error) {
	ticket, pool, settings, err := r.Parse()
	if err != nil {
		return api.Ticket{}, api.Errorf(protocol.Invalid, "%v", err)
	}
	ticket.Traceparent, ticket.Tracestate = traceparent, telemetry.Tracestate(ctx)
	call := &pb.QueueCall{Body: &pb.QueueCall_Enter{Enter: ticket}, Pool: pool}
	// A repeat gets its ticket, whatever has become of the game or the store since.
	pool.Settings, err = t.fit(ctx, r, pool, settings)
	if api.Transient(err) {
		return api.Ticket{}, err
	} else if err != nil {
		call.UnlessKnown = api.AsError(err).Refusal()
	} else if err := t.env.Journal.Full(); err != nil {
		call.UnlessKnown = protocol.RefuseFull(protocol.LimitStore, err.Error())
	}
	return asTicket(t.call(ctx, call))
}

// Get answers queue.get.
func (t *Tickets) Get(ctx context.Context, _ string, r api.TicketRef) (api.Ticket, error) {
	return t.callFor(ctx, r.Ticket, &pb.QueueCall{Body: &pb.QueueCall_Get{Get: r.Ticket}})
}

// Cancel answers queue.cancel.
func (t *Tickets) Cancel(ctx context.Context, _ string, r api.TicketRef) (api.Ticket, error) {
	return t.callFor(ctx, r.Ticket, &pb.QueueCall{Body: &pb.QueueCall_Cancel{Cancel: r.Ticket}})
}

func (t *Tickets) callFor(ctx context.Context, id string, call *pb.QueueCall) (api.Ticket, error) {
	if err := protocol.CheckID("ticket", id); err != nil {
		return api.Ticket{}, api.Errorf(protocol.Invalid, "%v", err)
	}
	return asTicket(t.call(ctx, call))
}

func asTicket(t *pb.QueueTicket, err error) (api.Ticket, error) {
	if err != nil {
		return api.Ticket{}, err
	}
	return api.TicketOf(t), nil
}

// quickPlay enters a ticket for one player, and waits for its seat.
func (t *Tickets) quickPlay(ctx context.Context, traceparent string, r api.Join) (*pb.Answer, error) {
	ticket, pool, err := r.QuickPlay(t.matches.newID())
	if err != nil {
		return nil, api.Errorf(protocol.Invalid, "%v", err)
	}
	ticket.Traceparent, ticket.Tracestate = traceparent, telemetry.Tracestate(ctx)
	switch ticket, err = t.call(ctx, &pb.QueueCall{Body: &pb.QueueCall_Enter{Enter: ticket}, Pool: pool}); {
	case err != nil:
		return nil, err
	case ticket.Refusal != nil:
		return nil, api.ErrorOf(ticket.Refusal)
	case ticket.Status != pb.QueueTicket_STATUS_MATCHED:
		return nil, api.Errorf(protocol.Unavailable, "no match of %s has had a seat in time", r.Game)
	}
	return &pb.Answer{Member: ticket.Seat, Match: &pb.Description{Spec: &pb.Spec{Match: ticket.Match, Nonce: ticket.Nonce}, Node: ticket.Node}}, nil
}

// call follows the queue through handovers and failovers until ctx ends.
func (t *Tickets) call(ctx context.Context, call *pb.QueueCall) (*pb.QueueTicket, error) {
	for why, pause := "it has no owner at the moment", askAgain; ; pause = min(2*pause, maxPause) {
		l, listed := t.cluster.Lookup(ctx, protocol.QueueKey)
		if listed && t.cluster.Alive(l.Owner) {
			answer, err := t.calls.askOwner(ctx, l, call)
			if api.Code(err) != protocol.Unavailable {
				return answer.GetTicket(), err
			}
			why = err.Error()
		} else if !listed {
			t.summon(ctx)
		}
		if !t.env.Scheduler.Sleep(ctx, pause/2+time.Duration(t.matches.random.Int64N(int64(pause)))) {
			return nil, api.Errorf(api.Timeout, "the queue has not answered: %s", why)
		}
	}
}

// summon starts the queue at its first use. One that was left in its journal is taken up at once, and not at the
// cluster's next look at all journals. Whatever fails here is tried again.
func (t *Tickets) summon(ctx context.Context) {
	now, at := t.env.Scheduler.Now(), t.summonAt.Load()
	if int64(now) < at || !t.summonAt.CompareAndSwap(at, int64(now+summonEvery)) {
		return
	}
	ctx, cancel := t.env.Scheduler.WithTimeout(ctx, askTimeout)
	defer cancel()
	switch tail, err := t.env.Journal.QueueTail(ctx); {
	case errors.Is(err, schema.ErrNotFound):
		node := t.env.Self // if all are full
		fits := func(m membership.Member) bool { return !m.Full && m.Has(protocol.QueueID, "") }
		if best := t.matches.placer.rank(protocol.QueueKey, "", 0, fits); len(best) > 0 {
			node = best[0].Address()
		}
		_, _ = t.calls.ask(ctx, actors.HostPID(node), &pb.Create{Spec: actors.QueueSpec()})
	case err == nil && (tail.Owner == t.env.Self || !t.cluster.Alive(tail.Owner)):
		t.host.Adopt(protocol.QueueKey)
	}
}
