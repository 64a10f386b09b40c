package core

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/cluster/capacity"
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
// with room, in random order so that a dead node's players spread. Of those, the ones in its region come first, and
// then the ones that do not share its failure domain.
func (t *tokenIssuer) gateways(members []membership.Member, first string) []membership.Member {
	members = slices.DeleteFunc(members, func(m membership.Member) bool { return m.UDP == "" })
	t.random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	var head membership.Member
	if i := slices.IndexFunc(members, named(first)); i >= 0 {
		head = members[i]
	}
	rank := func(m membership.Member) int {
		switch {
		case m.Status != membership.Ready:
			return 5
		case m.Name == first && m.Limit != protocol.LimitPeers:
			return 0
		case m.Full:
			return 4
		case !inRegion(m, head.Region):
			return 3
		case m.SharesDomain(head):
			return 2
		}
		return 1
	}
	slices.SortStableFunc(members, func(a, b membership.Member) int { return cmp.Compare(rank(a), rank(b)) })
	return members[:min(len(members), maxListed)]
}

func (t *tokenIssuer) mint(data [256]byte, life time.Duration, servers []membership.Member) ([]byte, error) {
	now := t.wall()
	grant := netcode.Grant{ProtocolID: protocol.ID, ClientID: t.random.Uint64(), Created: now, Expires: now.Add(life),
		Timeout: ConnectionTimeout, UserData: data}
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
	if pass.Zone != "" { // a look-up has a short limit of its own
		if l, ok := t.cluster.Lookup(context.Background(), protocol.ZoneKey(pass.Match, pass.Zone)); ok {
			node = membership.NameOf(l.Owner)
		}
	}
	members := t.cluster.Members()
	if i := slices.IndexFunc(members, named(via)); i >= 0 && members[i].Full && members[i].Limit != "" && !members[i].Limit.Fixed() {
		via = "" // it has no room for the players of other nodes' matches
	}
	pass.Via = protocol.Via(via)
	servers := t.gateways(members, cmp.Or(via, node))
	servers = append(servers, t.cluster.Lost()...) // it may be this node that is cut off
	servers = servers[:min(len(servers), maxListed)]
	token, err := t.mint(pass.UserData(), tokenLife, servers)
	if err != nil {
		return api.Seat{}, err
	}
	return api.Seat{Match: pass.Match, Token: token, Seat: pass.Seat, Zone: pass.Zone, Node: node, Gateway: servers[0].Name,
		WebSocket: websockets(servers)}, nil
}

// Spares mints the tokens with which a player comes back when this node, or its own address, is
// gone. They name first the owner of the player's zone, and this node last: it is the one most likely
// to be what failed. It comes first only for a player who is returning from a move that has not worked.
func (t *tokenIssuer) Spares(pass protocol.Pass, owner string, returning bool) (tokens [][]byte, urls []string) {
	self := t.cluster.Self()
	others := slices.DeleteFunc(t.gateways(t.cluster.Members(), membership.NameOf(owner)), named(self.Name))
	others = append(others, t.cluster.Lost()...) // it may be this node that is cut off
	others, place := others[:min(len(others), maxListed-1)], min(len(others), maxListed-1)
	if returning {
		self.WebSocket, place = t.anotherName(self.WebSocket), 0
	}
	servers := slices.Insert(others, place, self)
	for range protocol.Spares {
		if token, err := t.mint(protocol.AsSpare(pass.UserData()), spareLife, servers); err == nil {
			tokens = append(tokens, bytes.TrimRight(token, "\x00"))
		}
	}
	return tokens, websockets(servers)
}

// anotherName returns a URL for the same WebSocket. A browser that has been asked to move never tries the URL that it
// is connected to, and would try the others for ever if it can reach none of them.
func (t *tokenIssuer) anotherName(websocket string) string {
	u, err := url.Parse(websocket)
	if err != nil || websocket == "" {
		return websocket
	}
	query := u.Query()
	query.Set("again", strconv.FormatUint(uint64(t.random.Uint32()), 36))
	u.RawQuery = query.Encode()
	return u.String()
}

// Accepts finds no way to a node that shares this one's address, as behind one load balancer.
func (t *tokenIssuer) Accepts(node string, websocket bool) bool {
	self := t.cluster.Self()
	return t.cluster.Any(func(m *membership.Member) bool {
		return m.Name == membership.NameOf(node) && accepts(self, *m, websocket)
	})
}

func accepts(self, m membership.Member, websocket bool) bool {
	own, other := self.UDP, m.UDP
	if websocket {
		own, other = self.WebSocket, m.WebSocket
	}
	// A connection's work moves with it, so it must not be what overloads the node.
	room := takesRunning(m) && m.CPU <= Percent(capacity.DrainUpTo)
	return inService(m) && room && other != "" && other != own
}

func websockets(gateways []membership.Member) (urls []string) {
	for _, m := range gateways {
		if m.WebSocket != "" {
			urls = append(urls, m.WebSocket)
		}
	}
	return urls
}
