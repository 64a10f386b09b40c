// Package balance decides which of a node's zones move to which other node, and when. Each node decides about its own,
// and the other must agree, so none needs the whole cluster's matches or fresh figures. It is a pure state machine.
package balance

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/cluster/placement"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// CheckEvery is how often Next should be called while it has no move.
	CheckEvery = time.Second
	// calmFor without a node coming or going comes before any move. A rolling restart goes on sooner, and its
	// next drain would only move the matches again.
	calmFor = 3 * time.Second
	// afterFalseAlarm takes its place after a node that seemed dead has come back without a restart. The machines or the
	// network are then in trouble, and moves would add to it.
	afterFalseAlarm = 30 * time.Second
	// reviewEvery is how often the zones are looked through in vain, and how long a node that has declined is left alone.
	reviewEvery = 10 * time.Second
	// restFor is how long a zone stays after an attempt to move it has failed.
	restFor = 30 * time.Second
	maxGone = 64

	// A node gives zones to one that has been lighter by startGap for gapFor, until they are stopGap apart. Unless a node
	// has come or gone within changedFor, it takes quietGap, which noise does not reach.
	startGap, quietGap, stopGap = 0.1, 0.15, 0.04
	changedFor                  = 5 * time.Minute
	gapFor                      = 15 * time.Second
	// settleFor is how long a zone must have been on a node before it is moved for its CPU.
	settleFor = time.Minute
	// Up to a load of lightUpTo, differences are mostly noise. Such nodes even out their counts instead, and only for
	// countFor after a node has come or gone: matches end all the time, and new ones level that at no cost to any player.
	lightUpTo = 0.2
	countFor  = 2 * time.Minute
	// A node gives away at most loadPerSecond, in moves that are at least minPause apart.
	loadPerSecond = 0.01
	minPause      = 100 * time.Millisecond
	// A zone may cost far more than is reckoned, which shows only later. So a node also takes emptyIn over as many moves
	// for CPU as it has zones.
	emptyIn = 150 * time.Second
)

// State is how a node and the cluster stand.
type State struct {
	Self   membership.Member
	Status capacity.Status
	Zones  func() []capacity.Zone // of this node, the most expensive first
	Nodes  []membership.Member    // in service, by name
}

// A Move takes one of this node's zones to another node.
type Move struct {
	capacity.Zone
	To     membership.Member
	Reason pb.Offer_Reason
}

// Outcome is what came of a Move.
type Outcome uint8

// The outcomes.
const (
	Moved    Outcome = iota
	Busy             // the other node asks for a moment
	Declined         // it has not agreed, and the zone has played on
	Failed           // it has agreed, and does not run the zone
)

// A Balancer is one node's.
type Balancer struct {
	Shard func(key string) int // returns a zone's journal shard
	// Asked is set for one pass that an operator has asked for. It waits for nothing.
	Asked bool

	nodes           []string // addresses
	gone            []string // the last addresses to have left
	next, notBefore time.Duration
	zones           int
	calmAt          time.Duration
	countUntil      time.Duration
	targets         map[string]*target       // by address
	rests           map[string]time.Duration // until when, by key
}

// A target is what is known of another node.
type target struct {
	lighter, filling bool
	since            time.Duration // it has been lighter
	restUntil        time.Duration
	// It has at least so many matches, until its own figures can be expected to show those that it was given.
	matches    int
	givenUntil time.Duration
}

// see takes in the nodes in service.
func (b *Balancer) see(now time.Duration, nodes []membership.Member) {
	addresses := make([]string, len(nodes))
	for i, m := range nodes {
		addresses[i] = m.Address()
	}
	if slices.Equal(addresses, b.nodes) {
		return
	}
	known := b.targets
	b.targets = map[string]*target{}
	for _, a := range addresses {
		b.targets[a] = cmp.Or(known[a], new(target))
		if slices.Contains(b.gone, a) {
			b.notBefore = now + afterFalseAlarm
		}
	}
	b.gone = slices.DeleteFunc(append(b.gone, b.nodes...), func(a string) bool { return b.targets[a] != nil })
	b.gone = b.gone[max(len(b.gone)-maxGone, 0):]
	b.nodes, b.calmAt = addresses, max(now+calmFor, b.notBefore)
	b.next, b.countUntil = b.calmAt, b.calmAt+countFor
}

