package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// maxMoving matches are handed over at once, so that none waits in a queue with its ticks stopped.
	maxMoving  = 8
	drainRetry = 100 * time.Millisecond
	// movePlayersFor is how long players get to connect elsewhere. One whose link is down will find
	// its own way back.
	movePlayersFor = 5 * time.Second
	appealFor      = 2 * time.Second
	parkFor        = 3 * time.Second
	yieldFor       = 10 * time.Second
)

// Drain hands the node's matches, players and store leadership to other nodes, and returns when
// that is done. Ending ctx ends the wait, and not the drain.
func (n *Node) Drain(ctx context.Context) error {
	n.beginDrain()
	select {
	case <-n.done:
		return n.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *Node) beginDrain() {
	n.draining.Do(func() {
		n.ready.Store(false)
		n.cluster.Update(func(m *membership.Member) { m.Status = membership.Draining })
		go func() { n.finish(n.drain()) }()
	})
}

func (n *Node) drain() error {
	n.env.Log.Info("draining", "matches", n.host.Len(), "peers", n.gateway.Len())
	n.within(n.config.DrainTimeout, n.moveMatches)
	if left := n.host.Len(); left > 0 {
		n.env.Log.Warn("no node can take these matches; they wait in the journal for one that can", "matches", left)
		n.within(parkFor, n.host.Park)
	}
	n.within(movePlayersFor, n.movePlayers)
	n.stopAPI()
	n.within(yieldFor, func(ctx context.Context) {
		if err := n.store.Yield(ctx); err != nil && !errors.Is(err, store.ErrNoHeir) && n.life.Err() == nil {
			n.env.Log.Warn("the store's leadership was not handed over, so the others will hold an election", "error", err)
		}
	})
	if n.life.Err() != nil {
		return errClosed
	}
	return nil
}

func (n *Node) within(limit time.Duration, work func(context.Context)) {
	ctx, cancel := context.WithTimeout(n.life, limit)
	defer cancel()
	work(ctx)
}

// alone reports whether no other node is in service. One that has fallen silent gets a moment to come back.
func (n *Node) alone(ctx context.Context) bool {
	serves := func(m membership.Member) bool { return m.Status == membership.Ready && m.Name != n.config.Name }
	for began := time.Now(); !slices.ContainsFunc(n.cluster.Members(), serves); {
		if !n.silent(serves) || time.Since(began) > appealFor || !retry.Sleep(ctx, drainRetry) {
			return !slices.ContainsFunc(n.cluster.Members(), serves) // it may have come back between the two looks
		}
	}
	return false
}

// moveMatches goes on until every match has moved or ended. One whose game no other node has plays
// on here. Where no other node is in service at all, the cluster is stopping, and nothing is waited for.
func (n *Node) moveMatches(ctx context.Context) {
	for n.host.Len() > 0 && !n.alone(ctx) {
		moveEach(n.host.Matches(), func(spec *pb.Spec) {
			key := protocol.KeyOf(spec)
			if heirs := n.cluster.Place(spec.Game, spec.GameVersion, journal.Shard(key), n.config.Name); len(heirs) > 0 {
				_, _ = n.ask(ctx, actors.MatchPID(n.env.Self, key), &pb.Call{Body: &pb.Call_Move{Move: heirs[0].Address()}}) // the next round tries again
			}
		})
		if !retry.Sleep(ctx, drainRetry) {
			return
		}
	}
}

func moveEach(matches []*pb.Spec, move func(*pb.Spec)) {
	var moving errgroup.Group
	moving.SetLimit(maxMoving)
	for _, spec := range matches {
		moving.Go(func() error {
			move(spec)
			return nil
		})
	}
	_ = moving.Wait() // none has an error
}

func (n *Node) movePlayers(ctx context.Context) {
	for round := 0; n.gateway.Len() > 0 && !n.alone(ctx); round++ {
		if round%10 == 0 { // again, for those who have connected since
			n.gateway.Resupply(true)
		}
		if !retry.Sleep(ctx, drainRetry) {
			return
		}
	}
}
