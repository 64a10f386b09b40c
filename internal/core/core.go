// Package core is a node without its sockets, its clock and its store: the actors, the handlers of the API, and the
// drivers of draining and balancing. It waits, reads the time and draws random numbers only through its Scheduler, so
// a real node and the simulation run the same code.
package core

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/history"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
	"github.com/tickmesh/tickmesh/internal/storage/replayfile"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
)

// compareFor bounds a start's wait for the streams' leaders, without which it cannot compare them.
const compareFor = time.Minute

// Config is what a Core runs on.
type Config struct {
	Cluster   *cluster.Cluster // connected, with the status Starting and a UDP address
	Scheduler scheduler.Scheduler
	Bus       bus.Conn
	Journal   *journal.Store
	Games     protocol.Games
	// ClientModules are for the players of Games.
	ClientModules []ClientModule
	// Registry holds the modules that are pushed, and Compile makes games of them. Without it the node has only Games.
	Registry *registry.Store
	Compile  func(module []byte) (Module, error)

	Telemetry *telemetry.Telemetry
	Log       *slog.Logger
	History   *history.Log // not in the simulation
	Probe     actors.Probe // only in the simulation

	// CPU returns the load since its last call. Without it, nothing is measured.
	CPU func() capacity.Reading

	MaxMatches   int
	MaxPeers     int
	DrainTimeout time.Duration
	STUN         []string

	// These are for connect tokens and netcode. Send puts a UDP packet on the network, from any goroutine.
	TokenKey netcode.Key
	Wall     func() time.Time
	Entropy  io.Reader
	Send     func(from netip.Addr, to netip.AddrPort, packet []byte)

	// Reachable reports whether the store works for a node that hears only the named others.
	Reachable func(heard []string) bool
	// Drained is called once a drain has sent the zones and the players away. It must not block.
	Drained func()
}

// Core is a node's part in the cluster.
type Core struct {
	Env     *actors.Env
	Host    *actors.Host
	Gateway *actors.Gateway
	Load    *Load
	Players *Players

	// The handlers of the API. Each takes a traceparent to pass on, and waits in the Scheduler's Sleep.
	Matches *Matches
	Seats   *Seats
	Tickets *Tickets
	Admin   *Admin
	Replays *Replays
	Games   *Games

	config     Config
	mover      *mover
	life       context.Context
	stop       context.CancelFunc
	stopActors func()
	tasks      scheduler.Group
}

