// Package cluster lets nodes find each other, place and find matches, and take over from one that has died.
//
// Gossip finds the nodes, so that they can form a NATS cluster. Heartbeats over NATS then carry their load,
// their clocks and a directory of matches, and show a death within half a second. All of that is a hint:
// the journal alone says who owns a match, which makes a false alarm safe.
//
// This package is for reading: it is outside the compatibility promise, and may change in any release.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// Config describes this node to Join.
type Config struct {
	Name      string   // 1 to 64 of A-Z a-z 0-9 _ . -
	Bind      string   // IP:port for gossip; port 0 picks one. The default is 127.0.0.1:0.
	Advertise string   // IP or IP:port at which the others reach Bind, if it differs
	Seeds     []string // host or host:port, by default Bind's port; a name may resolve to many
	Key       []byte   // 16, 24 or 32 bytes that encrypt gossip; required beyond loopback
	Log       *slog.Logger
	Self      membership.Member    // Join sets Name, Incarnation, Started and Gossip
	Now       func() time.Duration // this node's monotonic clock, which Offset compares
}

// Cluster is one node's membership. It is safe for concurrent use, and no method but Join, Connect and Leave
// waits for the network.
type Cluster struct {
	log     *slog.Logger
	now     func() time.Duration
	address string
	gossip  *gossip
	offsets sync.Map // address to *atomic.Int64

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
	wake  chan struct{}
	leave sync.Once

	mu       sync.Mutex
	view     *view
	nc       *nats.Conn
	watch    *watch
	onChange []func(match string)
	deaths   map[*node]chan struct{}
}

// Join starts gossip and tries the seeds once; those that do not answer are tried again for ever.
// It fails with ErrWrongSecret or ErrDuplicateName if that first try shows either.
func Join(cfg Config) (*Cluster, error) {
	if !membership.ValidName(cfg.Name) {
		return nil, fmt.Errorf("node name %q: use 1 to 64 of A-Z a-z 0-9 _ . -", cfg.Name)
	}
	self, start := cfg.Self.Clone(), time.Now()
	self.Name, self.Incarnation, self.Started = cfg.Name, rand.Uint64(), start.UnixMilli()
	self.Status = cmp.Or(self.Status, membership.Starting)
	c := &Cluster{log: cmp.Or(cfg.Log, slog.Default()), now: cfg.Now, address: self.Address(), wake: make(chan struct{}, 1),
		deaths: map[*node]chan struct{}{}}
	if c.now == nil {
		c.now = func() time.Duration { return time.Since(start) }
	}
	var err error
	if c.gossip, err = startGossip(cfg, self, c.log); err != nil {
		return nil, err
	}
	self.Gossip = c.gossip.address
	c.view = newView(self, c.now())
	c.view.onOffset = func(address string, offset *atomic.Int64) {
		if offset == nil {
			c.offsets.Delete(address)
		} else {
			c.offsets.Store(address, offset)
		}
	}
	c.offsets.Store(c.address, new(atomic.Int64))
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.tasks.Go(func() { c.gossip.run(c.ctx) })
	return c, nil
}

// Leave says goodbye and stops. The others at once take over whatever this node still lists.
// Call it before the NATS connection is closed.
func (c *Cluster) Leave() {
	c.leave.Do(func() {
		c.stop()
		c.tasks.Wait()
		c.mu.Lock()
		nc := c.nc
		c.view.flush()
		c.view.send(message{Bye: true})
		c.mu.Unlock()
		if nc != nil {
			c.deliver(nc)
			_ = nc.FlushTimeout(leaveTimeout) // without it, missed heartbeats say the same
		}
		c.gossip.close()
	})
}

// Err returns ErrWrongSecret or ErrDuplicateName if a seed that answered only after Join has shown either.
func (c *Cluster) Err() error { return c.gossip.problem() }

// Self returns this node.
func (c *Cluster) Self() membership.Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.self.member.Clone()
}

// Update changes what this node says of itself, apart from what Join has set. It is cheap, and the others
// learn of it with the next heartbeat; of a new Status, at once. change must not call c.
func (c *Cluster) Update(change func(*membership.Member)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.view.self.member
	m := old.Clone()
	change(&m)
	m.Name, m.Incarnation, m.Started, m.Gossip = old.Name, old.Incarnation, old.Started, old.Gossip
	if reflect.DeepEqual(m, old) {
		return
	}
	c.view.self.member, c.view.stale = m.Clone(), true
	if err := c.gossip.describe(m); err != nil {
		c.log.Error("gossip keeps this node's old description", "err", err)
	}
	if m.Status != old.Status && c.nc != nil {
		c.view.send(message{Beat: &beat{Sent: c.now(), Digest: c.view.self.rev, Member: new(m.Clone())}})
		c.poke()
	}
}

