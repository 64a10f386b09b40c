package view

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

const (
	// ReportEvery is how often a node is told the load of some other, however many there are: they take turns.
	ReportEvery = 125 * time.Millisecond
	// A node whose load has not changed uses one of idleTurns.
	idleTurns = 8
)

// announcer decides when this node describes itself.
type announcer struct {
	credit     float64 // a turn to report costs 1
	turns      int
	unreported bool // the load has changed since all were told
	unsent     bool // and since the neighbours were
	introduced bool // all have been told of this node since it has had company
	refutedAt  time.Duration
}

// Self returns this node.
func (v *View) Self() membership.Member { return v.self.member.Clone() }

// Describe changes what this node says of itself. Unless only its load has changed, that is news, and the others are
// told at once.
func (v *View) Describe(now time.Duration, m membership.Member) (news bool) {
	news = !reflect.DeepEqual(m.WithoutLoad(), v.self.member.WithoutLoad())
	if m.Zone != v.self.member.Zone {
		v.reshape()
	}
	v.self.member, v.unreported, v.unsent = m.Clone(), true, true
	if news {
		v.publish(now)
	}
	return news
}

// publish makes a new version of this node's description.
func (v *View) publish(now time.Duration) {
	v.self.version++
	v.shape = nil
	v.announce(now)
}

func (v *View) announce(now time.Duration) {
	v.unreported = false
	v.send(Message{Beat: v.described(&beat{Sent: now})})
}

func (v *View) described(b *beat) *beat {
	b.Member, b.Version, b.Queue = new(v.self.member), v.self.version, v.self.queue
	return b
}

// refute tells all that this node is alive, since another misses it.
func (v *View) refute(now time.Duration) {
	if now-v.refutedAt >= HeartbeatEvery/2 {
		v.refutedAt = now
		v.announce(now)
	}
}

// report tells all of this node's load when its turn has come. A node that has no company calls for it all the time.
func (v *View) report(now time.Duration) {
	others := len(v.current().ring) - 1
	v.unsent = false
	if others == 0 || !v.introduced {
		v.introduced = others > 0
		v.announce(now)
		return
	}
	v.credit += float64(HeartbeatEvery) / float64(ReportEvery*time.Duration(others))
	if v.credit >= 1 {
		v.credit--
		v.turns++
		if v.unreported && others > len(v.watched) || v.turns%idleTurns == 0 {
			v.announce(now)
		}
	}
}

// beatTo completes a heartbeat for one node, and sends it.
func (v *View) beatTo(now time.Duration, n *node, b *beat) {
	b.Sent, b.Have, b.Echoes = now, n.version, n.clock.takeEcho("")
	if b.Watch {
		b.View = v.current().digest
	}
	if b.Watch && v.unsent {
		v.described(b)
	}
	v.send(Message{To: n.address, Beat: b})
}

func (v *View) heartbeat(now time.Duration, n *node, b *beat) {
	if m := b.Member; m != nil && m.Name == n.name && m.Address() == n.address {
		if b.Version != n.version || n.member.Name == "" || m.Status != n.member.Status { // 0.1.0 has no versions
			v.shape = nil
		}
		if m.Zone != n.member.Zone || !reflect.DeepEqual(b.Queue, n.queue) {
			v.reshape()
		}
		n.member, n.version, n.queue = *m, b.Version, b.Queue
	}
	v.timeBeat(now, n, b)
	v.hearsay(now, n, b)
}

// answer sends a node what it lacks of this one. The heartbeat may be nil.
func (v *View) answer(now time.Duration, n *node, b *beat, met bool) {
	b = cmp.Or(b, new(beat))
	if b.Met { // it may have known this node once, and have forgotten what it had sent and been sent
		v.unlistAll(n)
		v.resendTo(n)
	}
	if b.View != 0 {
		v.gossip(n, b.View)
	}
	reply := beat{Met: met && !b.Met, Ask: met && n.version == 0}
	if reply.Met || (b.Ask || b.Watch) && b.Have != v.self.version {
		v.described(&reply)
	}
	if reply.Member != nil || reply.Ask || b.Ask || b.Watch && !n.watched {
		v.beatTo(now, n, new(reply))
	}
}

// Leave says goodbye.
func (v *View) Leave() {
	v.flush()
	v.send(Message{Bye: true})
}

func (v *View) byName() []*node {
	s := v.current()
	if s.byName == nil {
		s.byName = slices.DeleteFunc(slices.Concat(s.ring, s.legacy), func(n *node) bool { return n.member.Name == "" })
		slices.SortStableFunc(s.byName, func(a, b *node) int { return cmp.Compare(a.name, b.name) })
	}
	return s.byName
}

// Members returns the nodes that seem alive and have described themselves, by name. Their slices and maps are shared.
func (v *View) Members() []membership.Member {
	nodes := v.byName()
	all := make([]membership.Member, len(nodes))
	for i, n := range nodes {
		all[i] = n.member
	}
	return all
}

// Generation changes whenever a node has come or gone, or has told of more than its load.
func (v *View) Generation() uint64 {
	v.current()
	return v.shapes
}

// Any reports whether one of the Members passes a test.
func (v *View) Any(test func(*membership.Member) bool) bool {
	return slices.ContainsFunc(v.byName(), func(n *node) bool { return test(&n.member) })
}

// Stranger reports whether a process that gossip knows is to be counted besides the Members.
func (v *View) Stranger(m *membership.Member) bool {
	_, known := slices.BinarySearchFunc(v.byName(), m.Name, func(n *node, name string) int { return cmp.Compare(n.name, name) })
	return !known && !v.Dead(m.Address())
}

// Heard returns the names of the other nodes whose heartbeats are arriving, here or at their neighbours.
func (v *View) Heard(now time.Duration) (names []string) {
	for _, n := range v.sorted {
		if n != v.self && v.hears(now, n) {
			names = append(names, n.name)
		}
	}
	return names
}

// Lost returns the nodes that fell silent without a goodbye.
func (v *View) Lost() (lost []membership.Member) {
	for _, n := range v.current().dead {
		if !n.retired && n.member.Name != "" {
			lost = append(lost, n.member)
		}
	}
	return lost
}

// Listen says when this node began to listen for the others.
func (v *View) Listen(now time.Duration) { v.started = now }

// Dead reports whether a process has been heard, and then found dead.
func (v *View) Dead(address string) bool { return v.nodes[address] != nil && v.nodes[address].dead }

// Alive reports whether the process at an address may be running. In doubt, as just after Listen, it is.
func (v *View) Alive(now time.Duration, address string, gossiped func(address string) bool) bool {
	if n := v.nodes[address]; n != nil {
		return !n.dead
	}
	name := membership.NameOf(address)
	if slices.ContainsFunc(v.sorted, func(n *node) bool { return n.name == name && !n.dead }) {
		return false
	}
	return now-v.started < StartGrace || now < v.ignoredUntil || now-v.started < gossipGrace && gossiped(address)
}

func validAddress(address string) bool {
	_, _, ok := membership.ParseAddress(address)
	return ok
}
