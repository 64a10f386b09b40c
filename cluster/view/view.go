// Package view is one node's knowledge of the cluster, and every decision that is made from it: who seems alive, who
// lists which match, and who takes over from a dead node. It is a pure state machine.
//
// What a node sends and receives does not grow with the cluster. The nodes stand on a ring, in the order of a hash of
// their addresses. Each exchanges heartbeats with its two neighbours, and holds the listings of the matches whose ids
// hash near to it. Only news goes to all: a node that has come, has changed or is missed.
package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

const (
	// HeartbeatEvery is how often Tick must be called.
	HeartbeatEvery = 100 * time.Millisecond
	forgetAfter    = 10 * time.Minute
)

// node is a process that has been heard over NATS, or this one.
type node struct {
	address, name string
	point         uint64            // its place on the ring
	member        membership.Member // Name is empty until it has described itself; replaced, and never changed
	version       uint64            // of member and queue
	queue         *queueNeeds       // nil unless it runs the queue

	liveness
	clock   remoteClock
	differs int // heartbeats in a row that show another view of the cluster

	entries    map[string]*entry // those of its listings that this node has
	incomplete bool              // it is asked for them until it has sent them all
	link       *link             // nil while it has all that it should have of this node's listings
	legacy     *legacyTable      // nil unless it is a node of 0.1.0
}

// View takes time and messages as arguments. What to send, and whom to tell, collects until TakeOutput.
type View struct {
	self   *node
	nodes  map[string]*node // by address, self included
	sorted []*node          // the same in the ring's order, so that no result depends on a map's order
	shape  *shape           // nil once a node has come, gone or changed
	shapes uint64           // how many there have been
	ticked time.Duration
	ticks  int

	detector
	announcer
	clocks []*node // those whose clocks are followed on request

	directory
	registrations
	lookups
	orphanage
	sweeps
	surveys map[uint64]*Survey
	legacy  legacyPeers

	out Output
}

// shape is what follows from the nodes' states.
type shape struct {
	ring   []*node // those that seem alive, self included, without those of 0.1.0
	legacy []*node // those of 0.1.0 that seem alive
	byName []*node // all that seem alive
	dead   []*node
	queues []*node // those on the ring that run the queue
	digest uint32  // of the ring's addresses and versions; never 0
}

// Output is what a View asks its driver to do.
type Output struct {
	Messages  []Message
	Changed   []string // the matches whose listing may have changed
	Forgotten []string // the addresses of nodes that have been dead for a long time
}

// New returns the view of a node that has heard nobody yet.
func New(self membership.Member, now time.Duration) *View {
	n := newNode(self.Address())
	n.member, n.version = self, 1
	return &View{
		self: n, nodes: map[string]*node{n.address: n}, sorted: []*node{n}, ticked: now,
		detector:  detector{started: now, ignoredUntil: now, heardAny: now},
		announcer: announcer{credit: float64(n.point>>8%1024) / 1024, turns: int(n.point % idleTurns), refutedAt: now - time.Hour},
		directory: directory{listed: map[string][]*entry{}},
		lookups: lookups{follows: map[string]*follow{}, pins: map[string]int{}, unasked: map[string]bool{},
			audiences: map[string]*audience{}, untold: map[string]bool{}},
		orphanage: orphanage{orphans: map[string]*orphan{}},
		surveys:   map[uint64]*Survey{},
		legacy:    legacyPeers{unsent: map[string]bool{}},
	}
}

func newNode(address string) *node {
	return &node{address: address, name: membership.NameOf(address), point: xxhash.Sum64String(address)}
}

func ringOrder(a, b *node) int {
	return cmp.Or(cmp.Compare(a.point, b.point), cmp.Compare(a.address, b.address))
}

// mix makes one hash of two.
func mix(a, b uint64) uint64 {
	h := (a ^ b*0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>31) * 0x94d049bb133111eb
	return h ^ h>>29
}

