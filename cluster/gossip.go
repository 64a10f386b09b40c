package cluster

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/tickmesh/tickmesh/cluster/view"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
)

// Config describes this node to Join.
type Config struct {
	Name      string   // 1 to 64 of A-Z a-z 0-9 _ . -
	Bind      string   // IP:port for gossip; port 0 picks one. The default is 127.0.0.1:0.
	Advertise string   // IP or IP:port at which the others reach Bind, if it differs
	Seeds     []string // host or host:port, by default Bind's port; a name may resolve to many
	Key       []byte   // 16, 24 or 32 bytes that encrypt gossip; required beyond loopback
	Log       *slog.Logger
	Self      membership.Member // Join sets Name, Incarnation, Started and Gossip
	Clock     scheduler.Clock   // which Offset compares
}

// Join is New with real gossip. It tries the seeds once; those that do not answer are tried again for ever.
// It fails with ErrWrongSecret or ErrDuplicateName if that first try shows either.
func Join(cfg Config) (*Cluster, error) {
	if !membership.ValidName(cfg.Name) {
		return nil, fmt.Errorf("node name %q: use 1 to 64 of A-Z a-z 0-9 _ . -", cfg.Name)
	}
	self, logger := cfg.Self.Clone(), cmp.Or(cfg.Log, slog.Default())
	self.Name, self.Incarnation, self.Started = cfg.Name, rand.Uint64(), time.Now().UnixMilli()
	self.Status = cmp.Or(self.Status, membership.Starting)
	g, err := startGossip(cfg, self, logger)
	if err != nil {
		return nil, err
	}
	self.Gossip = g.address
	return New(self, g, cmp.Or[scheduler.Clock](cfg.Clock, scheduler.NewReal()), logger), nil
}

// gossip is memberlist, under the node's address and not its name: memberlist refuses a known name at a new IP
// until it has timed the old one out, and a restarted node should not have to wait for that.
type gossip struct {
	list    *memberlist.Memberlist
	log     *slog.Logger
	self    membership.Member
	address string
	port    uint16
	seeds   []string
	changed chan struct{}
	stop    func()
	tasks   sync.WaitGroup

	mu    sync.Mutex
	meta  []byte
	known map[string]membership.Member // by address, without self
	lost  map[string]membership.Member // by name: those that went without a goodbye
	err   error
}

func startGossip(cfg Config, self membership.Member, logger *slog.Logger) (*gossip, error) {
	bind, err := netip.ParseAddrPort(cmp.Or(cfg.Bind, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("gossip address %q is not IP:port", cfg.Bind)
	}
	if len(cfg.Key) == 0 && !bind.Addr().IsLoopback() {
		return nil, fmt.Errorf("gossip on %s is beyond loopback, and needs a secret", bind)
	}
	for _, seed := range cfg.Seeds {
		if _, _, err := splitSeed(seed, 0); err != nil {
			return nil, err
		}
	}
	g := &gossip{log: logger, self: self, changed: make(chan struct{}, 1), known: map[string]membership.Member{}, lost: map[string]membership.Member{}}
	if err := g.Describe(self); err != nil {
		return nil, err
	}
	conf := memberlist.DefaultLANConfig()
	conf.Name, conf.SecretKey = self.Address(), cfg.Key
	conf.BindAddr, conf.BindPort, conf.AdvertisePort = bind.Addr().String(), int(bind.Port()), int(bind.Port())
	conf.TCPTimeout, conf.GossipInterval = seedTimeout, 200*time.Millisecond
	conf.EnableCompression = false
	conf.Delegate, conf.Events = g, g
	conf.Logger = slog.NewLogLogger(logger.Handler(), slog.LevelDebug) // what matters in its log is reported here in other ways
	if cfg.Advertise != "" {
		if at, err := netip.ParseAddrPort(cfg.Advertise); err == nil {
			conf.AdvertiseAddr, conf.AdvertisePort = at.Addr().String(), int(at.Port())
		} else if net.ParseIP(cfg.Advertise) != nil {
			conf.AdvertiseAddr = cfg.Advertise
		} else {
			return nil, fmt.Errorf("advertised gossip address %q is not an IP or IP:port", cfg.Advertise)
		}
	}
	if g.list, err = memberlist.Create(conf); err != nil {
		return nil, fmt.Errorf("gossip on %s: %w", bind, err)
	}
	g.port, g.seeds = uint16(conf.BindPort), cfg.Seeds
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	g.seek(ctx)
	if err := g.Err(); err != nil {
		g.Close()
		return nil, err
	}
	g.tasks.Go(func() { g.keepSeeking(ctx) })
	g.tasks.Go(func() { g.run(ctx) })
	return g, nil
}

func (g *gossip) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-g.changed:
			// The timeout only ends the wait; the news spreads regardless.
			_ = g.list.UpdateNode(time.Millisecond)
		}
	}
}

