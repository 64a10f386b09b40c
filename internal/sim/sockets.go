package sim

import (
	"net/netip"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
)

const (
	// socketBuffer is how many packets wait for a node that does not read them.
	socketBuffer = 4096
	// quietBurst spaces the bursts that would find no packet. All that they do is to time connections out.
	quietBurst = 100 * time.Millisecond
)

// A nodeSocket is a node's UDP socket, which it reads in bursts.
type nodeSocket struct {
	run      *run
	players  *core.Players // nil until it listens
	waiting  []datagram
	burst    scheduler.Timer
	polledAt time.Duration
	reading  *Client // whose packet is being handled
}

type datagram struct {
	from    *socket
	arrived time.Duration
	packet  []byte
}

func (s *nodeSocket) listen(r *run, players *core.Players) {
	s.run, s.players, s.burst, r.Poll = r, players, r.NewTimer(func() {}), s.poll
}

func (s *nodeSocket) arrive(from *socket, packet []byte) {
	if s.players == nil || s.run.Dead() || len(s.waiting) == socketBuffer {
		return
	}
	if len(s.waiting) == 0 {
		s.burst.Set(s.run.NextBurst())
	}
	s.waiting = append(s.waiting, datagram{from, s.run.Now(), packet})
}

func (s *nodeSocket) poll() {
	now, wall := s.run.Now(), s.run.Wall()
	for _, d := range s.waiting {
		s.reading = d.from.client
		s.players.Receive(now, min(max(d.arrived, s.polledAt), now), wall, d.from.addr, netip.Addr{}, d.packet)
	}
	s.waiting, s.polledAt = s.waiting[:0], now
	if s.players.Sweep(now, wall) {
		s.burst.Set(scheduler.Align(now + quietBurst))
	}
}

func (s *nodeSocket) send(_ netip.Addr, to netip.AddrPort, packet []byte) {
	n := s.run.node
	if k := n.cluster.sockets[to]; k != nil {
		k.carry(n, link.Down, packet)
	}
}

// A socket is one of a client's.
type socket struct {
	client *Client
	line   *connection.Line
	addr   netip.AddrPort
}

func (c *Client) openSocket(l *connection.Line) (connection.Socket, error) {
	cluster := c.match.Cluster
	cluster.opened++
	host := netip.AddrFrom4([4]byte{198, 51, 100, byte(slices.Index(c.match.Clients, c))})
	k := &socket{client: c, line: l, addr: netip.AddrPortFrom(host, uint16(cluster.opened))}
	cluster.sockets[k.addr] = k
	return k, nil
}

func (k *socket) Send(to netip.AddrPort, packet []byte) {
	for _, n := range k.client.match.Nodes {
		if n.addr == to {
			k.carry(n, link.Up, packet)
		}
	}
}

func (k *socket) Close() { delete(k.client.match.sockets, k.addr) }

// carry takes a packet over the client's link.
func (k *socket) carry(n *Node, dir link.Direction, lent []byte) {
	c, m := k.client, k.client.match
	m.noteBytes(lent)
	c.Bytes[dir] += len(lent)
	c.Packets[dir]++
	if m.Now() < max(c.cutUntil, n.offlineUntil) {
		return
	}
	c.delays = c.path.Delays(dir, m.Now(), c.delays[:0])
	for _, delay := range c.delays {
		packet := slices.Clone(lent)
		m.At(max(m.Now()+delay, c.heldUntil), func() {
			if dir == link.Up {
				n.run.socket.arrive(k, packet)
			} else {
				c.receive(k.line, n.addr, packet)
			}
		})
	}
}
