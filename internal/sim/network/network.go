// Package network simulates what joins a cluster's machines: the links between them, and NATS and gossip over those.
package network

import (
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/sim/clock"
)

const (
	// usualDelay is one way between two machines, and localDelay between two programs on one.
	usualDelay = 300 * time.Microsecond
	localDelay = 30 * time.Microsecond
)

// Host is the number of a machine, from 0.
type Host int

// Network is a link in each direction between every two hosts. Like TCP, a link keeps the order of its messages.
type Network struct {
	// Loss is the share of NATS's messages between hosts that are lost, as they are for a subscriber that is too slow.
	Loss float64
	// Jitter is the most that is added to a message's delay.
	Jitter time.Duration
	// OnChange is called when a link closes or opens.
	OnChange func()

	agenda  *clock.Agenda
	links   [][]hostLink
	nats    subscriptions
	gossip  []*Gossip
	traffic []Traffic
}

// Traffic counts the NATS messages that have been sent to a host's programs by those of other hosts.
type Traffic struct{ Messages, Bytes int }

// Traffic returns each host's counts so far.
func (n *Network) Traffic() []Traffic { return slices.Clone(n.traffic) }

type hostLink struct {
	closedSince, cutUntil, stalledUntil time.Duration
	slowUntil, slowBy                   time.Duration
	lastArrival                         time.Duration
}

// New joins so many hosts.
func New(a *clock.Agenda, hosts int) *Network {
	n := &Network{agenda: a, traffic: make([]Traffic, hosts), OnChange: func() {}, nats: subscriptions{literal: map[string][]*subscription{}}}
	for range hosts {
		n.links = append(n.links, make([]hostLink, hosts))
	}
	return n
}

// Hosts returns how many there are.
func (n *Network) Hosts() int { return len(n.links) }

// Send has a process on a host make a call once a message has reached it, unless the link is cut.
func (n *Network) Send(from, to Host, receiver *clock.Process, deliver func()) {
	l, now := &n.links[from][to], n.agenda.Now()
	if now < l.cutUntil {
		return
	}
	at := max(now, l.stalledUntil) + usualDelay
	switch {
	case from == to:
		at = now + localDelay
	case now < l.slowUntil:
		at += l.slowBy
	case n.Jitter > 0:
		at += n.agenda.Between(0, n.Jitter)
	}
	l.lastArrival = max(l.lastArrival, at)
	receiver.At(l.lastArrival, deliver)
}

// Cut loses all that is sent one way for a while.
func (n *Network) Cut(from, to Host, d time.Duration) {
	n.close(from, to, &n.links[from][to].cutUntil, d)
}

// Stall holds back all that is sent one way for a while, as TCP does while its packets are lost.
func (n *Network) Stall(from, to Host, d time.Duration) {
	n.close(from, to, &n.links[from][to].stalledUntil, d)
}

func (n *Network) close(from, to Host, until *time.Duration, d time.Duration) {
	if from == to {
		return
	}
	now := n.agenda.Now()
	if n.Open(from, to) {
		n.links[from][to].closedSince = now
	}
	*until = max(*until, now+d)
	n.agenda.After(0, n.OnChange) // once the other links of a partition have closed too
	n.agenda.At(*until, n.OnChange)
}

// Slow adds a delay one way for a while.
func (n *Network) Slow(from, to Host, by, d time.Duration) {
	l := &n.links[from][to]
	l.slowBy, l.slowUntil = by, n.agenda.Now()+d
}

// Heal ends every fault. What a stall holds back still comes late.
func (n *Network) Heal() {
	n.Loss = 0
	for _, from := range n.links {
		for to := range from {
			from[to] = hostLink{lastArrival: from[to].lastArrival}
		}
	}
	n.OnChange()
}

// Open reports whether a link is neither cut nor stalled.
func (n *Network) Open(from, to Host) bool {
	l := &n.links[from][to]
	return n.agenda.Now() >= max(l.cutUntil, l.stalledUntil)
}

// Joined reports whether two hosts' links are open both ways.
func (n *Network) Joined(a, b Host) bool { return n.Open(a, b) && n.Open(b, a) }

// apartFor reports whether a link between two hosts has been closed for so long.
func (n *Network) apartFor(a, b Host, d time.Duration) bool {
	since := n.agenda.Now() - d
	return !n.Open(a, b) && n.links[a][b].closedSince <= since || !n.Open(b, a) && n.links[b][a].closedSince <= since
}

// Matches reports whether a subject passes a filter, which may have the wildcards of NATS.
func Matches(filter, subject string) bool {
	if !strings.ContainsAny(filter, "*>") {
		return filter == subject
	}
	for {
		want, filterRest, filterGoesOn := strings.Cut(filter, ".")
		token, subjectRest, subjectGoesOn := strings.Cut(subject, ".")
		switch {
		case want == ">":
			return true
		case want != "*" && want != token || filterGoesOn != subjectGoesOn:
			return false
		case !filterGoesOn:
			return true
		}
		filter, subject = filterRest, subjectRest
	}
}
