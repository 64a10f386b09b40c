package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/store/layout"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// MaxPayload is the embedded server's largest message.
const MaxPayload = 8 << 20

// embedded is a node's own NATS server.
type embedded struct {
	cfg     Config
	cluster membership.View
	folder  *folder
	server  *server.Server
	log     *serverLog
	url     string

	backends       *backends
	systemPassword string
	tls            *tls.Config
	route          string   // this node's
	routes         []string // the others', as the server has them
	unrouted       map[string]time.Time
	yielding       atomic.Bool
	blockedAt      [schema.MaxShards]time.Time // when each shard last could not go home

	layout    atomic.Pointer[layout.Layout]
	changed   chan struct{} // the layout may have
	holding   atomic.Bool   // JetStream has been started
	empty     atomic.Bool   // as in the manifest
	reloading sync.Mutex
}

func (e *embedded) start(ctx context.Context) error {
	ip, err := netip.ParseAddr(e.cfg.Bind)
	switch {
	case err != nil:
		return fmt.Errorf("bind address %q is not an IP", e.cfg.Bind)
	case !ip.IsLoopback() && e.cfg.Secret.Development():
		return fmt.Errorf("%s is beyond loopback, which needs a secret: make one with `tickmesh secret`, and give it with --secret-file", ip)
	case e.cfg.Expect != 1 && e.cfg.Expect != 3:
		return fmt.Errorf("--expect is 1 or 3, not %d: two nodes survive no failure, and any number more can join three", e.cfg.Expect)
	}
	if e.folder, err = openFolder(e.cfg); err != nil {
		return err
	}
	host := e.cfg.Bind
	if ip.IsUnspecified() {
		host, _, _ = net.SplitHostPort(e.cluster.Self().Gossip)
	}
	e.systemPassword, e.tls = rand.Text(), e.cfg.Secret.MutualTLS()
	if err := e.findStore(ctx, host); err != nil {
		return err
	}
	if err := cmp.Or(e.folder.forgetBlocks(), e.folder.save()); err != nil {
		return err
	}
	if e.folder.carries() {
		if err := e.folder.setAside(); err != nil {
			return fmt.Errorf("data folder %s: %w", e.cfg.Dir, err)
		}
	}
	e.holding.Store(e.folder.layout().Holds(e.cfg.Name))
	e.routes = e.gossipedRoutes()
	options, err := e.options(e.stores())
	if err != nil {
		return err
	}
	if e.server, err = server.NewServer(options); err != nil {
		return fmt.Errorf("embedded NATS: %w", err)
	}
	e.log = &serverLog{log: e.cfg.Log}
	e.server.SetLoggerV2(e.log, false, false, false)
	e.server.SetAccountResolver(&otherAccounts{})
	e.server.Start()
	for {
		ready := e.server.ReadyForConnections(50 * time.Millisecond)
		if err := errors.Join(e.log.failure(), ctx.Err()); err != nil {
			return fmt.Errorf("embedded NATS: %w", err)
		}
		if ready {
			break
		}
	}
	e.cfg.Port = e.server.Addr().(*net.TCPAddr).Port
	e.url = e.cfg.scheme() + net.JoinHostPort(host, strconv.Itoa(e.cfg.Port))
	return nil
}

// findStore returns once the server may start on the folder, and has published its route.
func (e *embedded) findStore(ctx context.Context, host string) error {
	release, err := e.reserveRoute(host)
	if err != nil {
		return err
	}
	defer release()
	if err := e.announce(); err != nil {
		return err
	}
	if err := e.check(ctx); err != nil {
		return fmt.Errorf("data folder %s: %w", e.cfg.Dir, err)
	}
	if err := e.agree(ctx); err != nil {
		return err
	}
	if err := e.announce(); err != nil {
		return err
	}
	if err := e.awaitReplica(ctx); err != nil {
		return err
	}
	e.cluster.Update(func(m *membership.Member) { m.Route = e.route })
	return nil
}