func (v *View) current() *shape {
	if v.shape != nil {
		return v.shape
	}
	s, sum := new(shape), uint64(0)
	for _, n := range v.sorted {
		switch {
		case n.dead:
			s.dead = append(s.dead, n)
		case n.legacy != nil:
			s.legacy = append(s.legacy, n)
		default:
			s.ring, sum = append(s.ring, n), sum+mix(n.point, n.version)
			if n.queue != nil {
				s.queues = append(s.queues, n)
			}
		}
	}
	s.digest, v.shape, v.shapes = uint32(sum)|1, s, v.shapes+1
	return s
}

// reshape is called when a node has come or gone, so that listings may belong elsewhere.
func (v *View) reshape() { v.shape, v.misplaced = nil, true }

// TakeOutput returns what has collected since the last call.
func (v *View) TakeOutput() Output {
	v.flush()
	out := v.out
	v.out = Output{}
	return out
}

func (v *View) flush() {
	if v.misplaced {
		v.misplaced = false
		v.registerAll()
		v.reviewLookups()
	}
	v.flushUpdates()
	v.flushLookups()
	v.flushLegacy()
}

func (v *View) send(m Message) {
	m.From, m.Revision = v.self.address, revision
	v.out.Messages = append(v.out.Messages, m)
}

// Receive takes another node's message.
func (v *View) Receive(now time.Duration, m Message) {
	n, met := v.nodes[m.From], false
	if n == nil {
		n, met = v.meet(now, m), true
	}
	if n == nil || n == v.self {
		return
	}
	if m.Bye {
		v.bury(now, n)
		n.retired = true
		return
	}
	v.hear(now, n)
	if m.Beat != nil {
		v.heartbeat(now, n, m.Beat)
	}
	if n.legacy != nil {
		v.receiveLegacy(now, n, m)
		return
	}
	v.answer(now, n, m.Beat, met)
	v.retract(now, m.Reached)
	if m.Roll != nil {
		v.compare(now, n, m.Roll)
	}
	v.receiveRegistration(n, m)
	v.receiveLookup(n, m)
	v.receiveAdoptions(now, m.Adopt)
	if m.Swept != nil {
		v.takeSwept(now, n, m.Swept)
	}
	v.receiveSurvey(n, m)
}

func (v *View) meet(now time.Duration, m Message) *node {
	name, _, ok := membership.ParseAddress(m.From)
	if !ok {
		return nil
	}
	for _, old := range v.sorted {
		if old != v.self && old.name == name {
			v.bury(now, old)
			old.retired = true
		}
	}
	n := newNode(m.From)
	if m.Revision == 0 {
		n.legacy = new(legacyTable)
	}
	i, _ := slices.BinarySearchFunc(v.sorted, n, ringOrder)
	v.nodes[n.address], v.sorted = n, slices.Insert(v.sorted, i, n)
	v.reshape()
	return n
}

// Tick sends the heartbeats, and repeats what has had no answer. It is called every HeartbeatEvery.
func (v *View) Tick(now time.Duration) {
	if now-v.ticked > pausedAfter {
		v.ignoreSilence(now)
	}
	v.ticked = now
	v.ticks++
	for _, n := range v.current().dead {
		if now-n.died > forgetAfter && !n.lists() {
			v.forget(n)
		}
	}
	v.flush()
	v.watch(now)
	v.probeFrozen(now)
	v.report(now)
	v.sampleClocks(now)
	v.repeatUpdates(now)
	v.renewLookups()
	v.repeatSurveys()
}

func (v *View) forget(n *node) {
	v.unlistAll(n)
	delete(v.nodes, n.address)
	v.sorted, v.linked, v.awaited = without(v.sorted, n), without(v.linked, n), without(v.awaited, n)
	v.shape = nil
	v.out.Forgotten = append(v.out.Forgotten, n.address)
}

func without(nodes []*node, n *node) []*node {
	return slices.DeleteFunc(nodes, func(other *node) bool { return other == n })
}
