//go:build (faults || soak) && linux

package faults

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// tryFor is how long a backend waits for an answer before it asks again, through any node.
const tryFor = 1500 * time.Millisecond

// A setup is how a cluster differs from three nodes with their embedded store.
type setup struct {
	outside   bool     // an outside NATS
	smallDisk bool     // each data folder is a small tmpfs
	rare      bool     // the first node alone has version 2 of the game "rare"
	flags     []string // of serve
	binary    string
	single    bool // it begins as one node
	zones     int  // failure domains, which the nodes take in turn
}

// A cluster is nodes on a network of their own, with the matches that are played on them.
type cluster struct {
	setup
	t       testing.TB
	dir     string
	secret  *secret.Secret
	network *network
	nodes   []*process
	nats    *process // if it is outside
	history history
	matches []*match
	made    int // matches
	// cascade says that nodes die in turn, faster than a player is given new spare tokens.
	cascade bool

	life     context.Context
	stopPlay context.CancelFunc
	playing  sync.WaitGroup

	mu               sync.Mutex
	backends, admins []*nats.Conn // one to each NATS server
}

func newCluster(t testing.TB, s setup) *cluster {
	c := startCluster(t, s)
	c.settle()
	return c
}

// startCluster returns while the nodes are still starting.
func startCluster(t testing.TB, s setup) *cluster {
	if unfit != nil {
		clitest.Skip(t, unfit.Error())
	}
	c := &cluster{setup: s, t: t, dir: t.TempDir(), secret: secret.New(), network: newNetwork(t)}
	c.check(os.WriteFile(filepath.Join(c.dir, "secret"), []byte(c.secret.Reveal()), 0o600))
	if s.outside {
		c.nats = c.newProcess("nats", "nats")
		c.nats.command = []string{self(), c.nats.ip, c.nats.data}
		c.nats.start()
		c.dial(c.nats)
	}
	for c.addNode(); len(c.nodes) < 3 && !s.single; {
		c.addNode()
	}
	c.life, c.stopPlay = context.WithCancel(context.Background())
	t.Cleanup(c.close)
	return c
}

// close stops the bots, the backends and the nodes. The end of the test does so too.
func (c *cluster) close() {
	c.stopPlay()
	c.playing.Wait()
	for _, nc := range slices.Concat(c.backends, c.admins) {
		nc.Close()
	}
	for _, p := range c.nodes {
		p.supervise(false)
		p.kill()
	}
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) newProcess(name, role string) *process {
	p := &process{host: c.network.addHost(), name: name, data: filepath.Join(c.dir, name), env: []string{roleVariable + "=" + role},
		log: filepath.Join(cmp.Or(*logs, c.dir), strings.ReplaceAll(c.t.Name(), "/", "-")+"-"+name+".log")}
	c.check(os.Mkdir(p.data, 0o700))
	if c.smallDisk {
		c.check(syscall.Mount("tmpfs", p.data, "tmpfs", 0, "size=128m"))
		c.t.Cleanup(func() { _ = syscall.Unmount(p.data, syscall.MNT_DETACH) })
	}
	c.t.Cleanup(func() {
		p.supervise(false)
		if p.kill(); c.t.Failed() {
			c.t.Logf("the log of %s ends:\n%s", name, p.tail())
		}
	})
	return p
}

func (c *cluster) addNode() *process {
	p := c.newProcess(string(rune('a'+len(c.nodes))), "node")
	c.nodes = append(c.nodes, p)
	seeds := c.network.ip(2) + "," + c.network.ip(3) // nodes, whether or not the first host is NATS
	p.command = append([]string{cmp.Or(c.binary, *program, self()), "serve", "--name", p.name, "--bind", p.ip, "--data", p.data,
		"--join", seeds, "--secret-file", filepath.Join(c.dir, "secret")}, c.flags...)
	if c.outside {
		p.command = append(p.command, "--nats-url", "nats://"+c.nats.ip+":4222")
	} else {
		if !c.single || len(c.nodes) > 1 {
			p.command = append(p.command, "--expect", "3")
		}
		c.dial(p)
	}
	if c.zones > 0 {
		p.command = append(p.command, "--zone", fmt.Sprint("zone", (len(c.nodes)-1)%c.zones))
	}
	if c.rare && len(c.nodes) == 1 {
		p.env = append(p.env, versionVariable+"=2")
	}
	p.start()
	return p
}

