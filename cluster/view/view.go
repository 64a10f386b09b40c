// Package view is one node's knowledge of the cluster, and every decision that is made from it: who seems alive, who
// lists which match, where a new match goes, and who takes over from a dead node. It is a pure state machine.
package view

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/clocksync"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

const (
	// HeartbeatEvery is how often Tick must be called.
	HeartbeatEvery = 100 * time.Millisecond
	describeEach   = 10 // heartbeats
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
	// StartGrace is how long a new node listens before a silent address is dead; gossipGrace, if gossip knows it.
	StartGrace  = time.Second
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
}

// View takes time and messages as arguments. What to send, and whom to tell, collects until TakeOutput.
type View struct {
	self         *node
	nodes        map[string]*node // by address, self included
	sorted       []*node          // the same in order of address, so that no result depends on a map's order
	started      time.Duration
	ticked       time.Duration
	ignoredUntil time.Duration // silence before this time does not count
	beats        int
	stale        bool // the others need self.member again

	listed  map[string][]*entry // by match
	unsent  map[string]bool     // own listings that have changed
	orphans map[string]*orphan

	out Output
}

// Output is what a View asks its driver to do.
type Output struct {
	Messages  []Message
	Probes    []string // the addresses to ask NATS about
	Changed   []string // the matches whose listing may have changed
	Forgotten []string // the addresses of nodes that have been dead for a long time
}

// New returns the view of a node that has heard nobody yet.
func New(self membership.Member, now time.Duration) *View {
	n := &node{address: self.Address(), member: self, table: table{entries: map[string]*entry{}}}
	return &View{
		self: n, nodes: map[string]*node{n.address: n}, sorted: []*node{n}, started: now, ticked: now, ignoredUntil: now, stale: true,
		listed: map[string][]*entry{}, unsent: map[string]bool{}, orphans: map[string]*orphan{},
	}
}

// TakeOutput returns what has collected since the last call.
func (v *View) TakeOutput() Output {
	v.flush()
	out := v.out
	v.out = Output{}
	return out
}

func (v *View) send(m Message) {
	m.From = v.self.address
	v.out.Messages = append(v.out.Messages, m)
}

func (v *View) others() []*node {
	return slices.DeleteFunc(slices.Clone(v.sorted), func(n *node) bool { return n == v.self })
}

// Receive takes another node's message.
func (v *View) Receive(now time.Duration, m Message) {
	if m.From == v.self.address {
		return
	}
	n := v.nodes[m.From]
	if n == nil {
		n = v.meet(m.From)
	}
	if n == nil {
		return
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
	if !n.dead && n.heard > 0 && now-max(n.heard, v.ignoredUntil) >= missingAfter && now-v.ticked <= pausedAfter && v.cutOff(now) {
		v.ignoreSilence(now + min(now-n.heard, rejoinGrace))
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

func (v *View) meet(address string) *node {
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
	v.sorted = append(v.sorted, n)
	slices.SortFunc(v.sorted, func(a, b *node) int { return strings.Compare(a.address, b.address) })
	return n
}

func (v *View) heartbeat(now time.Duration, n *node, b *beat) {
	if b.Member != nil && b.Member.Address() == n.address {
		n.member = *b.Member
	}
	n.echo = echo{To: n.address, Sent: b.Sent, Received: now}
	for _, e := range b.Echoes {
		if e.To == v.self.address {
			n.clock.Add(clocksync.Sample{Sent: e.Sent, Received: e.Received, Replied: b.Sent, Returned: now})
		}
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
		v.send(Message{To: n.address, Beat: &beat{Sent: now, Digest: v.self.rev, Vouch: vouch}})
	}
	v.repair(now, n, b.Digest)
}

// Tick sends a heartbeat. It is called every HeartbeatEvery.
func (v *View) Tick(now time.Duration) {
	if now-v.ticked > pausedAfter {
		v.ignoreSilence(now)
	}
	v.ticked = now
	v.flush()
	b := &beat{Sent: now, Digest: v.self.rev}
	v.beats++
	if v.stale || v.beats%describeEach == 0 {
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
				v.out.Probes = append(v.out.Probes, n.address)
			}
		case n.echo.To != "" && len(b.Echoes) < maxEchoes:
			b.Echoes = append(b.Echoes, n.echo)
			n.echo, n.echoed = echo{}, now
		}
	}
	v.send(Message{Beat: b})
}

func (v *View) forget(n *node) {
	for _, match := range slices.Sorted(maps.Keys(n.entries)) {
		v.unlist(n, match)
	}
	delete(v.nodes, n.address)
	v.sorted = slices.DeleteFunc(v.sorted, func(o *node) bool { return o == n })
	v.out.Forgotten = append(v.out.Forgotten, n.address)
}
