// Package store gives a node its NATS: a server of its own, clustered with the other nodes', or an outside one.
package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// roundTrip is the longest that an outside NATS within reach takes to answer.
const roundTrip = 150 * time.Millisecond

// Config says which NATS a node uses.
type Config struct {
	Name   string
	Secret *secret.Secret // nil is the development secret
	Log    *slog.Logger

	// The embedded server.
	Dir       string
	Bind      string // an IP; 127.0.0.1 by default
	Port      int    // 0 picks a free one
	RoutePort int    // likewise
	Expect    int    // 1, the default, or 3
	MaxBytes  int64  // as in journal.Config

	// Sought says that the nodes of an existing cluster may know this node's gossip address. It then gives them time to call
	// before it founds a store.
	Sought bool

	Certificate *tls.Certificate // the operator's own, or nil
	Hosts       []string         // at which backends may reach this node, other than Bind

	// An outside NATS, in its place.
	URL string
	Access
}

// Store is a node's NATS.
type Store struct {
	cfg      Config
	cluster  membership.View
	embedded *embedded // nil with an outside NATS
	nc       *nats.Conn
	replicas int

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
	close sync.Once

	mu    sync.Mutex
	conns []*nats.Conn
}

// Start returns once NATS takes connections; journal.Open then waits for JetStream. The first start with
// Expect 3 waits for three nodes, and a start with an outside NATS for that to answer, until ctx ends.
// The caller connects c, with c.Connect(s.Conn()).
func Start(ctx context.Context, cfg Config, c membership.View) (*Store, error) {
	cfg.Name = cmp.Or(cfg.Name, c.Self().Name)
	cfg.Log, cfg.Bind = cmp.Or(cfg.Log, slog.Default()), cmp.Or(cfg.Bind, "127.0.0.1")
	cfg.Expect, cfg.MaxBytes = cmp.Or(cfg.Expect, 1), cmp.Or(cfg.MaxBytes, journal.DefaultMaxBytes)
	s := &Store{cfg: cfg, cluster: c, replicas: cfg.Expect}
	s.ctx, s.stop = context.WithCancel(context.Background())
	if err := s.start(ctx, c); err != nil {
		s.Close()
		return nil, err
	}

	return s, nil
}

func (s *Store) start(ctx context.Context, c membership.View) (err error) {
	if s.cfg.URL == "" {
		if err := s.startEmbedded(ctx, c); err != nil {
			return err
		}
	}
	var warn sync.Once
	err = retry.Policy{Every: pingEvery / 4, If: unreachable}.Do(ctx, func() (err error) {
		s.nc, err = s.dial(nats.NoEcho())
		if unreachable(err) {
			warn.Do(func() { s.cfg.Log.Warn("waiting for NATS", "err", err) })
		}
		return err
	})
	if err != nil {
		return err
	}
	if s.embedded == nil {
		return s.startOutside(ctx, c)
	}
	s.tasks.Go(func() { s.embedded.maintain(s.ctx, s.nc) })
	s.tasks.Go(func() { s.embedded.watchStores(s.ctx) })
	if err := s.Starting(ctx, func(ctx context.Context) error { return s.embedded.grow(ctx, s.nc) }); err != nil {
		return err
	}
	s.embedded.backends.grown.Store(true)
	s.tasks.Go(func() { s.embedded.notePositions(s.ctx) })
	return nil
}

func (s *Store) startEmbedded(ctx context.Context, c membership.View) error {
	backends, err := newBackends(s.cfg)
	if err != nil {
		return err
	}
	s.embedded = &embedded{cfg: s.cfg, cluster: c, backends: backends, changed: make(chan struct{}, 1)}
	if err := s.embedded.start(ctx); err != nil {
		return err
	}
	return backends.serve(s.ctx, s.embedded.server, s.connect)
}

// unreachable tells a NATS that may yet come up from one that has refused this node.
func unreachable(err error) bool {
	op, _ := errors.AsType[*net.OpError](err)
	return errors.Is(err, nats.ErrNoServers) || op != nil && (op.Op == "dial" || op.Timeout())
}

