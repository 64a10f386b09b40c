package view

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// Self returns this node.
func (v *View) Self() membership.Member { return v.self.member.Clone() }

// Describe changes what this node says of itself. The others learn of it with the next heartbeat; of a new Status, at once.
func (v *View) Describe(now time.Duration, m membership.Member) {
	if m.Status != v.self.member.Status {
		v.send(Message{Beat: &beat{Sent: now, Digest: v.self.rev, Member: new(m.Clone())}})
	}
	v.self.member, v.stale = m.Clone(), true
}

// Leave says goodbye.
func (v *View) Leave() {
	v.flush()
	v.send(Message{Bye: true})
}

// Members returns the nodes that seem alive, by name, with those that only gossip knows so far.
func (v *View) Members(gossiped []membership.Member) (all []membership.Member) {
	for _, n := range v.sorted {
		if !n.dead && n.member.Name != "" {
			all = append(all, n.member.Clone())
		}
	}
	for _, m := range gossiped {
		if !v.Dead(m.Address()) && !slices.ContainsFunc(all, func(o membership.Member) bool { return o.Name == m.Name }) {
			all = append(all, m)
		}
	}
	slices.SortFunc(all, membership.ByName)
	return all
}

// Heard returns the names of the other nodes whose heartbeats are arriving.
func (v *View) Heard(now time.Duration) (names []string) {
	for _, n := range v.others() {
		if !n.retired && now-n.heard < deadAfter {
			names = append(names, membership.NameOf(n.address))
		}
	}
	return names
}

// Lost returns the nodes that fell silent without a goodbye.
func (v *View) Lost() (lost []membership.Member) {
	for _, n := range v.sorted {
		if n.dead && !n.retired && n.member.Name != "" {
			lost = append(lost, n.member.Clone())
		}
	}
	return lost
}

// Offset returns another node's clock less this one's.
func (v *View) Offset(now time.Duration, address string) (time.Duration, bool) {
	if n := v.nodes[address]; n != nil && n.clock.Ready() {
		return n.clock.Remote(now) - now, true
	}
	return 0, false
}