// New starts a node's actors. The node takes no match before Serve, and starts nothing more once life has ended.
func New(life context.Context, config Config) (*Core, error) {
	members, self := config.Cluster, config.Cluster.Self()
	public, err := netip.ParseAddrPort(self.UDP)
	if err != nil {
		return nil, err
	}
	var c *Core
	server, err := netcode.NewServer(netcode.ServerConfig{Key: config.TokenKey, ProtocolID: protocol.ID, Addr: public,
		MaxClients: config.MaxPeers + MaxRefused, Rand: config.Entropy, Send: config.Send,
		Decline: func(data [netcode.UserDataSize]byte, servers []netip.AddrPort) bool {
			return c.Load.betterElsewhere(data, servers)
		}})
	if err != nil {
		return nil, err
	}
	games := newCatalog(config)
	nodes := &placer{cluster: members}
	env := &actors.Env{Self: self.Address(), Games: games, Scheduler: config.Scheduler, Journal: config.Journal,
		Directory: directory{members, nodes}, STUN: config.STUN, Telemetry: config.Telemetry, Log: config.Log, Probe: config.Probe, FitGame: api.FitGame,
		Wall: config.Wall, History: config.History}
	c = &Core{Env: env, config: config, stopActors: env.Open(config.Bus)}
	c.life, c.stop = context.WithCancel(life)

	random := rand.New(randomSource{config.Scheduler})
	calls := &caller{env: env, cluster: members}
	tokens := &tokenIssuer{cluster: members, random: random, key: config.TokenKey, wall: config.Wall, entropy: config.Entropy}
	c.Gateway = actors.NewGateway(c.life, env, tokens)
	c.Load = newLoad(env, c.Gateway, config)
	env.Capacity, nodes.env = c.Load, env
	c.mover = &mover{env: env, cluster: members, calls: calls, load: c.Load}
	c.Players = &Players{env: env, gateway: c.Gateway, load: c.Load, server: server}
	c.Matches = &Matches{env: env, cluster: members, calls: calls, random: random, placer: nodes}
	c.Tickets = &Tickets{env: env, cluster: members, calls: calls, matches: c.Matches, fits: map[uint64]fit{}}
	c.Seats = &Seats{clock: env.Scheduler, cluster: members, calls: calls, tokens: tokens, tickets: c.Tickets, random: random}
	env.Matchmaking = &seater{env: env, cluster: members, calls: calls, matches: c.Matches}
	c.Games = c.newGames(games)
	c.Replays = &Replays{exporter: replayfile.Exporter{Store: config.Journal, Module: c.Games.Module}}
	c.Admin = &Admin{env: env, cluster: members, calls: calls, reachable: config.Reachable}

	host, err := actors.NewHost(env, c.Load.admitZone)
	c.Host, c.Load.host, c.Tickets.host, calls.host = host, host, host, host
	drainer := &drainer{env: env, cluster: members, host: host, gateway: c.Gateway, life: c.life, timeout: config.DrainTimeout, drained: config.Drained,
		placer: nodes, mover: c.mover}
	if err == nil {
		err = errors.Join(host.SpawnLister(), env.Spawn(adminName, drainer.receive))
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	members.OnChange(func(key string) {
		c.Host.Changed(key)
		c.Gateway.Changed(key)
	})
	return c, nil
}

type randomSource struct{ clock scheduler.Clock }

func (s randomSource) Uint64() uint64 { return s.clock.Random() }

// Reconcile mends the event stream from the journal, if the whole cluster has been down. It comes before any new
// event, which would hide where the stream had stopped. It waits for the store.
func (c *Core) Reconcile(ctx context.Context) {
	// While a node has been in service, so has a majority of the store.
	if slices.ContainsFunc(c.config.Cluster.Gossiped(), func(m membership.Member) bool { return m.Status != membership.Starting }) {
		return
	}
	comparing, cancel := c.Env.Scheduler.WithTimeout(ctx, compareFor)
	defer cancel()
	disagreement, err := c.Env.Journal.Compare(comparing)
	compared := err == nil
	if compared {
		err = c.Env.ReconcileReused(comparing, disagreement)
	}
	c.background(func(ctx context.Context) {
		if compared {
			err = errors.Join(err, c.Env.Reconcile(ctx, disagreement))
		}
		if err != nil && ctx.Err() == nil {
			c.Env.Log.Warn("the event stream has not been compared with all journals", "error", err)
		}
	})
}

// Serve puts the node in service: it takes new matches, and its share of those that lose their owner.
func (c *Core) Serve() {
	members := c.config.Cluster
	members.Watch(c.life, cluster.Watcher{Shard: c.Env.Journal.Shard, Marked: c.markedZones, Open: c.isOpen, Adopt: c.Host.Adopt})
	c.Load.describe()
	members.Update(func(m *membership.Member) { m.Status, m.Revision = membership.Ready, membership.Revision })
	c.Env.History.Add(history.Entry{Kind: history.Joined, Node: members.Self().Name})
	c.background(c.Matches.awaitOtherNodes)
	c.background(c.Load.report)
	c.background(c.mover.run)
	c.background(c.watchCutOff)
}

func (c *Core) markedZones(ctx context.Context) (keys []string, err error) {
	zones, err := c.Env.Journal.Marked(ctx)
	for _, z := range zones {
		keys = append(keys, protocol.ZoneKey(z.Match, z.Zone))
	}
	return keys, err
}

func (c *Core) isOpen(ctx context.Context, key string) (bool, error) {
	return c.Env.Journal.IsOpen(ctx, actors.ZoneID(key))
}

func (c *Core) background(work func(context.Context)) {
	c.tasks.Go(c.Env.Scheduler, func() { work(c.life) })
}

// Ready reports whether the node is in service.
func (c *Core) Ready() bool { return c.life.Err() == nil && inService(c.config.Cluster.Self()) }

// Drain takes the node out of service, and begins to send its zones and its players to other nodes.
func (c *Core) Drain() {
	c.config.Cluster.Update(setDraining)
	c.Env.System.Root.Send(adminPID(c.Env.Self), beginDrain{})
}

// Close stops every zone where it stands, as if the node had died. It waits in the Scheduler's Sleep.
func (c *Core) Close() {
	c.stop()
	c.Host.Close()
	c.tasks.Wait(c.Env.Scheduler)
	c.stopActors()
}
