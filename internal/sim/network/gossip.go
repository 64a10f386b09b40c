package network

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/sim/clock"
)

// suspicion is about how long memberlist takes to give up on a node.
const suspicion = 5 * time.Second

// Gossip stands in for memberlist, and implements cluster.Gossip. It learns of a node at once, and of its loss late.
type Gossip struct {
	network   *Network
	host      Host
	self      membership.Member
	address   string
	goneAt    time.Duration
	forgotten []string
}

// Gossip has a process join the others.
func (n *Network) Gossip(host Host, self membership.Member) *Gossip {
	g := &Gossip{network: n, host: host, address: self.Address(), goneAt: clock.Forever}
	_ = g.Describe(self) // it never fails
	n.gossip = append(n.gossip, g)
	return g
}

// Describe keeps what real gossip carries.
func (g *Gossip) Describe(m membership.Member) error {
	g.self = membership.Member{Name: m.Name, Incarnation: m.Incarnation, Started: m.Started, Status: m.Status, Zone: m.Zone, Stores: slices.Clone(m.Stores)}
	return nil
}

func (g *Gossip) knows(other *Gossip) bool {
	n := g.network
	return other != g && n.agenda.Now() < other.goneAt && !n.apartFor(g.host, other.host, suspicion) && !slices.Contains(g.forgotten, other.address)
}

// Members implements cluster.Gossip.
func (g *Gossip) Members(test func(*membership.Member) bool) (all []membership.Member) {
	for _, other := range g.network.gossip {
		if test(&other.self) && g.knows(other) {
			all = append(all, other.self)
		}
	}
	return all
}

// Knows implements cluster.Gossip.
func (g *Gossip) Knows(address string) bool {
	return slices.ContainsFunc(g.network.gossip, func(other *Gossip) bool { return other.address == address && g.knows(other) })
}

// Forget implements cluster.Gossip.
func (g *Gossip) Forget(address string) { g.forgotten = append(g.forgotten, address) }

// Err implements cluster.Gossip.
func (*Gossip) Err() error { return nil }

// Close says goodbye.
func (g *Gossip) Close() { g.goneAt = g.network.agenda.Now() }

// Crash says nothing.
func (g *Gossip) Crash() { g.goneAt = min(g.goneAt, g.network.agenda.Now()+suspicion) }