func (g *gossip) Close() {
	g.stop()
	g.tasks.Wait()
	_ = g.list.Leave(leaveTimeout) // if nobody heard it, they time this node out
	_ = g.list.Shutdown()
}

func (g *gossip) Describe(m membership.Member) error {
	meta := view.Encode(membership.Member{Started: m.Started, Status: m.Status, Zone: m.Zone, Route: m.Route, Proposed: m.Proposed, Stores: m.Stores,
		Growing: m.Growing, StoreID: m.StoreID, Empty: m.Empty, Needs: m.Needs})
	if len(meta) > memberlist.MetaMaxSize {
		return fmt.Errorf("gossip metadata of %d bytes is over the limit of %d", len(meta), memberlist.MetaMaxSize)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !bytes.Equal(meta, g.meta) {
		g.meta = meta
		select {
		case g.changed <- struct{}{}:
		default:
		}
	}
	return nil
}

func (g *gossip) Members(test func(*membership.Member) bool) (all []membership.Member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var m membership.Member // one for all, since the test makes it escape
	for _, m = range g.known {
		if test(&m) {
			all = append(all, m)
		}
	}
	return all
}

func (g *gossip) Knows(address string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, ok := g.known[address]
	return ok
}

func (g *gossip) Forget(address string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.known, address)
	if g.lost[membership.NameOf(address)].Address() == address {
		delete(g.lost, membership.NameOf(address))
	}
}

func (g *gossip) Err() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.err
}

// The rest is for memberlist. Its nodes are read only here, under its lock: it changes them in place.

func (g *gossip) NotifyJoin(n *memberlist.Node) { g.NotifyUpdate(n) }

func (g *gossip) NotifyUpdate(n *memberlist.Node) {
	if n.Name == g.self.Address() {
		if g.address == "" {
			g.address = n.Address()
		}
		return
	}
	var m membership.Member
	err := view.Decode(n.Meta, &m)
	name, incarnation, ok := membership.ParseAddress(n.Name)
	if err != nil || !ok {
		g.log.Warn("ignoring a node whose gossip cannot be read", "node", n.Name, "at", n.Address(), "err", err)
		return
	}
	m.Name, m.Incarnation, m.Gossip = name, incarnation, n.Address()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.known[n.Name] = m
	delete(g.lost, name)
}

func (g *gossip) NotifyLeave(n *memberlist.Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m, ok := g.known[n.Name]
	if !ok {
		return
	}
	delete(g.known, n.Name)
	for _, other := range g.known {
		if other.Name == m.Name {
			return
		}
	}
	for name := range g.lost {
		if len(g.lost) >= maxLost {
			delete(g.lost, name)
		}
	}
	g.lost[m.Name] = m
}

func (g *gossip) NodeMeta(int) []byte {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.meta
}

func (*gossip) NotifyMsg([]byte)                {}
func (*gossip) GetBroadcasts(int, int) [][]byte { return nil }
func (*gossip) LocalState(bool) []byte          { return nil }
func (*gossip) MergeRemoteState([]byte, bool)   {}
