// Package node runs a node's core on a real machine. It gives the core its clock, gossip, NATS and the journal, and
// brings it the players' packets, the backends' requests and the operator's HTTP routes.
package node

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// yieldFor bounds the handover of the store's leadership, at the end of a drain.
const yieldFor = 10 * time.Second

// lastAnswersFor is how long the last node works on the requests that it has, at the end of its drain.
const lastAnswersFor = 500 * time.Millisecond

var errClosed = errors.New("the node has been closed")

// Node is a running node.
type Node struct {
	config  Config
	life    *lifecycle
	socket  *socket
	web     *webServer
	cluster *cluster.Cluster
	store   *store.Store
	core    *core.Core
	api     *apiServer
}

// Name returns the node's name.
func (n *Node) Name() string { return n.config.Name }

// NATSURL returns where backends connect.
func (n *Node) NATSURL() string { return n.store.ClientURL() }

// UDPAddr returns where players connect.
func (n *Node) UDPAddr() string { return n.socket.public.String() }

// HTTPAddr returns the address of the HTTP routes.
func (n *Node) HTTPAddr() string { return n.web.address }

// GossipAddr returns what other nodes can be told to join.
func (n *Node) GossipAddr() string { return n.cluster.Self().Gossip }

// ReadyNodes counts the nodes that this one would give a match or a player to, if they had room.
func (n *Node) ReadyNodes() int { return len(n.cluster.Ready()) }

// HandOver asks a zone of this node's to move to another node, and does not wait for that.
func (n *Node) HandOver(key string, to *Node) {
	env := n.core.Env
	env.System.Root.RequestWithCustomSender(actors.MatchPID(env.Self, key), &pb.Call{Body: &pb.Call_Move{Move: to.core.Env.Self}}, actors.HostPID(env.Self))
}

// Done is closed when the node has drained, failed or been closed.
func (n *Node) Done() <-chan struct{} { return n.life.done.Done() }

// Err returns why the node has failed, once Done is closed; or nil.
func (n *Node) Err() error {
	if err := context.Cause(n.life.done); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Drain hands the node's matches, players and store leadership to other nodes, and returns when
// that is done. Ending ctx ends the wait, and not the drain.
func (n *Node) Drain(ctx context.Context) error {
	n.core.Drain()
	select {
	case <-n.Done():
		return n.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// finishDrain follows the core's part of a drain.
func (n *Node) finishDrain() error {
	if len(n.cluster.Ready()) == 0 { // a request for a match would wait out its time, since no node will take the match
		defer time.AfterFunc(lastAnswersFor, n.api.abort).Stop()
	}
	n.api.stop()
	n.flushHistory()
	ctx, cancel := context.WithTimeout(n.life.ctx, yieldFor)
	defer cancel()
	err := n.store.Yield(ctx)
	if n.life.ctx.Err() != nil {
		return errClosed
	}
	if err != nil && !errors.Is(err, store.ErrNoSuccessor) {
		n.config.Log.Warn("the store's leadership was not handed over, so the others will hold an election", "error", err)
	}
	return nil
}

// failUnfinishedDrain keeps a drain that Close cuts short from looking like a success.
func (n *Node) failUnfinishedDrain() {
	if n.cluster.Self().Status == membership.Draining {
		n.life.finish(errClosed)
	}
}

// Close stops the node at once. Matches that still run here fail over, as after a crash.
func (n *Node) Close() error {
	n.life.close()
	return nil
}

// A lifecycle stops a node's parts in the reverse order of their starting, and says when the node is done.
type lifecycle struct {
	ctx   context.Context // ends when closing begins
	close func()

	closers []func()
	done    context.Context
	finish  context.CancelCauseFunc // ends done; only the first call counts
}

func newLifecycle() *lifecycle {
	ctx, stop := context.WithCancel(context.Background())
	l := &lifecycle{ctx: ctx}
	l.done, l.finish = context.WithCancelCause(context.Background())
	l.close = sync.OnceFunc(func() {
		stop()
		for _, closer := range slices.Backward(l.closers) {
			closer()
		}
		l.finish(nil)
	})
	return l
}

func (l *lifecycle) onClose(f func()) { l.closers = append(l.closers, f) }

// background runs work until close comes to it.
func (l *lifecycle) background(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	l.onClose(func() {
		cancel()
		running.Wait()
	})
}
