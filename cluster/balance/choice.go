package balance

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/cluster/placement"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A choice is the search for one move.
type choice struct {
	State
	shard func(string) int
	asked bool
	zones []capacity.Zone
	open  []membership.Member    // the other nodes that may be asked
	wants map[int]placement.Want // by shard
}

func (c *choice) want(z capacity.Zone) placement.Want {
	shard := c.shard(z.Key)
	w, ok := c.wants[shard]
	if !ok {
		w = placement.For("", shard, c.Nodes)
		c.wants[shard] = w
	}
	w.Region = cmp.Or(z.Region, c.Self.Region) // its players are near where it is
	return w
}

// fits reports whether a zone may move to a node at all.
func fits(z capacity.Zone, w placement.Want, m membership.Member) bool {
	return w.InRegion(m) && m.Has(z.Game, z.Version) && !m.Keeps(w.Shard)
}

// loadOn returns the load that a node would have with a zone.
func (c *choice) loadOn(m membership.Member, z capacity.Zone) float64 {
	return loadOf(m) + z.Load*float64(c.Status.Cores)/float64(cmp.Or(m.Cores, c.Status.Cores))
}

// repair takes a zone back to its region, or off the node that keeps its journal, where one death would cost an owner
// and an election at once.
func (c *choice) repair() (Move, bool) {
	for _, z := range c.zones {
		w := c.want(z)
		away := !w.InRegion(c.Self)
		if !away && !c.Self.Keeps(w.Shard) {
			continue
		}
		nodes := slices.DeleteFunc(slices.Clone(c.open), func(m membership.Member) bool {
			return !fits(z, w, m) && (!away || !w.InRegion(m) || !m.Has(z.Game, z.Version))
		})
		if len(nodes) > 0 {
			return Move{z, new(placement.Placer).Rank(0, z.Key, w, z.Seats, nodes)[0], pb.Offer_REASON_PLACEMENT}, true
		}
	}
	return Move{}, false
}

// partners is about how many nodes of its region one evens its load out with.
const partners = 16

// keepPartners narrows the open nodes to a lasting sample. Otherwise every node of a large cluster would make its offers
// to the same one, which seems the lightest to all.
func (c *choice) keepPartners() {
	nodes := uint64(0)
	for i := range c.Nodes {
		nodes += uint64(count(c.Self.Region == "" || c.Nodes[i].Region == c.Self.Region))
	}
	if !c.asked && nodes > partners {
		c.open = slices.DeleteFunc(c.open, func(m membership.Member) bool {
			return xxhash.Sum64String(min(m.Name, c.Self.Name)+" "+max(m.Name, c.Self.Name))%nodes >= partners
		})
	}
}

// pick returns a zone for a node. Of those that suit, it prefers one that leaves its journal's failure domain, and
// takes one that enters it only as a last resort.
func (c *choice) pick(m membership.Member, mayEnter bool, suits func(capacity.Zone) bool) (best capacity.Zone, ok bool) {
	gain := -2
	for _, z := range c.zones {
		if z.Key == protocol.QueueKey || !suits(z) {
			continue
		}
		w := c.want(z)
		if g := count(w.NearJournal(c.Self)) - count(w.NearJournal(m)); g > gain && (g >= 0 || mayEnter) && fits(z, w, m) {
			best, gain, ok = z, g, true
		}
	}
	return best, ok
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (c *choice) evenLoad(filling func(membership.Member) bool) (Move, bool) {
	nodes := slices.DeleteFunc(slices.Clone(c.open), func(m membership.Member) bool { return !filling(m) })
	slices.SortStableFunc(nodes, func(a, b membership.Member) int { return cmp.Compare(a.Load, b.Load) })
	for _, m := range nodes {
		z, ok := c.pick(m, true, func(z capacity.Zone) bool {
			return z.Measured && (c.asked || z.Age >= settleFor) && evensLoad(c.Status.Load-z.Load, c.loadOn(m, z))
		})
		if ok {
			return Move{z, m, pb.Offer_REASON_CPU}, true
		}
	}
	return Move{}, false
}

func (c *choice) evenCount() (Move, bool) {
	// A node of 0.1.0 evens out the counts by a plan of its own, which this must not cross.
	nodes := slices.DeleteFunc(slices.Clone(c.open), func(m membership.Member) bool {
		return m.Cores == 0 && !c.asked || m.Matches+1 >= c.Status.Zones
	})
	slices.SortStableFunc(nodes, func(a, b membership.Member) int { return cmp.Compare(a.Matches, b.Matches) })
	for _, m := range nodes {
		z, ok := c.pick(m, false, func(z capacity.Zone) bool {
			return evensCount(c.Status.Zones, m.Matches, c.Status.Load-z.Load, c.loadOn(m, z))
		})
		if ok {
			return Move{z, m, pb.Offer_REASON_COUNT}, true
		}
	}
	return Move{}, false
}
