package sim

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// pulse is how often a node reads its socket.
	pulse = 4 * time.Millisecond
	// busDelay is one way between nodes.
	busDelay = 300 * time.Microsecond
	// connTimeout is how long a gateway keeps a silent connection.
	connTimeout = 10 * time.Second
)

type node struct {
	match *Match
	name  string
	clock Clock
	phase time.Duration
	down  bool
	feed  gateway.FrameDecoder
	conns []*conn
	teams map[string]*rendezvous.Board
}

func (n *node) now() time.Duration { return n.clock.read(n.match.now) }

// pulseAt returns the first pulse at or after a true time.
func (n *node) pulseAt(at time.Duration) time.Duration {
	return (at - n.phase + pulse - 1).Truncate(pulse) + n.phase
}

// nodeAfter returns the next node that is up, or n.
func (m *Match) nodeAfter(n *node) *node {
	first := slices.Index(m.nodes, n)
	for i := 1; i < Nodes; i++ {
		if next := m.nodes[(first+i)%Nodes]; !next.down {
			return next
		}
	}
	return n
}

// send delivers a message at most once, and in order.
func (n *node) send(to *node, deliver func()) {
	m := n.match
	switch {
	case to == n:
		m.After(0, deliver)
	case m.BusLoss == 0 || m.random.Float64() >= m.BusLoss:
		m.After(busDelay, deliver)
	}
}

func (n *node) frame(raw *pb.Frame) {
	n.conns = slices.DeleteFunc(n.conns, func(c *conn) bool {
		if c.peer != nil && n.match.now-c.heardAt > connTimeout {
			c.hangUp()
		}
		return c.peer == nil
	})
	if len(n.conns) == 0 {
		return
	}
	world := slices.ContainsFunc(n.conns, func(c *conn) bool { return c.peer.WantsWorld() })
	f, err := n.feed.Accept(n.now(), raw, world)
	if err != nil {
		n.match.fault("%s cannot read a frame: %w", n.name, err)
	}
	for _, c := range n.conns {
		if f != nil {
			c.peer.Frame(n.now(), f)
		}
	}
}

func (n *node) crash(outage time.Duration) {
	m := n.match
	for _, c := range n.conns {
		c.hangUp()
	}
	n.down, n.conns, n.teams, n.feed = true, nil, nil, gateway.FrameDecoder{}
	for _, h := range m.hosts {
		h.gone = h.gone || h.node == n
	}
	owner := m.owner()
	m.After(outage, func() {
		if n.down = false; owner.node == n {
			m.succeed(owner)
		}
	})
}

// A conn is a connection: its client's Link at one end, and a Peer at the other, whose Driver it is.
type conn struct {
	client  *Client
	node    *node
	link    *player.GatewayConn // nil once the client has closed it
	peer    *gateway.PlayerConn // nil before the first packet, and once the gateway has closed it
	closed  bool                // by the gateway
	heardAt time.Duration
	signalling
}

func (c *conn) hangUp() { c.peer, c.closed = nil, true }

func (c *conn) fromPlayer(payload []byte) {
	n := c.node
	if c.closed || n.down {
		return
	}
	if c.peer == nil {
		c.peer, n.conns = gateway.NewPlayerConn(c.client.pass, c, n.now()), append(n.conns, c)
		c.client.peers = append(c.client.peers, c.peer)
	}
	if c.heardAt = n.match.now; c.peer.Receive(n.now(), payload) {
		c.peer.Admitted(n.now())
	}
	if c.peer.Done() {
		c.hangUp()
	}
}

func (c *conn) ToPlayer(payload []byte) { c.client.carry(c, link.Down, payload) }

// toZone sends a message to the zone on a node, or else to its owner.
func (c *conn) toZone(node string, deliver func(*host)) {
	for _, h := range slices.Backward(c.node.match.hosts) {
		if node == "" || h.node.name == node {
			c.node.send(h.node, func() {
				if !h.gone {
					deliver(h)
				}
			})
			return
		}
	}
}

func (c *conn) Attach(node string, lent *pb.Attach) {
	a := new(pb.Attach)
	_ = a.UnmarshalVT(protocol.Marshal(nil, lent)) // a copy
	c.toZone(node, func(h *host) { h.attach(c, a) })
}

func (c *conn) Uplink(node string, lent *protocol.Uplink) {
	u := new(pb.Uplink)
	_ = u.UnmarshalVT(protocol.Marshal(nil, &lent.Uplink)) // a copy
	c.toZone(node, func(h *host) { h.uplink(c, u) })
}

func (c *conn) Offset(name string) (time.Duration, bool) {
	for _, n := range c.node.match.nodes {
		if n.name == name {
			return n.now() - c.node.now(), true
		}
	}
	return 0, false
}

// Spares gives tokens of the real size: a netcode token with a few addresses, less its padding.
func (c *conn) Spares() ([][]byte, []string) {
	const size = 1200
	return [][]byte{make([]byte, size), make([]byte, size)}, nil
}

func (c *conn) Confirmed(*gateway.ActionTrace) { c.client.Journeys++ }
func (c *conn) Pinged(_, _ time.Duration)      {}
func (c *conn) Discarded(string)               { c.client.Discarded++ }