// Conn is the node's own connection. It does not receive what it publishes.
func (s *Store) Conn() *nats.Conn { return s.nc }

// Subscribers returns a number that is 0 if a message on a subject would reach nobody in the cluster,
// and counts each of this node's own subscriptions once. It is known only with embedded NATS.
func (s *Store) Subscribers(subject string) (n int, known bool) {
	if s.embedded == nil {
		return 0, false
	}
	a, err := s.embedded.server.LookupAccount(account)
	if err != nil {
		return 0, false
	}
	return a.Interest(subject), true
}

// Dial opens a further connection, which does receive what it publishes. Close closes it too.
func (s *Store) Dial() (*nats.Conn, error) { return s.dial() }

// dial connects with a node's rights.
func (s *Store) dial(options ...nats.Option) (*nats.Conn, error) {
	if s.embedded == nil {
		return s.connect(append(options, socketOptions(s.cfg.URL, s.cfg.Access)...)...)
	}
	return s.connect(slices.Concat(options, inProcess(s.embedded.server), []nats.Option{nats.Nkey(s.cfg.Secret.NodeKey())})...)
}

func (s *Store) connect(options ...nats.Option) (*nats.Conn, error) {
	nc, err := nats.Connect(s.cfg.URL, slices.Concat(linkOptions("tickmesh "+s.cfg.Name), logOptions(s.cfg.Log), options)...)
	if err != nil {
		return nil, connectError(s.ClientURL(), err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		nc.Close()
		return nil, nats.ErrConnectionClosed
	}
	s.conns = append(s.conns, nc)
	return nc, nil
}

func (s *Store) connections() []*nats.Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.conns)
}

// ClientURL is where backends and commands connect. It holds no credentials.
func (s *Store) ClientURL() string {
	if s.embedded != nil {
		return s.embedded.url
	}
	return secret.HideInURLs(s.cfg.URL, "")
}

// Replicas is how many copies streams should have: Expect, or three if an outside NATS is a cluster.
func (s *Store) Replicas() int { return s.replicas }

// Healthy says why this node cannot use NATS, or nil. It does not wait for the network, and an election is
// no reason: that would take every node out of service at once.
func (s *Store) Healthy() error {
	if slices.ContainsFunc(s.connections(), func(nc *nats.Conn) bool { return !nc.IsConnected() && (nc == s.nc || !nc.IsClosed()) }) {
		return fmt.Errorf("not connected to NATS at %s", s.ClientURL())
	}
	if s.embedded != nil {
		return s.embedded.healthy()
	}
	return nil
}

// Fault says why this node's own store has stopped until the node is restarted, or nil.
func (s *Store) Fault() error {
	if s.embedded == nil {
		return nil
	}
	return s.embedded.fault()
}

// Reachable reports whether a write could get from this node to a majority of the store, given the
// names of the other nodes that it hears. With an outside NATS it may wait for a round trip.
func (s *Store) Reachable(heard []string) bool {
	e := s.embedded
	if e == nil {
		return len(heard) > 0 || s.answers()
	}
	replicas, nodes := 0, e.layout.Load().Names()
	for _, name := range nodes {
		if name == e.cfg.Name || slices.Contains(heard, name) {
			replicas++
		}
	}
	return replicas > len(nodes)/2
}

// answers has a clock of its own, as every call on a connection waits while that dials a dead address.
func (s *Store) answers() bool {
	answered := make(chan bool, 1)
	go func() { answered <- s.nc.IsConnected() && s.nc.FlushTimeout(roundTrip) == nil }()
	select {
	case ok := <-answered:
		return ok
	case <-time.After(roundTrip):
		return false
	}
}

// Close closes every connection, stops the embedded server and unlocks its folder.
func (s *Store) Close() {
	s.close.Do(func() {
		s.stop()
		s.tasks.Wait()
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, nc := range s.conns {
			nc.Close()
		}
		if s.embedded != nil {
			s.embedded.close()
		}
	})
}