// Members returns the nodes that seem alive, this one included, by name.
// One that only gossip knows so far lacks the fields that heartbeats carry.
func (c *Cluster) Members() []membership.Member {
	gossiped := c.Gossiped()
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []membership.Member
	for _, n := range c.view.nodes {
		if !n.dead && n.member.Name != "" {
			all = append(all, n.member.Clone())
		}
	}
	for _, m := range gossiped {
		n := c.view.nodes[m.Address()]
		if (n == nil || !n.dead) && !slices.ContainsFunc(all, func(o membership.Member) bool { return o.Name == m.Name }) {
			all = append(all, m)
		}
	}
	slices.SortFunc(all, membership.ByName)
	return all
}

// Heard returns the names of the other nodes whose heartbeats are arriving. Unlike Members, it gives
// no node the benefit of the doubt.
func (c *Cluster) Heard() (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.view.others() {
		if !n.retired && c.now()-n.heard < deadAfter {
			names = append(names, membership.NameOf(n.address))
		}
	}
	return names
}

// Lost returns the nodes that fell silent without a goodbye, in the last ten minutes or so. Seen from
// the small side of a partition, they are the ones that work.
func (c *Cluster) Lost() (lost []membership.Member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.view.others() {
		if n.dead && !n.retired && n.member.Name != "" {
			lost = append(lost, n.member.Clone())
		}
	}
	return lost
}

// Gossiped returns the other nodes that gossip holds to be alive, by name, whether or not NATS reaches them.
func (c *Cluster) Gossiped() []membership.Member {
	all := c.gossip.members()
	slices.SortFunc(all, func(a, b membership.Member) int {
		return cmp.Or(membership.ByName(a, b), cmp.Compare(b.Started, a.Started))
	})
	all = slices.CompactFunc(all, func(a, b membership.Member) bool { return a.Name == b.Name })
	return slices.DeleteFunc(all, func(m membership.Member) bool { return m.Name == membership.NameOf(c.address) })
}

// Alive reports whether the process at an address may be running. In doubt, as just after Connect, it is.
func (c *Cluster) Alive(address string) bool {
	gossiped := c.gossip.knows(address)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nc == nil {
		c.view.started = c.now()
	}
	return c.view.alive(c.now(), address, gossiped)
}

// Death returns a channel that is closed when the process at an address is next found dead, or is dead already.
// It is nil for a process that has not been heard.
func (c *Cluster) Death(address string) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.view.nodes[address]
	if n == nil {
		return nil
	}
	if c.deaths[n] == nil {
		c.deaths[n] = make(chan struct{})
	}
	death := c.deaths[n]
	c.announceDeaths()
	return death
}

// announceDeaths is called with the lock held.
func (c *Cluster) announceDeaths() {
	for n, death := range c.deaths {
		if n.dead {
			close(death)
			delete(c.deaths, n)
		}
	}
}

// Offset returns another node's clock less this one's. It takes no lock.
func (c *Cluster) Offset(address string) (time.Duration, bool) {
	offset, ok := c.offsets.Load(address)
	if !ok {
		return 0, false
	}
	return time.Duration(offset.(*atomic.Int64).Load()), true
}

// Own lists a match as this node's, or updates its listing.
func (c *Cluster) Own(l Listing) {
	if len(l.Info) > MaxInfo {
		c.log.Error("a match is listed without its summary", "match", l.Match, "bytes", len(l.Info), "limit", MaxInfo)
		l.Info = nil
	}
	l.Info = slices.Clone(l.Info)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.view.own(l)
	c.poke()
}

// Disown withdraws this node's listing of a match, unless that is of a later epoch.
func (c *Cluster) Disown(match string, epoch protocol.Epoch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.view.disown(match, epoch)
	c.poke()
}

// Find returns a match's listing of the highest epoch, and its owner's address. A dead owner's listing
// stays until the match is adopted or has ended; Alive tells.
func (c *Cluster) Find(match string) (l Listing, owner string, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.view.find(match); e != nil {
		return e.Listing, e.owner.address, true
	}
	return Listing{}, "", false
}

// Listings returns what Find would for every match, by id.
func (c *Cluster) Listings() []Listing {
	c.mu.Lock()
	all := make([]Listing, 0, len(c.view.listed))
	for match := range c.view.listed {
		if e := c.view.find(match); e != nil {
			all = append(all, e.Listing)
		}
	}
	c.mu.Unlock()
	slices.SortFunc(all, func(a, b Listing) int { return strings.Compare(a.Match, b.Match) })
	return all
}

// OnChange adds a function to call when a match's listing may have changed, on this node or another.
// It runs on the goroutine that sends heartbeats: it may call c, but must not block.
func (c *Cluster) OnChange(f func(match string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onChange = append(c.onChange, f)
}

// Place returns the nodes that can take a new match, best first: those that do not keep its journal shard,
// so that one death does not cost both an owner and an election, and then the least loaded. The first is
// counted as having taken it. An empty version is any; except holds names or addresses.
func (c *Cluster) Place(game, version string, shard int, except ...string) []membership.Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.place(c.now(), game, version, shard, except)
}

func (c *Cluster) poke() { signal(c.wake) }

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
