package cluster

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/clocksync"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

const (
	beatEvery    = 100 * time.Millisecond
	describeEach = 10 // heartbeats
	// A node that has been silent for missingAfter is asked about, and after deadAfter it is dead,
	// unless another has heard it within vouchWithin. If NATS has no way to it, as when its process has
	// ended, goneAfter is enough: that only leaves the others time to vouch.
	vouchWithin  = 150 * time.Millisecond
	missingAfter = 200 * time.Millisecond
	goneAfter    = 300 * time.Millisecond
	deadAfter    = 400 * time.Millisecond
	// pausedAfter without a tick means that this node stood still, and the others' silence says nothing.
	pausedAfter = 250 * time.Millisecond
	// rejoinGrace lets the others find their way back after this node has, to NATS or across a partition.
	rejoinGrace = 3 * time.Second
	// startGrace is how long a new node listens before a silent address is dead; gossipGrace, if gossip knows it.
	startGrace  = time.Second
	gossipGrace = 10 * time.Second
	forgetAfter = 10 * time.Minute

	maxEchoes  = 3
	maxMissing = 16
)

// node is another process that has been heard over NATS.
type node struct {
	table
	address string
	member  membership.Member // Name is empty until it has described itself
	heard   time.Duration
	vouched time.Duration
	gone    bool // since it was last heard, NATS has had no way to it
	dead    bool
	retired bool // it said goodbye, or a later process has its name

	echo   echo
	echoed time.Duration
	clock  clocksync.Estimator
	offset *atomic.Int64 // nil until the first sample

	placed []time.Duration // recent placements, which its load may not show yet
}

// view is one node's knowledge of the cluster, and every decision made from it. It is pure: time and
// messages come in as arguments, and what to send and whom to tell collects in out and changed.
type view struct {
	self    *node
	nodes   map[string]*node // by address, self included
	started time.Duration
	ticked  time.Duration
	excused time.Duration // silence before this time does not count
	beats   int
	stale   bool // the others need self.member again

	listed  map[string][]*entry // by match
	unsent  map[string]bool     // own listings that have changed
	orphans map[string]*orphan

	out      []message
	probes   []string // the addresses to ask NATS about
	changed  []string
	onOffset func(address string, offset *atomic.Int64) // nil offset when it is forgotten
}

func newView(self membership.Member, now time.Duration) *view {
	n := &node{address: self.Address(), member: self, table: table{entries: map[string]*entry{}}}
	return &view{
		self: n, nodes: map[string]*node{n.address: n}, started: now, ticked: now, excused: now, stale: true,
		listed: map[string][]*entry{}, unsent: map[string]bool{}, orphans: map[string]*orphan{},
		onOffset: func(string, *atomic.Int64) {},
	}
}

func (v *view) send(m message) {
	m.From = v.self.address
	v.out = append(v.out, m)
}

// others returns the other nodes in a fixed order.
func (v *view) others() []*node {
	all := make([]*node, 0, len(v.nodes))
	for _, address := range slices.Sorted(maps.Keys(v.nodes)) {
		if address != v.self.address {
			all = append(all, v.nodes[address])
		}
	}
	return all
}

func (v *view) receive(now time.Duration, m message) {
	if m.From == v.self.address {
		return
	}
	n := v.nodes[m.From]
	if n == nil {
		if n = v.meet(m.From); n == nil {
			return
		}
	}
	if m.Bye {
		n.dead, n.retired = true, true
		return
	}
	if n.dead {
		// A partition heals one link at a time, so whoever else was lost in it gets another chance.
		for _, other := range v.others() {
			if other.dead && !other.retired && other != n && (other.heard-n.heard).Abs() < rejoinGrace {
				other.dead, other.vouched = false, now+rejoinGrace
			}
		}
	}
	if !n.dead && n.heard > 0 && now-max(n.heard, v.excused) >= missingAfter && now-v.ticked <= pausedAfter && v.cutOff(now) {
		v.excuse(now + min(now-n.heard, rejoinGrace))
	}
	n.heard, n.vouched, n.gone, n.dead, n.retired = now, now, false, false, false
	if m.Changes != nil {
		v.apply(n, m.Changes)
	}
	if m.Resend {
		v.sendAll(n.address)
	}
	if m.Beat != nil {
		v.heartbeat(now, n, m.Beat)
	}
}

func (v *view) meet(address string) *node {
	name, _, ok := membership.ParseAddress(address)
	if !ok {
		return nil
	}
	for _, old := range v.others() {
		if membership.NameOf(old.address) == name {
			old.dead, old.retired = true, true
		}
	}
	n := &node{address: address, table: table{entries: map[string]*entry{}}}
	v.nodes[address], v.stale = n, true
	return n
}

