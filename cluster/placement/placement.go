// Package placement ranks the nodes that could run a zone. It goes by what they last said of themselves, which may be
// many seconds old, so the node that is chosen has the last word. It is a pure state machine.
package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

const (
	// placedFor is how long a placement counts as load, unless the node's own figures show it sooner.
	placedFor = 3 * time.Second
	// seatsPerMatch weigh as much as one more match, and seatsPerPercent take about 1% of a core.
	seatsPerMatch   = 8
	seatsPerPercent = 16
	// Loads are compared in steps, so that their noise decides nothing, and those under lightBelow are all alike.
	loadStep, lightBelow = 10, 30
	// domainSteps is how much busier a node may be, and still be chosen for being outside the journal's failure domain.
	domainSteps = 2
	// choices is how many nodes are compared at a time. Were it all of a large cluster, every node would choose the
	// same one until its figures were renewed.
	choices = 8
)

// Want is where a zone would best run.
type Want struct {
	Region string // or any
	Shard  int    // of its journal
	// JournalDomain is the failure domain of the node that keeps that shard, and FailedDomain one that has just lost a
	// node. Either may be empty.
	JournalDomain, FailedDomain string
}

// For returns the Want of a zone, given the nodes.
func For(region string, shard int, nodes []membership.Member) Want {
	w := Want{Region: region, Shard: shard}
	if i := slices.IndexFunc(nodes, func(m membership.Member) bool { return m.Keeps(shard) }); i >= 0 {
		w.JournalDomain = nodes[i].Zone
	}
	return w
}

// After returns the Want of a zone whose node has died. The rest of that failure domain may be about to follow, and a
// zone that asked for no region has its players near the one that it was in.
func (w Want) After(dead membership.Member) Want {
	w.Region, w.FailedDomain = cmp.Or(w.Region, dead.Region), dead.Zone
	return w
}

// InRegion reports whether a node is where the zone has asked to be.
func (w Want) InRegion(m membership.Member) bool { return w.Region == "" || m.Region == w.Region }

// NearJournal reports whether one failure could cost a zone on a node both its owner and its journal's leader.
func (w Want) NearJournal(m membership.Member) bool {
	return m.Keeps(w.Shard) || m.Zone != "" && m.Zone == w.JournalDomain
}

// Tier ranks a node without regard to its load. Lower is better.
func (w Want) Tier(m membership.Member) (tier int) {
	for _, worse := range [...]bool{!w.InRegion(m), m.Full, m.Zone != "" && m.Zone == w.FailedDomain, m.Keeps(w.Shard), w.NearJournal(m)} {
		tier *= 2
		if worse {
			tier++
		}
	}
	return tier
}

// A Placer remembers its last choices, which the nodes' figures may not show yet. The zero value is ready for use.
type Placer struct {
	placed map[string]*figures // by address
}

// figures are a node's, with what has been placed on it since a time.
type figures struct {
	since                time.Duration
	load, matches, seats int
	added                int // seats
}

// Rank sorts nodes for a zone with so many seats, best first, and counts the first as having taken it.
func (p *Placer) Rank(now time.Duration, key string, w Want, seats int, nodes []membership.Member) []membership.Member {
	if len(nodes) == 0 {
		return nil
	}
	maps.DeleteFunc(p.placed, func(_ string, f *figures) bool { return now-f.since > placedFor })
	type ranked struct {
		node               int
		tier, step, weight int
		lot                uint64
	}
	sized := !slices.ContainsFunc(nodes, func(m membership.Member) bool { return m.Cores == 0 })
	all := make([]ranked, len(nodes))
	for i, m := range nodes {
		address := m.Address()
		if f := p.placed[address]; f != nil {
			m.Load = max(m.Load, f.load+f.added/seatsPerPercent/max(m.Cores, 1))
			m.Matches, m.Seats = max(m.Matches, f.matches), max(m.Seats, f.seats+f.added)
		}
		tier := w.Tier(m)
		r := ranked{i, tier / 2, max(m.Load, lightBelow-1)/loadStep + tier%2*domainSteps,
			1000 * (m.Matches*seatsPerMatch + max(m.Seats, m.Peers)), xxhash.Sum64String(key + " " + address)}
		if sized {
			r.weight /= m.Cores
		}
		all[i] = r
	}
	slices.SortFunc(all, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.lot, b.lot)) })
	best := make([]membership.Member, 0, len(nodes))
	for some := range slices.Chunk(all, choices) {
		slices.SortStableFunc(some, func(a, b ranked) int {
			return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.step, b.step), cmp.Compare(a.weight, b.weight))
		})
		for _, r := range some {
			best = append(best, nodes[r.node])
		}
	}
	p.count(now, best[0], seats)
	return best
}

func (p *Placer) count(now time.Duration, m membership.Member, seats int) {
	if p.placed == nil {
		p.placed = map[string]*figures{}
	}
	f := p.placed[m.Address()]
	if f == nil {
		f = &figures{since: now, load: m.Load, matches: m.Matches, seats: m.Seats}
		p.placed[m.Address()] = f
	}
	f.matches, f.added = f.matches+1, f.added+seats
}
