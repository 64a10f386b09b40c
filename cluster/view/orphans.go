package view

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/cluster/placement"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

const (
	// Each successor has firstTurn to list a match. After every round the turns double, up to longestTurn.
	firstTurn   = time.Second
	longestTurn = 8 * time.Second
	// unlistedGrace covers a match that is between its first record and its listing, or between two nodes.
	unlistedGrace = 500 * time.Millisecond
	// SweepEvery is how often Sweep should be called.
	SweepEvery = 3 * time.Second
)

// orphan is a match that no living node lists.
type orphan struct {
	from  *entry // its dead owner's listing; nil if only the journal knows it
	first string // the address of the first successor
	turn  int
	next  time.Duration // when that turn starts
}

// Adoptions returns the matches that it is now this node's turn to adopt.
func (v *View) Adoptions(now time.Duration, shard func(string) int) []string {
	for _, n := range v.sorted {
		if n.dead {
			v.assignOrphans(now, n, shard)
		}
	}
	var mine []string
	for match, o := range v.orphans {
		if e := v.find(match); e != o.from || e != nil && !e.owner.dead {
			delete(v.orphans, match)
			continue
		}
		if now < o.next {
			continue
		}
		ranked := v.successors(match, o.from, shard(match), nil)
		if i := slices.IndexFunc(ranked, func(n *node) bool { return n.address == o.first }); i > 0 {
			first := ranked[i]
			ranked = slices.Insert(slices.Delete(ranked, i, i+1), 0, first)
		}
		if o.from != nil && o.turn >= len(ranked) {
			ranked = append(ranked, v.withOtherVersions(o.from)...)
		}
		if len(ranked) == 0 {
			o.turn, o.next = 0, now+firstTurn/4
			continue
		}
		if ranked[o.turn%len(ranked)] == v.self {
			mine = append(mine, match)
		}
		o.next = now + min(firstTurn<<min(o.turn/len(ranked), 8), longestTurn)
		o.turn++
	}
	slices.Sort(mine)
	return mine
}

// assignOrphans deals a dead node's matches out. Survivors reach their verdicts at different moments, so the deal
// is made as if none of those matches had been adopted yet: that way all make the same one.
func (v *View) assignOrphans(now time.Duration, dead *node, shard func(string) int) {
	isNew := func(e *entry) bool {
		o := v.orphans[e.Match]
		return v.find(e.Match) == e && (o == nil || o.from != e)
	}
	found := false
	for _, e := range dead.entries {
		found = found || isNew(e)
	}
	if !found {
		return
	}
	load := map[*node]int{}
	for _, n := range v.sorted {
		for match := range n.entries {
			load[n] += count(dead.entries[match] == nil)
		}
	}
	for _, match := range slices.Sorted(maps.Keys(dead.entries)) {
		e := dead.entries[match]
		o := &orphan{from: e, next: now}
		if ranked := v.successors(match, e, shard(match), load); len(ranked) > 0 {
			o.first = ranked[0].address
			load[ranked[0]]++
		}
		if isNew(e) {
			v.orphans[match] = o
		}
	}
}

// successors ranks the nodes that could take a match, the same way on every node.
func (v *View) successors(match string, from *entry, shard int, load map[*node]int) []*node {
	var fit []*node
	want := placement.Want{Shard: shard}
	if from != nil {
		want.Region = from.Region
		want = want.After(from.owner.member)
	}
	for _, n := range v.sorted {
		if !n.dead && n.member.Keeps(shard) {
			want.JournalDomain = n.member.Zone
		}
		if !n.dead && n.member.Status == membership.Ready && (from == nil || n.member.Has(from.Game, from.Version)) {
			fit = append(fit, n)
		}
	}
	slices.SortFunc(fit, func(a, b *node) int {
		return cmp.Or(
			cmp.Compare(want.Tier(a.member), want.Tier(b.member)),
			cmp.Compare(load[a], load[b]),
			cmp.Compare(tieBreak(match, a), tieBreak(match, b)),
		)
	})
	return fit
}

// withOtherVersions returns the nodes that have a match's game, but not in the listed version. They get a turn after
// all the others, since the owner may have upgraded the match just before it died.
func (v *View) withOtherVersions(from *entry) []*node {
	return slices.DeleteFunc(slices.Clone(v.sorted), func(n *node) bool {
		return n.dead || n.member.Status != membership.Ready || !n.member.Has(from.Game, "") || n.member.Has(from.Game, from.Version)
	})
}

func tieBreak(key string, n *node) uint64 { return xxhash.Sum64String(key + " " + n.address) }

// Sweep takes in the matches that the journal called live when asked at a time. If the list is complete,
// what dead nodes have left in the directory and is not in it has ended.
func (v *View) Sweep(asked, now time.Duration, live []string, complete bool) {
	isLive := make(map[string]bool, len(live))
	for _, match := range live {
		isLive[match] = true
		if v.find(match) == nil && v.orphans[match] == nil {
			v.orphans[match] = &orphan{next: now + unlistedGrace}
		}
	}
	if !complete {
		return
	}
	maps.DeleteFunc(v.orphans, func(match string, o *orphan) bool { return o.from == nil && !isLive[match] })
	for _, n := range v.sorted {
		if !n.dead || n.heard > asked {
			continue
		}
		for _, match := range slices.Sorted(maps.Keys(n.entries)) {
			if !isLive[match] {
				v.unlist(n, match)
				n.rev = 0 // should it come back, it is asked for everything
			}
		}
	}
}