func (v *view) heartbeat(now time.Duration, n *node, b *beat) {
	if b.Member != nil && b.Member.Address() == n.address {
		n.member = *b.Member
	}
	n.echo = echo{To: n.address, Sent: b.Sent, Received: now}
	for _, e := range b.Echoes {
		if e.To == v.self.address {
			n.clock.Add(clocksync.Sample{Sent: e.Sent, Received: e.Received, Replied: b.Sent, Returned: now})
		}
	}
	if n.clock.Ready() {
		offset := int64(n.clock.Remote(now) - now)
		if n.offset == nil {
			n.offset = new(atomic.Int64)
			defer v.onOffset(n.address, n.offset)
		}
		n.offset.Store(offset)
	}
	for _, address := range b.Vouch {
		if other := v.nodes[address]; other != nil && !other.retired {
			other.vouched, other.dead = max(other.vouched, now), false
		}
	}
	// Two nodes that cannot hear each other would otherwise take each other's matches for ever.
	// The answer goes at once, and so is there before the verdict.
	var vouch []string
	for _, address := range b.Missing {
		if other := v.nodes[address]; other != nil && other != v.self && !other.dead && now-other.heard < vouchWithin {
			vouch = append(vouch, address)
		}
	}
	if vouch != nil {
		v.send(message{To: n.address, Beat: &beat{Sent: now, Digest: v.self.rev, Vouch: vouch}})
	}
	v.repair(now, n, b.Digest)
}

// tick sends a heartbeat. It is called every beatEvery.
func (v *view) tick(now time.Duration) {
	if now-v.ticked > pausedAfter {
		v.excuse(now)
	}
	v.ticked = now
	v.flush()
	b := &beat{Sent: now, Digest: v.self.rev}
	if v.beats++; v.stale || v.beats%describeEach == 0 {
		b.Member, v.stale = new(v.self.member), false
	}
	others := v.others()
	slices.SortStableFunc(others, func(a, b *node) int { return int((a.echoed - b.echoed) / time.Millisecond) })
	for _, n := range others {
		switch silence := now - n.heard; {
		case n.dead && silence > forgetAfter && !n.lists():
			v.forget(n)
		case n.retired && n.dead:
		case silence >= missingAfter && len(b.Missing) < maxMissing:
			b.Missing = append(b.Missing, n.address)
			if !n.dead && !n.gone {
				v.probes = append(v.probes, n.address)
			}
		case n.echo.To != "" && len(b.Echoes) < maxEchoes:
			b.Echoes = append(b.Echoes, n.echo)
			n.echo, n.echoed = echo{}, now
		}
	}
	v.send(message{Beat: b})
}

// unreachable takes NATS's answer to a probe: nobody subscribes for the process with this token.
func (v *view) unreachable(process string) {
	for _, n := range v.nodes {
		n.gone = n.gone || token(n.address) == process
	}
}

// excuse voids the others' silence up to a time, which may be in the future.
func (v *view) excuse(until time.Duration) { v.excused = max(v.excused, until) }

// cutOff reports whether several nodes have fallen silent and none is heard: then the fault is more likely here.
func (v *view) cutOff(now time.Duration) bool {
	silent := 0
	for _, n := range v.nodes {
		if n == v.self || n.dead {
			continue
		}
		if now-n.heard < missingAfter {
			return false
		}
		silent++
	}
	return silent > 1
}

// overdue returns the nodes that judge would declare dead.
func (v *view) overdue(now time.Duration) []*node {
	cutOff := v.cutOff(now)
	var late []*node
	for _, n := range v.nodes {
		limit := deadAfter
		if cutOff {
			limit = rejoinGrace
		} else if n.gone {
			limit = goneAfter
		}
		if n != v.self && !n.dead && now-max(n.vouched, v.excused) >= limit {
			late = append(late, n)
		}
	}
	return late
}

// judge is called once NATS has shown that it delivers, and all that it delivered has been received.
func (v *view) judge(now time.Duration) []*node {
	if now-v.ticked > pausedAfter {
		v.excuse(now)
	}
	dead := v.overdue(now)
	for _, n := range dead {
		n.dead = true
	}
	return dead
}

func (v *view) alive(now time.Duration, address string, gossiped bool) bool {
	if n := v.nodes[address]; n != nil {
		return !n.dead
	}
	for _, n := range v.nodes {
		if membership.NameOf(n.address) == membership.NameOf(address) && !n.dead {
			return false
		}
	}
	return now-v.started < startGrace || now < v.excused || gossiped && now-v.started < gossipGrace
}

func (v *view) forget(n *node) {
	for match := range n.entries {
		v.unlist(n, match)
	}
	delete(v.nodes, n.address)
	v.onOffset(n.address, nil)
}
