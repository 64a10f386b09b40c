// Package cluster lets nodes find each other, place and find matches, and take over from one that has died.
//
// Gossip finds the nodes, so that they can form a NATS cluster. Over NATS each node then exchanges heartbeats with its
// neighbours, which shows a death within half a second, and holds a part of the directory of matches. All of that is a
// hint: the journal alone says who owns a match, which makes a false alarm safe.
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
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/cluster/view"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
)

// Listing is a match in the directory.
type Listing = view.Listing

// Gossip is how nodes find each other before there is a NATS. Only Close waits for the network.
type Gossip interface {
	// Describe spreads a node's new description.
	Describe(self membership.Member) error
	// Members returns the other processes that seem alive and pass a test, which must not call the Gossip. Knows
	// reports whether an address is one of them.
	Members(test func(*membership.Member) bool) []membership.Member
	Knows(address string) bool
	// Forget stops looking for a process that has said goodbye.
	Forget(address string)
	// Err says why this node cannot join, if that is known.
	Err() error
	Close()
}

// Cluster is one node's membership. It is safe for concurrent use, and only Connect, Leave and the methods that take a
// context wait for the network.
type Cluster struct {
	log     *slog.Logger
	clock   scheduler.Clock
	address string
	gossip  Gossip
	offsets sync.Map // address to *offset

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
	waiters   []*waiter
}

// offset is another node's clock less this one's, and when the view is next told that it is needed.
type offset struct{ value, renewAt atomic.Int64 }

// New makes the membership of a node that has heard nobody yet. Work that it starts on the clock must not wait behind ticks.
func New(self membership.Member, gossip Gossip, clock scheduler.Clock, log *slog.Logger) *Cluster {
	c := &Cluster{log: log, clock: clock, address: self.Address(), gossip: gossip, view: view.New(self, clock.Now()),
		wake: func() {}, onDeath: map[string][]*func(){}}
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

// Update changes what this node says of itself, apart from what Join has set. The others are told at once, unless
// only its load has changed. change must not call c.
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
	if news := c.view.Describe(c.clock.Now(), m); !news {
		return
	}
	c.wake()
	if err := c.gossip.Describe(m); err != nil {
		c.log.Error("gossip keeps this node's old description", "err", err)
	}
}

// Members returns the nodes that seem alive, this one included, by name.
// One that only gossip knows so far lacks the fields that heartbeats carry. Their slices and maps must not be changed.
func (c *Cluster) Members() []membership.Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := c.view.Members()
	if strangers := c.gossiped(c.view.Stranger); len(strangers) > 0 {
		all = append(all, strangers...)
		slices.SortFunc(all, membership.ByName)
	}
	return all
}

// Any reports whether a node that seems alive, and has been heard, passes a test. It copies nothing, so it suits a
// caller that asks often. The test must not call c.
func (c *Cluster) Any(test func(*membership.Member) bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Any(test)
}

// Generation changes whenever a node has been heard for the first time or again, has gone, or has told of more than its
// load. It spares a caller that asks often the copying of the Members.
func (c *Cluster) Generation() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Generation()
}

// Ready returns the Members that this node has heard to be in service.
func (c *Cluster) Ready() []membership.Member {
	return slices.DeleteFunc(c.Members(), func(m membership.Member) bool { return m.Status != membership.Ready || m.UDP == "" })
}

// Heard returns the names of the other nodes whose heartbeats are arriving, here or at their neighbours. Unlike
// Members, it gives no node the benefit of the doubt.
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

// Frozen reports whether NATS may still be giving requests to one of the Lost. It does not to one that was killed.
func (c *Cluster) Frozen() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Frozen(c.clock.Now())
}

// Gossiped returns the other nodes that gossip holds to be alive, by name, whether or not NATS reaches them.
func (c *Cluster) Gossiped() []membership.Member {
	return c.gossiped(everybody)
}

func everybody(*membership.Member) bool { return true }

func (c *Cluster) gossiped(test func(*membership.Member) bool) []membership.Member {
	all := c.gossip.Members(test)
	slices.SortFunc(all, func(a, b membership.Member) int {
		return cmp.Or(membership.ByName(a, b), cmp.Compare(b.Started, a.Started), cmp.Compare(a.Incarnation, b.Incarnation))
	})
	all = slices.CompactFunc(all, func(a, b membership.Member) bool { return a.Name == b.Name })
	return slices.DeleteFunc(all, func(m membership.Member) bool { return m.Name == membership.NameOf(c.address) })
}

// Alive reports whether the process at an address may be running. In doubt, as just after Connect, it is.
func (c *Cluster) Alive(address string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.connected {
		c.view.Listen(c.clock.Now())
	}
	return c.view.Alive(c.clock.Now(), address, c.gossip.Knows)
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

// Offset returns another node's clock less this one's. It takes a lock only once in several seconds, to have that clock
// measured from then on.
func (c *Cluster) Offset(address string) (time.Duration, bool) {
	stored, ok := c.offsets.Load(address)
	if !ok {
		return 0, address == c.address
	}
	o, now := stored.(*offset), c.clock.Now()
	if at := o.renewAt.Load(); int64(now) >= at && o.renewAt.CompareAndSwap(at, int64(now+view.ClockWantedFor/3)) {
		c.mu.Lock()
		c.view.WantClock(now, address)
		c.wake()
		c.mu.Unlock()
	}
	return time.Duration(o.value.Load()), true
}

// Candidates returns the nodes that may be offered a zone.
func (c *Cluster) Candidates() []membership.Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Candidates(c.clock.Now())
}
