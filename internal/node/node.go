// Package node puts a node together: gossip, NATS, the journal, the actors, the players' socket, the
// API and the HTTP routes.
package node

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// Node is a running node.
type Node struct {
	config Config
	secret *secret.Secret
	env    actors.Env
	loop   *scheduler.Loop

	cluster  *cluster.Cluster
	store    *store.Store
	gateway  *actors.Gateway
	host     *actors.Host
	socket   *socket
	httpAddr string
	mux      *http.ServeMux
	stopAPI  func()

	life      context.Context
	stop      context.CancelFunc
	closers   []func() // in the order of starting
	ready     atomic.Bool
	gathered  chan struct{} // closed once new matches need not wait for nodes that are starting
	strain    strain
	draining  sync.Once
	closeOnce sync.Once

	done     chan struct{}
	doneOnce sync.Once
	err      error
}

func (n *Node) onClose(f func()) { n.closers = append(n.closers, f) }

// background runs work until Close comes to it.
func (n *Node) background(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	n.onClose(func() {
		cancel()
		running.Wait()
	})
}

func (n *Node) bind(port int) string { return net.JoinHostPort(n.config.Bind, strconv.Itoa(port)) }

// advertised returns how others reach a port of this node.
func (n *Node) advertised(port int) string {
	return net.JoinHostPort(cmp.Or(n.config.Advertise, n.config.Bind), strconv.Itoa(port))
}

// Name returns the node's name.
func (n *Node) Name() string { return n.config.Name }

// NATSURL returns where backends connect.
func (n *Node) NATSURL() string { return n.store.ClientURL() }

// UDPAddr returns where players connect.
func (n *Node) UDPAddr() string { return n.socket.public.String() }

// HTTPAddr returns the address of the HTTP routes.
func (n *Node) HTTPAddr() string { return n.httpAddr }

// GossipAddr returns what other nodes can be told to join.
func (n *Node) GossipAddr() string { return n.cluster.Self().Gossip }

// Done is closed when the node has drained, failed or been closed.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err returns why the node has failed, once Done is closed; or nil.
func (n *Node) Err() error {
	select {
	case <-n.done:
		return n.err
	default:
		return nil
	}
}

func (n *Node) finish(err error) {
	n.doneOnce.Do(func() {
		n.err = err
		close(n.done)
	})
}

// Close stops the node at once. Matches that still run here fail over, as after a crash.
func (n *Node) Close() error {
	n.closeOnce.Do(func() {
		n.ready.Store(false)
		n.stop()
		for _, closer := range slices.Backward(n.closers) {
			closer()
		}
		n.finish(nil)
	})
	return nil
}

var errClosed = errors.New("the node has been closed")
