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

// The first holder of a dead node's listing chooses a successor, and asks it to take the match over. The other holders
// join in a turn later each.

const (
	// Each successor has firstTurn to list a match. After every round the turns double, up to longestTurn.
	firstTurn   = time.Second
	longestTurn = 8 * time.Second
	// choices is how many of the nodes that suit a match equally are compared by load. With more, all the holders
	// would choose the same one.
	choices = 4
)

type orphanage struct {
	orphans map[string]*orphan
	asked   []adoption // of this node
}

// orphan is a match that no living node lists.
type orphan struct {
	from  *entry // its dead owner's listing; nil if only the journal knows it
	first *node  // the first successor
	turn  int
	next  time.Duration // when that turn starts
}

// adoption asks a node to take a match over.
type adoption struct {
	Match string `json:"match"`
	From  string `json:"from,omitempty"` // the address of the dead owner, if that is known
	until time.Duration
}

// Unclaimed returns the listings here whose owners are dead, in no order.
func (v *View) Unclaimed() (all []Listing) {
	for _, n := range v.current().dead {
		for match, e := range n.entries {
			if v.find(match) == e {
				all = append(all, e.Listing)
			}
		}
	}
	return all
}

// Adoptions asks the nodes whose turn it is to adopt a match, and returns the matches that this node is to adopt.
func (v *View) Adoptions(now time.Duration, shard func(string) int) (mine []string) {
	for _, n := range v.current().dead {
		v.assignOrphans(now, n, shard)
	}
	var requests batches[adoption]
	for _, match := range slices.Sorted(maps.Keys(v.orphans)) {
		o := v.orphans[match]
		if e := v.find(match); e != o.from || e != nil && !e.owner.dead || e == nil && !v.holds(match) {
			delete(v.orphans, match)
		} else if n := v.nextSuccessor(now, match, o, shard); n == v.self {
			mine = append(mine, match)
		} else if n != nil && e != nil {
			requests.add(n, adoption{Match: match, From: e.Owner})
		} else if n != nil {
			requests.add(n, adoption{Match: match})
		}
	}
	requests.send(func(a adoption) int { return keySize(a.Match) }, func(to *node, part []adoption) { v.send(Message{To: to.address, Adopt: part}) })
	// A request may come before this node has reached its own verdict on the owner.
	v.asked = slices.DeleteFunc(v.asked, func(a adoption) bool {
		owner := v.nodes[a.From]
		if owner == nil || owner.dead {
			mine = append(mine, a.Match)
		}
		return owner == nil || !owner.suspect || now > a.until
	})
	slices.Sort(mine)
	return slices.Compact(mine)
}

func (v *View) receiveAdoptions(now time.Duration, requests []adoption) {
	if v.self.member.Status != membership.Ready {
		return
	}
	for _, a := range requests {
		if owner := v.nodes[a.From]; owner != nil {
			v.doubt(now, owner)
		}
		a.until = now + firstTurn
		v.asked = append(v.asked, a)
	}
}

// nextSuccessor returns the node whose turn begins now, if any.
func (v *View) nextSuccessor(now time.Duration, match string, o *orphan, shard func(string) int) *node {
	if now < o.next {
		return nil
	}
	if !v.holds(match) { // a node that has joined is its holder now, and will hear of the next owner
		v.Find(match)
	}
	ranked := v.successors(match, o.from, shard(match), func(*node) float64 { return 0 }) // or all that are due now would go to one node
	if i := slices.Index(ranked, o.first); i > 0 {
		ranked = slices.Insert(slices.Delete(ranked, i, i+1), 0, o.first)
	}
	// In a large cluster a round is not everybody.
	if o.from != nil && o.turn >= min(len(ranked), choices) {
		ranked = slices.Insert(ranked, min(len(ranked), choices), v.withOtherVersions(o.from)...)
	}
	if len(ranked) == 0 {
		o.turn, o.next = 0, now+firstTurn/4
		return nil
	}
	n := ranked[o.turn%len(ranked)]
	o.next = now + min(firstTurn<<min(o.turn/min(len(ranked), choices), 8), longestTurn)
	o.turn++
	return n
}