func (c *cluster) dial(p *process) {
	connect := func(credentials nats.Option) *nats.Conn {
		secure := nats.Secure(c.secret.MutualTLS())
		if c.outside {
			credentials, secure = nil, nil
		}
		nc, err := nats.Connect("nats://"+p.ip+":4222", credentials, secure, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1),
			nats.IgnoreDiscoveredServers(), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(100*time.Millisecond), nats.ReconnectBufSize(-1),
			nats.PingInterval(time.Second), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		c.check(err)
		c.t.Cleanup(nc.Close)
		return nc
	}
	backend, admin := connect(nats.UserInfo("backend", c.secret.BackendPassword())), connect(nats.Nkey(c.secret.NodeKey()))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.backends, c.admins = append(c.backends, backend), append(c.admins, admin)
}

// any picks a connection, and one that seems to be up if there is one.
func (c *cluster) any(conns *[]*nats.Conn) *nats.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	if up := slices.DeleteFunc(slices.Clone(*conns), func(nc *nats.Conn) bool { return !nc.IsConnected() }); len(up) > 0 {
		return up[rand.IntN(len(up))]
	}
	return (*conns)[0]
}

// try makes one request as a backend.
func try[Request, Reply any](c *cluster, call func(api.Client, context.Context, Request) (Reply, error), r Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(c.life, tryFor)
	defer cancel()
	return call(api.Client{Conn: c.any(&c.backends)}, ctx, r)
}

// must repeats a request until it succeeds.
func must[Request, Reply any](c *cluster, call func(api.Client, context.Context, Request) (Reply, error), r Request) (reply Reply) {
	c.t.Helper()
	await(c.t, fmt.Sprintf("an answer to %T %+[1]v", r), func() (err error) {
		reply, err = try(c, call, r)
		return err
	})
	return reply
}

func status(client api.Client, ctx context.Context, _ struct{}) (api.Cluster, error) { //nolint:revive // the order of a method expression
	return client.Status(ctx)
}

// settle waits until every node is ready, is known to the others, and leads its own shard of the journal.
func (c *cluster) settle() {
	c.t.Helper()
	for _, p := range c.nodes {
		p.awaitReadyz(http.StatusOK)
	}
	await(c.t, "a whole cluster", c.whole)
}

func (c *cluster) whole() error {
	for range 4 { // any node answers
		s, err := try(c, status, struct{}{})
		if err != nil || len(s.Nodes) != len(c.nodes) {
			return cmp.Or(err, fmt.Errorf("it has %d nodes", len(s.Nodes)))
		}
		for i, n := range s.Nodes {
			if n.Status != "ready" || n.UDP == "" || !c.outside && i < 3 && !slices.Equal(n.Leads, []int{i}) {
				return fmt.Errorf("%s is %s, and leads %v", n.Name, n.Status, n.Leads)
			}
		}
	}
	return nil
}

func (c *cluster) node(name string) *process { return c.nodes[name[0]-'a'] }

// others returns every host that a node talks to.
func (c *cluster) others(p *process) (hosts []host) {
	for _, other := range append(slices.Clone(c.nodes), c.nats) {
		if other != nil && other != p {
			hosts = append(hosts, other.host)
		}
	}
	return hosts
}

func (c *cluster) rebalance() {
	c.t.Helper()
	await(c.t, "a rebalance", func() error {
		r, err := api.Client{Conn: c.any(&c.admins)}.Rebalance(c.life)
		return cmp.Or(err, unless(len(r.Failed) == 0, "%+v", r.Failed))
	})
}
