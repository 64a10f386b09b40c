package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/observe/history"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// checkEvery is how often a node looks for nodes that are lost, and for an error of gossip.
const checkEvery = 250 * time.Millisecond

// Start runs a node, and returns once it is ready. Ending ctx aborts the start, and does nothing later.
func Start(ctx context.Context, config Config, games []game.Game) (*Node, error) {
	config, err := config.Resolve()
	if err := cmp.Or(err, checkGames(games)); err != nil {
		return nil, err
	}
	s := &startup{node: &Node{config: config, life: newLifecycle()}, games: games, loop: scheduler.NewLoop()}
	if s.modules, err = config.modules(); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{s.prepare, s.listen, s.join, s.openStore, s.startCore, s.loadGames, s.serve} {
		if err := step(ctx); err != nil {
			s.node.life.close()
			return nil, err
		}
	}
	return s.node, nil
}

func checkGames(games []game.Game) error {
	for i, g := range games {
		if !protocol.ValidID(g.Name) || g.New == nil {
			return fmt.Errorf("game %q: it needs New, and a Name of %s", g.Name, protocol.IDRule)
		}
		if in := g.Interest; in.Near < 0 || in.Near > in.Far {
			return fmt.Errorf("game %q: Interest.Near is %d, and must be from 0 to Far, which is %d", g.Name, in.Near, in.Far)
		}
		if _, twice := protocol.Games(games[:i]).Find(g.Name, g.Version); twice {
			return fmt.Errorf("game %q: version %q is given twice", g.Name, g.Version)
		}
	}
	return nil
}

// A startup fills a Node in, step by step, and holds what only the later steps need.
type startup struct {
	node          *Node
	games         protocol.Games
	modules       []api.Module
	clientModules []core.ClientModule
	loop          *scheduler.Loop
	secret        *secret.Secret
	telemetry     *telemetry.Telemetry
	journal       *journal.Store
}

func (s *startup) prepare(ctx context.Context) (err error) {
	c := s.node.config
	if s.secret, err = c.secret(); err != nil {
		return err
	}
	if s.clientModules, err = c.clientModules(s.games); err != nil {
		return err
	}
	s.telemetry, err = telemetry.New(ctx, telemetry.Config{Node: c.Name, OTLP: c.OTLP, Sample: c.TraceSample, Log: c.Log})
	if err != nil {
		return fmt.Errorf("telemetry: %w", err)
	}
	s.node.life.onClose(s.telemetry.Close)
	return nil
}

// listen comes before the node joins, so that probes are answered while it waits for the others.
func (s *startup) listen(context.Context) (err error) {
	n := s.node
	if n.socket, err = listenUDP(n.config, n.life); err != nil {
		return err
	}
	n.web, err = listenHTTP(n.config, n.life, s.secret, s.telemetry.Handler())
	return err
}

func (s *startup) join(context.Context) (err error) {
	n, c := s.node, s.node.config
	self := membership.Member{Status: membership.Starting, UDP: n.UDPAddr(), HTTP: n.web.address, WebSocket: c.websocketURL(n.web.address),
		Zone: c.Zone, Region: c.Region, Games: map[string][]string{}}
	for _, g := range s.games {
		self.Games[g.Name] = append(self.Games[g.Name], g.Version)
	}
	n.cluster, err = cluster.Join(cluster.Config{Name: c.Name, Bind: c.bound(c.GossipPort), Advertise: c.Advertise, Seeds: c.Join,
		Key: s.secret.GossipKey(), Log: c.Log, Self: self, Clock: s.loop.Real})
	return err
}

