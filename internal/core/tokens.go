package core

import (
	"bytes"
	"cmp"
	"io"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// tokenLife is that of a token from match.join, whose seat is held no longer.
	tokenLife = protocol.SeatHold
	// spareLife is well over the time after which a gateway replaces a spare.
	spareLife = 10 * time.Minute
	// ConnectionTimeout outlasts the longest stall of a link that is worth waiting for.
	ConnectionTimeout = 20 * time.Second
	// maxListed is how many nodes a token names.
	maxListed = 5
)

// A tokenIssuer mints connect tokens, and decides which nodes they name.
type tokenIssuer struct {
	cluster *cluster.Cluster
	random  *rand.Rand
	key     netcode.Key
	wall    func() time.Time
	entropy io.Reader
}

// gateways returns the nodes that a player may connect to, best first: the one named, and then those
// with room, in random order so that a dead node's players spread.
func (t *tokenIssuer) gateways(members []membership.Member, first string) []membership.Member {
	members = slices.DeleteFunc(members, func(m membership.Member) bool { return m.UDP == "" })
	t.random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	rank := func(m membership.Member) int {
		switch {
		case m.Status != membership.Ready:
			return 3
		case m.Name == first:
			return 0
		case !m.Full:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(members, func(a, b membership.Member) int { return cmp.Compare(rank(a), rank(b)) })
	return members[:min(len(members), maxListed)]
}

func (t *tokenIssuer) mint(pass protocol.Pass, life time.Duration, servers []membership.Member) ([]byte, error) {
	now := t.wall()
	grant := netcode.Grant{ProtocolID: protocol.ID, ClientID: t.random.Uint64(), Created: now, Expires: now.Add(life),
		Timeout: ConnectionTimeout, UserData: pass.UserData()}
	for _, m := range servers {
		if addr, err := netip.ParseAddrPort(m.UDP); err == nil {
			grant.Servers = append(grant.Servers, addr)
		}
	}
	return netcode.Mint(t.key, grant, t.entropy)
}

// seat mints a token that names the zone's own node first, which spares the player a hop.
func (t *tokenIssuer) seat(d *pb.Description, pass protocol.Pass, via string) (api.Seat, error) {
	pass.Match, pass.Nonce = d.Spec.Match, d.Spec.Nonce
	node := membership.NameOf(d.Node)
	if l, ok := t.cluster.Find(protocol.ZoneKey(pass.Match, pass.Zone)); ok && pass.Zone != "" {
		node = membership.NameOf(l.Owner)
	}
	servers := t.gateways(t.cluster.Members(), cmp.Or(via, node))
	servers = append(servers, t.cluster.Lost()...) // it may be this node that is cut off
	servers = servers[:min(len(servers), maxListed)]
	token, err := t.mint(pass, tokenLife, servers)
	if err != nil {
		return api.Seat{}, err
	}
	return api.Seat{Match: pass.Match, Token: token, Seat: pass.Seat, Zone: pass.Zone, Node: node, Gateway: servers[0].Name,
		WebSocket: websockets(servers)}, nil
}

// spares mints the tokens with which a player comes back when this node, or its own address, is
// gone. They name first the owner of the player's zone, and this node last: it is the one most likely
// to be what failed.
func (t *tokenIssuer) spares(pass protocol.Pass, owner string) (tokens [][]byte, urls []string) {
	self := t.cluster.Self()
	others := slices.DeleteFunc(t.gateways(t.cluster.Members(), membership.NameOf(owner)), named(self.Name))
	others = append(others, t.cluster.Lost()...) // it may be this node that is cut off
	servers := append(others[:min(len(others), maxListed-1)], self)
	for range protocol.Spares {
		if token, err := t.mint(pass, spareLife, servers); err == nil {
			tokens = append(tokens, bytes.TrimRight(token, "\x00"))
		}
	}
	return tokens, websockets(servers)
}

func websockets(gateways []membership.Member) (urls []string) {
	for _, m := range gateways {
		if m.WebSocket != "" {
			urls = append(urls, m.WebSocket)
		}
	}
	return urls
}