// compare notes which nodes are lighter than this one, and reports whether any has just been so for long enough.
func (b *Balancer) compare(now time.Duration, s State) (news bool) {
	least := quietGap
	if b.Asked || now < b.calmAt+changedFor {
		least = startGap
	}
	for i, m := range s.Nodes {
		t, gap := b.targets[b.nodes[i]], s.Status.Load-loadOf(m)
		lighter := m.Cores > 0 && s.Status.Load > lightUpTo && gap >= least
		if lighter && !t.lighter {
			t.since = now
		}
		due := lighter && (b.Asked || now-t.since >= gapFor)
		news = news || due && !t.filling
		t.lighter, t.filling = lighter, due || t.filling && gap > stopGap
	}
	return news
}

func loadOf(m membership.Member) float64 { return float64(m.Load) / 100 }

// Next returns a move that is due. Call Tried when it is over, and then Next again.
func (b *Balancer) Next(now time.Duration, s State) (Move, bool) {
	b.see(now, s.Nodes)
	b.zones = s.Status.Zones
	if b.compare(now, s) {
		b.next = b.calmAt
	}
	if now < b.next && !b.Asked {
		return Move{}, false
	}
	maps.DeleteFunc(b.rests, func(_ string, until time.Duration) bool { return now >= until })
	c := choice{State: s, shard: b.Shard, asked: b.Asked, wants: map[int]placement.Want{}}
	c.zones = slices.DeleteFunc(s.Zones(), func(z capacity.Zone) bool { return b.rests[z.Key] > now })
	for i, m := range s.Nodes {
		if t := b.targets[b.nodes[i]]; m.Name != s.Self.Name && !m.Full && now >= t.restUntil {
			if now < t.givenUntil {
				m.Matches = max(m.Matches, t.matches)
			}
			c.open = append(c.open, m)
		}
	}
	m, ok := c.repair()
	c.keepPartners()
	if !ok {
		m, ok = c.evenLoad(func(m membership.Member) bool { return b.targets[m.Address()].filling })
	}
	if !ok && (b.Asked || now < b.countUntil && s.Status.Load <= lightUpTo) {
		m, ok = c.evenCount()
	}
	if !ok {
		b.next = now + reviewEvery
		for _, t := range b.targets {
			if t.restUntil > now {
				b.next = min(b.next, t.restUntil)
			} else if !t.lighter {
				t.filling = false
			}
		}
	}
	return m, ok
}

// Tried takes the outcome of a move, and returns how long to wait before Next.
func (b *Balancer) Tried(now time.Duration, m Move, o Outcome) (pause time.Duration) {
	t := b.targets[m.To.Address()]
	switch o {
	case Moved:
		if m.Reason == pb.Offer_REASON_COUNT {
			b.countUntil = max(b.countUntil, now+reviewEvery)
		}
		t.matches, t.givenUntil = m.To.Matches+1, now+calmFor
		if m.Reason == pb.Offer_REASON_CPU {
			pause = emptyIn / time.Duration(max(b.zones, 1))
		}
		return max(pause, minPause, time.Duration(m.Load/loadPerSecond*float64(time.Second)))
	case Busy:
		t.restUntil = now + CheckEvery
	case Declined:
		*t = target{restUntil: now + reviewEvery}
	case Failed: // the other zones would stand still for nothing too
		if b.rests == nil {
			b.rests = map[string]time.Duration{}
		}
		*t, b.rests[m.Key] = target{restUntil: now + reviewEvery}, now+restFor
	}
	return minPause
}