// options are made anew for each reload, because the server changes the ones that it is given.
func (e *embedded) options(jetStream bool) (*server.Options, error) {
	o := &server.Options{}
	if err := e.backends.configure(o, e.systemPassword); err != nil {
		return nil, fmt.Errorf("embedded NATS: %w", err)
	}
	o.ServerName, o.Host, o.Port = e.cfg.Name, e.cfg.Bind, e.cfg.Port
	if o.Port == 0 {
		o.Port = server.RANDOM_PORT
	}
	o.NoSigs, o.MaxPayload = true, MaxPayload
	// A subscriber that does not read must be dropped, and never slow a publisher down.
	o.NoFastProducerStall = true
	e.cfg.secure(o)
	o.Tags.Add(nodeTag(e.cfg.Name))
	// The streams bound themselves. Their limits are the cluster's, and may be far above this node's settings.
	o.JetStream, o.StoreDir, o.JetStreamMaxStore = jetStream, e.cfg.Dir, math.MaxInt64/4
	o.JetStreamMaxMemory, o.DisableJetStreamBanner = 64<<20, true
	o.SyncAlways = true // by default NATS acknowledges a write up to two minutes before it syncs it
	if e.cfg.Expect == 1 {
		return o, nil
	}
	o.Cluster = server.ClusterOpts{
		Name: e.folder.natsCluster(), Host: e.cfg.Bind, Port: e.cfg.RoutePort, Advertise: e.route,
		TLSConfig: e.tls, TLSTimeout: 5, AuthTimeout: 6,
		PoolSize: 1, PingInterval: routePingEvery, MaxPingsOut: 1,
	}
	// A new store takes the number of routes for its size, so that list is exactly as long as Expect, filled up
	// with this node's own, which the server skips. Routes beyond those are learnt, or added by maintainRoutes.
	routes := slices.Clone(e.routes)
	if e.server == nil {
		routes = routes[:min(len(routes), e.cfg.Expect)]
		e.routes = slices.Clone(routes)
	}
	for len(routes) < e.cfg.Expect {
		routes = append(routes, e.route)
	}
	for _, route := range routes {
		o.Routes = append(o.Routes, &url.URL{Scheme: "nats-route", Host: route})
	}
	return o, nil
}

// stores reports whether this node holds replicas. Later nodes only route, until an operator adds them to the store.
func (e *embedded) stores() bool { return e.holding.Load() }

func (e *embedded) connectSystem() (*nats.Conn, error) {
	return nats.Connect("", append(inProcess(e.server), nats.UserInfo(systemUser, e.systemPassword))...)
}

// fault says why the server cannot go on without a restart, or nil.
func (e *embedded) fault() error {
	if err := e.log.failure(); err != nil {
		return fmt.Errorf("embedded NATS: %w", err)
	}
	if e.stores() && !e.server.JetStreamEnabled() && e.layout.Load().Has(e.cfg.Name) {
		return fmt.Errorf("the store has stopped, as it does when the disk is full; make room in %s and restart this node", e.cfg.Dir)
	}
	return nil
}

func (e *embedded) healthy() error {
	if err := e.fault(); err != nil {
		return err
	}
	if e.cfg.Expect > 1 && e.server.NumRemotes() == 0 {
		return errors.New("no other node's NATS can be reached")
	}
	return e.checkStores()
}

func (e *embedded) close() {
	if e.server != nil {
		e.log.closing.Store(true)
		e.server.Shutdown()
		e.server.WaitForShutdown()
		if err := e.folder.noteBlocks(); err != nil {
			e.cfg.Log.Warn("the store's files could not be listed, so the next start cannot compare them", "err", err)
		}
	}
	if e.folder != nil {
		_ = e.folder.lock.Close()
	}
}

// inProcess connects without a socket. Such a link cannot die, so a busy machine must not look as if it had.
func inProcess(s *server.Server) []nats.Option {
	return []nats.Option{
		nats.InProcessServer(&pipeDialer{server: s}),
		nats.Timeout(10 * time.Second), nats.PingInterval(time.Minute), nats.FlusherTimeout(time.Minute),
	}
}

// requiresTLS reports whether the embedded server's port for backends and commands is beyond loopback.
func (c Config) requiresTLS() bool {
	ip, err := netip.ParseAddr(c.Bind)
	return err != nil || !ip.IsLoopback()
}

func (c Config) scheme() string {
	if c.requiresTLS() {
		return "tls://"
	}
	return "nats://"
}

// secure sets up TLS on that port.
func (c Config) secure(o *server.Options) {
	if c.Secret.Development() {
		return
	}
	o.AllowNonTLS, o.TLSTimeout = !c.requiresTLS(), 5
	o.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.certificate}
}

// certificate is the operator's if that is for the name that the client asks for. Otherwise it is the cluster's
// own, for whichever name or address has led the client here: only holders of the secret can make one.
func (c Config) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name, own := hello.ServerName, c.Certificate
	// A client that connects to an IP address sends no name.
	if own != nil && name != secret.ServerName && (own.Leaf.VerifyHostname(name) == nil || name == "" && len(own.Leaf.IPAddresses) > 0) {
		return own, nil
	}
	local, _, _ := net.SplitHostPort(hello.Conn.LocalAddr().String())
	return new(c.Secret.Certificate(append([]string{name, local, "localhost"}, c.Hosts...)...)), nil
}
