// Package balance decides which matches move to which node, and when. It is a pure state machine.
package balance

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/cluster/view"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

const (
	// CheckEvery is how often Next should be called while it has no move.
	CheckEvery = 250 * time.Millisecond
	// calmFor without a node coming or going comes before any move. A rolling restart goes on sooner, and its
	// next drain would only move the matches again.
	calmFor = 3 * time.Second
	// afterFalseAlarm takes its place after a node that seemed dead has come back without a restart. The machines or the
	// network are then in trouble, and moves would add to it.
	afterFalseAlarm = 30 * time.Second
	// reviewEvery is how often a cluster in which nothing changes is checked.
	reviewEvery = 10 * time.Second
	// restFor is how long a match stays after an attempt to move it, whether or not that worked.
	restFor = 30 * time.Second
	maxGone = 64
)

// A Balancer decides when matches move without being asked. It keeps them apart from their journals always, but
// evens out the counts only after a node has come or gone. Matches that end leave the counts uneven all the
// time, and new matches level that at no cost to any player.
type Balancer struct {
	Self  string               // this node's name
	Shard func(key string) int // returns a zone's journal shard

	planned         []Move
	nodes           []string // addresses
	gone            []string // the last addresses to have left
	next, notBefore time.Duration
	uneven          bool
	rests           map[string]time.Duration // until when, by match
}

// see takes in the nodes in service, and reports whether they are the same as before.
func (b *Balancer) see(now time.Duration, nodes []membership.Member) (same bool) {
	var addresses []string
	for _, m := range nodes {
		addresses = append(addresses, m.Address())
	}
	if slices.Equal(addresses, b.nodes) {
		return true
	}
	if slices.ContainsFunc(addresses, func(a string) bool { return slices.Contains(b.gone, a) }) {
		b.notBefore = now + afterFalseAlarm
	}
	b.gone = slices.DeleteFunc(append(b.gone, b.nodes...), func(a string) bool { return slices.Contains(addresses, a) })
	b.gone = b.gone[max(len(b.gone)-maxGone, 0):]
	b.nodes, b.next, b.uneven = addresses, max(now+calmFor, b.notBefore), true
	return false
}

// Next returns a move that is due, given the nodes in service by name. Only the first of them acts, so that no two
// plans cross. Call Tried when the move is over, and then Next again.
func (b *Balancer) Next(now time.Duration, nodes []membership.Member, listings func() []view.Listing) (m Move, ok bool) {
	same := b.see(now, nodes)
	if !same || len(nodes) < 2 || nodes[0].Name != b.Self {
		b.planned = nil
	} else if len(b.planned) == 0 && now >= b.next {
		maps.DeleteFunc(b.rests, func(_ string, until time.Duration) bool { return now >= until })
		b.planned = Plan(nodes, listings(), b.Shard, b.uneven, slices.Collect(maps.Keys(b.rests))...)
		b.next, b.uneven = now+reviewEvery, b.uneven && len(b.planned)+len(b.rests) > 0
	}
	if len(b.planned) == 0 {
		return m, false
	}
	m, b.planned = b.planned[0], b.planned[1:]
	return m, true
}

// Tried takes the result of a move. A failure ends the plan, as the other matches would stand still for nothing too.
func (b *Balancer) Tried(now time.Duration, m Move, moved bool) {
	if b.rests == nil {
		b.rests = map[string]time.Duration{}
	}
	b.rests[m.Match] = now + restFor
	if !moved {
		b.planned = nil
	}
}

// A Move takes a zone, as it was listed, from one node to another.
type Move struct {
	view.Listing
	From, To membership.Member
}

// Plan first takes matches off a node that keeps their journal, where one death would cost an owner
// and an election at once. Then it evens out the counts, if asked to. The resting matches stay where they are.
func Plan(nodes []membership.Member, listings []view.Listing, shard func(key string) int, even bool, resting ...string) (moves []Move) {
	owned := map[string][]view.Listing{}
	for _, l := range listings {
		owned[l.Owner] = append(owned[l.Owner], l)
	}
	count := map[string]int{}
	for _, m := range nodes {
		count[m.Name] = len(owned[m.Address()])
	}
	stay := map[string]bool{}
	for _, match := range resting {
		stay[match] = true
	}
	// next moves one match of a node, if any is better off elsewhere.
	next := func(from membership.Member, even bool) bool {
		for _, l := range owned[from.Address()] {
			shard := shard(l.Match)
			if stay[l.Match] || !even && !from.Keeps(shard) {
				continue
			}
			targets := slices.DeleteFunc(slices.Clone(nodes), func(m membership.Member) bool {
				return m.Name == from.Name || m.Full || !m.Has(l.Game, l.Version) || m.Keeps(shard)
			})
			if len(targets) == 0 {
				continue
			}
			to := slices.MinFunc(targets, func(a, b membership.Member) int { return cmp.Compare(count[a.Name], count[b.Name]) })
			if from.Keeps(shard) || count[from.Name] > count[to.Name]+1 {
				count[from.Name]--
				count[to.Name]++
				moves, stay[l.Match] = append(moves, Move{l, from, to}), true
				return true
			}
		}
		return false
	}
	for _, evening := range []bool{false, even} {
		for moved := true; moved; {
			moved = false
			for _, from := range nodes {
				moved = next(from, evening) || moved
			}
		}
	}
	return moves
}
