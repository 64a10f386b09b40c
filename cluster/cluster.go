// Package cluster lets nodes find each other, place and find matches, and take over from one that has died.
//
// Gossip finds the nodes, so that they can form a NATS cluster. Heartbeats over NATS then carry their load,
// their clocks and a directory of matches, and show a death within half a second. All of that is a hint:
// the journal alone says who owns a match, which makes a false alarm safe.
//
// The rules are pure state machines, in the packages below this one. This package drives the first of them, view, on
// a Clock, a Network and a Gossip, which the simulation replaces.
//
// This package is for reading: it is outside the compatibility promise, and may change in any release.
package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/cluster/view"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
)

// Listing is a match in the directory.
type Listing = view.Listing

// Gossip is how nodes find each other before there is a NATS. Only Close waits for the network.
type Gossip interface {
	// Describe spreads a node's new description.
	Describe(self membership.Member) error
	// Members returns the other processes that seem alive, and Knows reports whether an address is one of them.
	Members() []membership.Member
	Knows(address string) bool
	// Forget stops looking for a process that has said goodbye.
	Forget(address string)
	// Err says why this node cannot join, if that is known.
	Err() error
	Close()
}

// Cluster is one node's membership. It is safe for concurrent use, and no method but Connect and Leave waits for the network.
type Cluster struct {
	log     *slog.Logger
	clock   scheduler.Clock
	address string
	gossip  Gossip
	offsets sync.Map // address to time.Duration

	ctx     context.Context
	stop    context.CancelFunc
	beating scheduler.Group

	mu        sync.Mutex
	view      *view.View
	wake      func() // ends the heartbeat loop's wait
	watch     *watch
	onChange  []func(match string)
	connected bool
	onDeath   map[string][]*func() // by address
}

// New makes the membership of a node that has heard nobody yet. Work that it starts on the clock must not wait behind ticks.
func New(self membership.Member, gossip Gossip, clock scheduler.Clock, log *slog.Logger) *Cluster {
	c := &Cluster{log: log, clock: clock, address: self.Address(), gossip: gossip, view: view.New(self, clock.Now()),
		wake: func() {}, onDeath: map[string][]*func(){}}
	c.offsets.Store(c.address, time.Duration(0))
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c
}

// Leave says goodbye and stops. The others at once take over whatever this node still lists.
// Call it before the NATS connection is closed.
func (c *Cluster) Leave() {
	c.mu.Lock()
	again := c.ctx.Err() != nil
	c.stop()
	c.wake()
	c.mu.Unlock()
	if !again {
		c.beating.Wait(c.clock)
		c.gossip.Close()
	}
}

// Err returns ErrWrongSecret or ErrDuplicateName if a seed that answered only after Join has shown either.
func (c *Cluster) Err() error { return c.gossip.Err() }

// Self returns this node.
func (c *Cluster) Self() membership.Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Self()
}

// Update changes what this node says of itself, apart from what Join has set. It is cheap, and the others
// learn of it with the next heartbeat; of a new Status, at once. change must not call c.
func (c *Cluster) Update(change func(*membership.Member)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.view.Self()
	m := old.Clone()
	change(&m)
	m.Name, m.Incarnation, m.Started, m.Gossip = old.Name, old.Incarnation, old.Started, old.Gossip
	if reflect.DeepEqual(m, old) {
		return
	}
	c.view.Describe(c.clock.Now(), m)
	c.wake()
	if err := c.gossip.Describe(m); err != nil {
		c.log.Error("gossip keeps this node's old description", "err", err)
	}
}

// Members returns the nodes that seem alive, this one included, by name.
// One that only gossip knows so far lacks the fields that heartbeats carry.
func (c *Cluster) Members() []membership.Member {
	gossiped := c.Gossiped()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Members(gossiped)
}

// Ready returns the Members that this node has heard to be in service.
func (c *Cluster) Ready() []membership.Member {
	return slices.DeleteFunc(c.Members(), func(m membership.Member) bool { return m.Status != membership.Ready || m.UDP == "" })
}

// Heard returns the names of the other nodes whose heartbeats are arriving. Unlike Members, it gives
// no node the benefit of the doubt.
func (c *Cluster) Heard() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Heard(c.clock.Now())
}

// Lost returns the nodes that fell silent without a goodbye, in the last ten minutes or so. Seen from
// the small side of a partition, they are the ones that work.
func (c *Cluster) Lost() []membership.Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Lost()
}

// Gossiped returns the other nodes that gossip holds to be alive, by name, whether or not NATS reaches them.
func (c *Cluster) Gossiped() []membership.Member {
	all := c.gossip.Members()
	slices.SortFunc(all, func(a, b membership.Member) int {
		return cmp.Or(membership.ByName(a, b), cmp.Compare(b.Started, a.Started), cmp.Compare(a.Incarnation, b.Incarnation))
	})
	all = slices.CompactFunc(all, func(a, b membership.Member) bool { return a.Name == b.Name })
	return slices.DeleteFunc(all, func(m membership.Member) bool { return m.Name == membership.NameOf(c.address) })
}

// Alive reports whether the process at an address may be running. In doubt, as just after Connect, it is.
func (c *Cluster) Alive(address string) bool {
	gossiped := c.gossip.Knows(address)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.connected {
		c.view.Listen(c.clock.Now())
	}
	return c.view.Alive(c.clock.Now(), address, gossiped)
}

// OnDeath calls a function once the process at an address has been found dead, unless it is cancelled first. The
// function must not block, or call c.
func (c *Cluster) OnDeath(address string, tell func()) (cancel func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onDeath[address] = append(c.onDeath[address], &tell)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.onDeath[address] = slices.DeleteFunc(c.onDeath[address], func(other *func()) bool { return other == &tell })
	}
}

// Offset returns another node's clock less this one's. It takes no lock.
func (c *Cluster) Offset(address string) (time.Duration, bool) {
	stored, _ := c.offsets.Load(address)
	offset, ok := stored.(time.Duration)
	return offset, ok
}

// Own lists a match as this node's, or updates its listing.
func (c *Cluster) Own(l Listing) {
	if len(l.Info) > view.MaxInfo {
		c.log.Error("a match is listed without its summary", "match", l.Match, "bytes", len(l.Info), "limit", view.MaxInfo)
		l.Info = nil
	}
	l.Info = slices.Clone(l.Info)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.view.Own(l)
	c.wake()
}

// Disown withdraws this node's listing of a match, unless that is of a later epoch.
func (c *Cluster) Disown(match string, epoch protocol.Epoch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.view.Disown(match, epoch)
	c.wake()
}

// Find returns a match's listing of the highest epoch. A dead owner's listing stays until the match is taken over or
// has ended; Alive tells.
func (c *Cluster) Find(match string) (l Listing, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Find(match)
}

// Listings returns what Find would for every match, by id.
func (c *Cluster) Listings() []Listing {
	c.mu.Lock()
	all := c.view.Listings()
	c.mu.Unlock()
	slices.SortFunc(all, func(a, b Listing) int { return strings.Compare(a.Match, b.Match) })
	return all
}

// OnChange adds a function to call when a match's listing may have changed, on this node or another.
// It runs in the heartbeat loop: it may call c, but must not block.
func (c *Cluster) OnChange(f func(match string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onChange = append(c.onChange, f)
}

// Candidates returns the nodes that may be offered a zone.
func (c *Cluster) Candidates() []membership.Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Candidates(c.clock.Now())
}
