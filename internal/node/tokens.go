package node

import (
	"bytes"
	"cmp"
	cryptorand "crypto/rand"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
)

const (
	// tokenLife is that of a token from match.join, whose seat is held no longer.
	tokenLife = protocol.SeatHold
	// spareLife is well over the time after which a gateway replaces a spare.
	spareLife = 10 * time.Minute
	// connectionTimeout outlasts the longest stall of a link that is worth waiting for.
	connectionTimeout = 20 * time.Second
	// maxListed is how many nodes a token names.
	maxListed = 5
)

// gateways returns the nodes that a player may connect to, best first: the one named, and then those
// with room, in random order so that a dead node's players spread.
func gateways(members []membership.Member, first string) []membership.Member {
	members = slices.DeleteFunc(members, func(m membership.Member) bool { return m.UDP == "" })
	rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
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

func (n *Node) mint(pass protocol.Pass, life time.Duration, servers []membership.Member) ([]byte, error) {
	now := time.Now()
	grant := netcode.Grant{ProtocolID: protocol.ID, ClientID: rand.Uint64(), Created: now, Expires: now.Add(life),
		Timeout: connectionTimeout, UserData: pass.UserData()}
	for _, m := range servers {
		if addr, err := netip.ParseAddrPort(m.UDP); err == nil {
			grant.Servers = append(grant.Servers, addr)
		}
	}
	return netcode.Mint(n.secret.TokenKey(), grant, cryptorand.Reader)
}

// spares mints the tokens with which a player comes back when this node, or its own address, is
// gone. They name first the owner of the player's zone, and this node last: it is the one most likely
// to be what failed.
func (n *Node) spares(pass protocol.Pass, owner string) (tokens [][]byte, urls []string) {
	others := slices.DeleteFunc(gateways(n.cluster.Members(), membership.NameOf(owner)), func(m membership.Member) bool { return m.Name == n.config.Name })
	others = append(others, n.cluster.Lost()...) // it may be this node that is cut off
	servers := append(others[:min(len(others), maxListed-1)], n.cluster.Self())
	for range protocol.Spares {
		if token, err := n.mint(pass, spareLife, servers); err == nil {
			tokens = append(tokens, bytes.TrimRight(token, "\x00"))
		}
	}
	return tokens, websockets(servers)
}
