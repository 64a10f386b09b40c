package node

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/store"
)

// Start runs a node, and returns once it is ready. Ending ctx aborts the start, and does nothing later.
func Start(ctx context.Context, config Config, games []game.Game) (*Node, error) {
	config, err := config.Resolve()
	if err = cmp.Or(err, checkGames(games)); err != nil {
		return nil, err
	}
	n := &Node{config: config, loop: scheduler.NewLoop(), done: make(chan struct{})}
	n.life, n.stop = context.WithCancel(context.Background())
	n.env = actors.Env{Games: games, Scheduler: n.loop, Log: config.Log, FitGame: api.FitGame}
	for _, step := range []func(context.Context) error{n.prepare, n.listenUDP, n.listenHTTP, n.join, n.openStore, n.repair, n.startActors, n.serveInspector, n.gather, n.serveAPI} {
		if err := step(ctx); err != nil {
			_ = n.Close()
			return nil, err
		}
	}
	n.ready.Store(true)
	n.cluster.Update(func(m *membership.Member) { m.Status = membership.Ready })
	n.background(n.tend)
	n.background(n.env.Journal.Keep)
	n.background(n.balance)
	return n, nil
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

func (n *Node) prepare(ctx context.Context) (err error) {
	c := n.config
	if n.secret, err = c.secret(); err != nil {
		return err
	}
	n.env.Telemetry, err = telemetry.New(ctx, telemetry.Config{Node: c.Name, OTLP: c.OTLP, Sample: c.TraceSample, Log: c.Log})
	if err != nil {
		return fmt.Errorf("telemetry: %w", err)
	}
	n.onClose(n.env.Telemetry.Close)
	return nil
}

func (n *Node) join(context.Context) (err error) {
	self := membership.Member{Status: membership.Starting, UDP: n.socket.public.String(), HTTP: n.httpAddr, WebSocket: n.websocketURL(),
		Games: map[string][]string{}}
	for _, g := range n.env.Games {
		self.Games[g.Name] = append(self.Games[g.Name], g.Version)
	}
	c := n.config
	n.cluster, err = cluster.Join(cluster.Config{Name: c.Name, Bind: n.bind(c.GossipPort), Advertise: c.Advertise, Seeds: c.Join,
		Key: n.secret.GossipKey(), Log: c.Log, Self: self, Now: n.env.Scheduler.Now})
	if err != nil {
		return err
	}
	n.env.Self = n.cluster.Self().Address()
	return nil
}

func (n *Node) openStore(ctx context.Context) (err error) {
	c := n.config
	config, err := c.withTLS(store.Config{Name: c.Name, Secret: n.secret, Log: c.Log,
		Dir: c.Data, Bind: c.Bind, Port: c.NATSPort, RoutePort: c.RoutePort, Expect: c.Expect, MaxBytes: c.MaxStore,
		URL: c.NATSURL, Access: store.Access{CredentialsFile: c.NATSCreds, CAFile: c.NATSCA, CertFile: c.NATSCert, KeyFile: c.NATSKey}})
	if err == nil {
		n.store, err = store.Start(ctx, config, n.cluster)
	}
	if err != nil {
		n.cluster.Leave()
		return err
	}
	n.onClose(n.store.Close)
	n.onClose(n.cluster.Leave)
	if err := n.cluster.Connect(n.store.Conn()); err != nil {
		return err
	}
	n.env.Journal, err = journal.Open(ctx, n.store.Conn(),
		journal.Config{Replicas: n.store.Replicas(), Retention: c.Retention, MaxBytes: c.MaxStore, Log: c.Log})
	if err != nil {
		return err
	}
	// A lead that is out of place only makes one failover slower, so it does not keep a node out.
	settling, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if err := n.store.Settle(settling); err != nil && ctx.Err() == nil {
		c.Log.Warn("the journal's leaders are not where they should be yet", "error", err)
	}
	return ctx.Err()
}

func (n *Node) startActors(context.Context) (err error) {
	env := &n.env
	env.Directory, env.STUN = directory{n.cluster}, n.config.STUN
	if len(env.STUN) == 0 {
		env.STUN = []string{n.socket.public.String()}
	}
	n.onClose(env.Open(bus.NewNATS(n.store.Conn(), n.store.Subscribers)))
	n.gateway = actors.NewGateway(n.life, env, n.spares)
	if n.host, err = actors.NewHost(env, n.admitMatch); err != nil {
		return err
	}
	if err := env.Spawn(adminName, n.receiveAdmin); err != nil {
		return err
	}
	n.cluster.OnChange(func(match string) {
		n.host.Changed(match)
		n.gateway.Changed(match)
	})
	if err := n.servePlayers(); err != nil {
		return err
	}
	n.serveBrowsers()
	n.onClose(n.host.Close)
	n.cluster.Watch(n.life, cluster.Watcher{Shard: journal.Shard, Live: n.liveMatches, Adopt: n.host.Adopt})

	n.expose()
	return nil
}

func (n *Node) liveMatches(ctx context.Context) (matches []string, err error) {
	zones, err := n.env.Journal.Live(ctx)
	for _, z := range zones {
		matches = append(matches, protocol.ZoneKey(z.Match, z.Zone))
	}
	return matches, err
}
