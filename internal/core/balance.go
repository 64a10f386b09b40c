package core

import (
	"context"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/cluster/balance"
	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// rebalanceFor is how long a node moves zones for one request, which leaves time for its answer.
const rebalanceFor = protocol.RequestTimeout - 2*askTimeout

// A mover gives this node's zones to nodes where they are better off, and answers the offers of the others.
type mover struct {
	env     *actors.Env
	cluster *cluster.Cluster
	calls   *caller
	load    *Load

	turn scheduler.Mutex // one move at a time
}

func (m *mover) state() balance.State {
	return balance.State{Self: m.cluster.Self(), Status: m.load.Status(), Nodes: m.cluster.Ready(), Zones: func() (zones []capacity.Zone) {
		m.load.with(func(now time.Duration, ledger *capacity.Ledger) { zones = ledger.Zones(now) })
		if m.load.host.HasQueue() {
			zones = append(zones, capacity.Zone{Usage: capacity.Usage{Key: protocol.QueueKey, Kind: capacity.Kind{Game: protocol.QueueID}}})
		}
		return zones
	}}
}

// run balances without being asked.
func (m *mover) run(ctx context.Context) {
	clock, b := m.env.Scheduler, &balance.Balancer{Shard: m.env.Journal.Shard}
	for pause := time.Duration(0); clock.Sleep(ctx, pause); {
		moving, cancel := clock.WithTimeout(ctx, protocol.RequestTimeout)
		_, pause = m.step(moving, b)
		cancel()
		if pause == 0 {
			pause = balance.CheckEvery
		}
	}
}

// rebalance moves zones until no move makes the nodes more even, or its time is up.
func (m *mover) rebalance(ctx context.Context) (moves []*pb.Moved) {
	ctx, cancel := m.env.Scheduler.WithTimeout(ctx, rebalanceFor)
	defer cancel()
	for b := (&balance.Balancer{Shard: m.env.Journal.Shard, Asked: true}); ctx.Err() == nil; {
		moved, pause := m.step(ctx, b)
		if pause == 0 && ctx.Err() == nil {
			return moves
		} else if moved != nil && moved.Match != protocol.QueueKey {
			moves = append(moves, moved)
		}
	}
	return append(moves, &pb.Moved{Error: "its time was up, and it may have more matches to move"})
}

// step makes the next move, and returns it unless the other node has declined. Without a move, the pause is zero.
func (m *mover) step(ctx context.Context, b *balance.Balancer) (_ *pb.Moved, pause time.Duration) {
	clock := m.env.Scheduler
	if !m.turn.Lock(ctx, clock) {
		return nil, 0
	}
	defer m.turn.Unlock()
	s := m.state()
	if !inService(s.Self) || ctx.Err() != nil {
		return nil, 0
	}
	move, due := b.Next(clock.Now(), s)
	if !due {
		return nil, 0
	}
	if err := m.offer(ctx, move.To, move.Offer(s.Status, b.Asked)); api.Code(err) == protocol.Busy {
		return nil, b.Tried(clock.Now(), move, balance.Busy)
	} else if err != nil {
		return nil, b.Tried(clock.Now(), move, balance.Declined)
	}
	moved := &pb.Moved{Match: move.Key, To: move.To.Name}
	if err := m.handOver(ctx, move.Key, move.To); err != nil {
		m.env.Log.Info("a match was not moved", "match", move.Key, "to", move.To.Name, "error", err)
		moved.Error = err.Error()
		return moved, b.Tried(clock.Now(), move, balance.Failed)
	}
	m.env.Log.Info("moved a match", "match", move.Key, "to", move.To.Name, "why", reasons[move.Reason])
	m.load.Release(move.Key) // the host may not have heard yet
	return moved, b.Tried(clock.Now(), move, balance.Moved)
}

var reasons = map[pb.Offer_Reason]string{pb.Offer_REASON_PLACEMENT: "placement", pb.Offer_REASON_CPU: "cpu", pb.Offer_REASON_COUNT: "count"}

// offer asks a node whether it has room for a zone. One of 0.1.0 would not answer.
func (m *mover) offer(ctx context.Context, to membership.Member, o *pb.Offer) (err error) {
	if to.Cores > 0 {
		_, err = m.calls.ask(ctx, adminPID(to.Address()), o)
	}
	return err
}

// consider answers another node's offer.
func (m *mover) consider(o *pb.Offer) (refusal *pb.Refusal) {
	if !inService(m.cluster.Self()) {
		return protocol.Refuse(protocol.Unavailable, "the node is starting or draining")
	}
	if limit := m.load.limit(); limit != "" && limit != protocol.LimitCPU {
		return m.load.refuse(limit)
	}
	m.load.with(func(now time.Duration, ledger *capacity.Ledger) {
		if ledger.Status().Zones < m.load.maxMatches { // with those that are on their way
			refusal = balance.Consider(now, ledger, o)
		} else {
			refusal = protocol.RefuseFull(protocol.LimitMatches, "the node is taking the last of its matches (--max-matches)")
		}
	})
	return refusal
}

// handOver returns nil once a zone of this node runs on the node that was meant.
func (m *mover) handOver(ctx context.Context, key string, to membership.Member) error {
	defer m.cluster.Follow(key)()
	own, _ := m.cluster.Find(key)
	if own.Owner != m.env.Self {
		return api.Errorf(protocol.Unavailable, "it has left node %s already", m.load.name)
	}
	for released := false; ctx.Err() == nil; m.env.Scheduler.Sleep(ctx, askAgain) {
		switch l, listed := m.cluster.Find(key); {
		case !listed:
			if ended, _ := m.env.Concluded(ctx, key); ended != nil { // otherwise it is between two nodes
				return over(ended)
			}
		case l.Owner == to.Address():
			return nil
		case l.Epoch != own.Epoch:
			return api.Errorf(protocol.Unavailable, "node %s did not take it, and it runs on %s", to.Name, membership.NameOf(l.Owner))
		case !released:
			_, err := m.calls.ask(ctx, actors.MatchPID(l.Owner, key), moveTo(to.Address()))
			released = err == nil
		}
	}
	return api.Errorf(api.Timeout, "it has not reached node %s in time", to.Name)
}