func loadOf(n *node) float64 { return float64(n.member.Matches) }

// rank returns how many of a match's holders act before this node.
func (v *View) rank(match string) (before int) {
	for _, n := range v.holders(match) {
		if n == v.self {
			break
		}
		before += count(n.member.Status != membership.Starting && n.member.Name != "")
	}
	return before
}

// assignOrphans deals out those of a dead node's matches that are listed here. Each of them stands for those that other
// holders deal at the same moment. Where every node holds everything, all make the same deal.
func (v *View) assignOrphans(now time.Duration, dead *node, shard func(string) int) {
	isNew := func(e *entry) bool {
		o := v.orphans[e.Match]
		return !e.superseded && v.find(e.Match) == e && (o == nil || o.from != e)
	}
	found := false
	for _, e := range dead.entries {
		found = found || isNew(e)
	}
	if !found {
		return
	}
	var dealt []*entry
	fresh := map[*entry]*orphan{}
	for _, match := range slices.Sorted(maps.Keys(dead.entries)) {
		e, rank := dead.entries[match], v.rank(match)
		if rank == 0 || len(v.current().ring) <= copies {
			dealt = append(dealt, e)
		}
		if isNew(e) {
			fresh[e] = &orphan{from: e, turn: rank, next: now + time.Duration(rank)*firstTurn}
			v.orphans[match] = fresh[e]
		}
	}
	added, weight := map[*node]float64{}, max(loadOf(dead)/float64(max(len(dealt), 1)), 1)
	for _, e := range dealt {
		if ranked := v.successors(e.Match, e, shard(e.Match), func(n *node) float64 { return loadOf(n) + added[n] }); len(ranked) > 0 {
			added[ranked[0]] += weight
			if o := fresh[e]; o != nil {
				o.first = ranked[0]
			}
		}
	}
}

// successors ranks the nodes that could take a match, the same way on every node.
func (v *View) successors(match string, from *entry, shard int, load func(*node) float64) []*node {
	type candidate struct {
		*node
		tier int
		lot  uint64
	}
	ring, key := v.current().ring, xxhash.Sum64String(match)
	want := placement.Want{Shard: shard}
	if from != nil {
		want.Region = from.Region
		want = want.After(from.owner.member)
	}
	if i := slices.IndexFunc(ring, func(n *node) bool { return n.member.Keeps(shard) }); i >= 0 {
		want.JournalDomain = ring[i].member.Zone
	}
	fit := make([]candidate, 0, len(ring))
	for _, n := range ring {
		if m := &n.member; m.Status == membership.Ready && (from == nil || m.Has(from.Game, from.Version)) {
			fit = append(fit, candidate{n, want.Tier(*m), mix(key, n.point)})
		}
	}
	slices.SortFunc(fit, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(count(a.suspect), count(b.suspect)), cmp.Compare(a.tier, b.tier), cmp.Compare(a.lot, b.lot))
	})
	slices.SortStableFunc(fit[:min(len(fit), choices)], func(a, b candidate) int {
		return cmp.Or(cmp.Compare(count(a.suspect), count(b.suspect)), cmp.Compare(a.tier, b.tier), cmp.Compare(load(a.node), load(b.node)))
	})
	ranked := make([]*node, len(fit))
	for i, c := range fit {
		ranked[i] = c.node
	}
	return ranked
}

// withOtherVersions returns a few nodes that have a match's game, but not in the listed version. They get a turn after
// the others, since the owner may have upgraded the match just before it died.
func (v *View) withOtherVersions(from *entry) []*node {
	others := slices.DeleteFunc(slices.Clone(v.current().ring), func(n *node) bool {
		return n.member.Status != membership.Ready || !n.member.Has(from.Game, "") || n.member.Has(from.Game, from.Version)
	})
	return others[:min(len(others), choices)]
}
