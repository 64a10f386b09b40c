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

// Unreachable takes NATS's answer to a probe: nobody subscribes for the process with this token.
func (v *View) Unreachable(process string) {
	for _, n := range v.sorted {
		n.gone = n.gone || Token(n.address) == process
	}
}

// Disconnected says that this node has no connection to NATS, or a new one.
func (v *View) Disconnected(now time.Duration) { v.ignoreSilence(now + rejoinGrace) }

// ignoreSilence voids the others' silence up to a time, which may be in the future.
func (v *View) ignoreSilence(until time.Duration) { v.ignoredUntil = max(v.ignoredUntil, until) }

// cutOff reports whether several nodes have fallen silent and none is heard: then the fault is more likely here.
func (v *View) cutOff(now time.Duration) bool {
	silent := 0
	for _, n := range v.sorted {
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

// overdue returns the nodes that Judge would declare dead.
func (v *View) overdue(now time.Duration) []*node {
	cutOff := v.cutOff(now)
	var late []*node
	for _, n := range v.sorted {
		limit := deadAfter
		if cutOff {
			limit = rejoinGrace
		} else if n.gone {
			limit = goneAfter
		}
		if n != v.self && !n.dead && now-max(n.vouched, v.ignoredUntil) >= limit {
			late = append(late, n)
		}
	}
	return late
}

// Suspicious reports whether a node has been silent for too long. The driver then makes a round trip to NATS, which
// shows that NATS delivers and brings in all that was on its way, and calls Judge.
func (v *View) Suspicious(now time.Duration) bool { return len(v.overdue(now)) > 0 }

// Judge declares those dead who were overdue when a round trip began, and have not been heard since. It returns
// their addresses.
func (v *View) Judge(began, now time.Duration, delivered bool) (dead []string) {
	if !delivered || now-v.ticked > pausedAfter {
		v.ignoreSilence(now)
	}
	for _, n := range v.overdue(began) {
		n.dead, dead = true, append(dead, n.address)
	}
	return dead
}

// Listen says when this node began to listen for the others.
func (v *View) Listen(now time.Duration) { v.started = now }

// Dead reports whether a process has been heard, and then found dead.
func (v *View) Dead(address string) bool { return v.nodes[address] != nil && v.nodes[address].dead }

// Alive reports whether the process at an address may be running. In doubt, as just after Listen, it is.
func (v *View) Alive(now time.Duration, address string, gossiped bool) bool {
	if n := v.nodes[address]; n != nil {
		return !n.dead
	}
	for _, n := range v.sorted {
		if membership.NameOf(n.address) == membership.NameOf(address) && !n.dead {
			return false
		}
	}
	return now-v.started < StartGrace || now < v.ignoredUntil || gossiped && now-v.started < gossipGrace
}