func (s *startup) openStore(ctx context.Context) error {
	n, c := s.node, s.node.config
	config, err := c.withTLS(store.Config{Name: c.Name, Secret: s.secret, Log: c.Log,
		Dir: c.Data, Bind: c.Bind, Port: c.NATSPort, RoutePort: c.RoutePort, Expect: c.Expect, MaxBytes: c.MaxStore, Sought: c.GossipPort != 0 && !c.throwaway,
		URL: c.NATSURL, Access: store.Access{CredentialsFile: c.NATSCreds, CAFile: c.NATSCA, CertFile: c.NATSCert, KeyFile: c.NATSKey}})
	if err == nil {
		n.store, err = store.Start(ctx, config, n.cluster)
	}
	if err != nil {
		n.cluster.Leave()
		return err
	}
	n.life.onClose(n.store.Close)
	n.life.onClose(n.cluster.Leave)
	if err := n.cluster.Connect(cluster.NATS(n.store.Conn())); err != nil {
		return err
	}
	return n.store.Starting(ctx, s.openJournal)
}

func (s *startup) openJournal(ctx context.Context) (err error) {
	n, c := s.node, s.node.config
	s.journal, err = journal.Open(ctx, n.store.Conn(),
		journal.Config{Replicas: n.store.Replicas(), Retention: c.Retention, MaxBytes: c.MaxStore, Log: c.Log, Leads: n.store.Leads()})
	if err != nil {
		return err
	}
	// A lead that is out of place only makes one failover slower, so it does not keep a node out.
	settling, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if err := n.store.Settle(settling); err != nil && ctx.Err() == nil {
		c.Log.Warn("the journal's leaders are not where they should be yet", "error", err)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return isolateLosses(ctx, n.store, s.journal, c.Log)
}

func (s *startup) startCore(ctx context.Context) (err error) {
	n, c := s.node, s.node.config
	if n.api, err = newAPIServer(n.life.ctx, n.store, s.telemetry); err != nil {
		return err
	}
	if len(c.STUN) == 0 {
		c.STUN = []string{n.UDPAddr()}
	}
	n.core, err = core.New(n.life.ctx, core.Config{Cluster: n.cluster, Scheduler: s.loop, Bus: bus.NewNATS(n.store.Conn(), n.store.Subscribers),
		Journal: s.journal, Games: s.games, ClientModules: s.clientModules, Telemetry: s.telemetry, Log: c.Log,
		Registry: registry.Open(n.store.Conn(), n.store.Replicas(), c.MaxStore), Compile: compile,
		CPU: measureCPU(s.loop, c), MaxMatches: c.MaxMatches, MaxPeers: c.MaxPeers, DrainTimeout: c.DrainTimeout, STUN: c.STUN,
		TokenKey: s.secret.TokenKey(), Wall: time.Now, Entropy: rand.Reader, Send: n.socket.QueueFrom,
		History:   history.Open(n.store.Conn(), s.journal.Streams(), n.store.Replicas),
		Reachable: n.store.Reachable,
		Drained:   func() { go func() { n.life.finish(n.finishDrain()) }() }})
	if err != nil {
		return err
	}
	n.core.Reconcile(ctx)
	n.life.background(func(ctx context.Context) { n.socket.serve(ctx, s.loop, n.core) })
	n.life.onClose(serveBrowsers(n.web.mux, c, n.cluster, n.core))
	n.life.onClose(n.core.Close)
	return ctx.Err()
}

func (s *startup) serve(context.Context) error {
	n := s.node
	exposeMetrics(n)
	if err := serveInspector(n, s.games); err != nil {
		return err
	}
	n.life.onClose(n.api.stop)
	if err := n.api.serve(n.core, n.cluster, n.store.Reachable, storeHandlers(n.store, s.journal)); err != nil {
		return err
	}
	n.web.node.Store(n)
	n.core.Serve()
	n.life.background(s.journal.Maintain)
	n.life.background(n.core.Env.History.Run)
	losses := lossWatch{cluster: n.cluster, log: n.core.Env.History}
	n.life.background(func(ctx context.Context) {
		for retry.Sleep(ctx, checkEvery) {
			losses.check()
			if err := n.cluster.Err(); err != nil {
				n.life.finish(err)
			}
		}
	})
	n.life.onClose(n.failUnfinishedDrain)
	return nil
}
