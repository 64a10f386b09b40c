package connection

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const ms = time.Millisecond

var epoch = time.Unix(2_000_000_000, 0)

// rig is a Machine and three gateways on a simulated clock and network. The gateways have the real
// netcode server and peer; the zone behind them does nothing but welcome and tick.
type rig struct {
	*Machine
	t      *testing.T
	seed   uint64
	random *rand.ChaCha8
	clock  time.Duration
	next   time.Duration

	nodes   []*node
	sockets []*fakeSocket
	flying  []flight
	greeted int    // how many connections have reached a peer
	calls   []call // if they are being recorded

	oneWay     time.Duration
	loss       float64
	stallUntil time.Duration
	host       byte // changing it gives every socket a new address
	noZone     bool
	noSpares   bool // gateways mint none
	frames     uint32
}

type flight struct {
	due      time.Duration
	from, to netip.AddrPort
	packet   []byte
}

func newRig(t *testing.T, seed uint64) *rig {
	r := &rig{t: t, seed: seed, random: rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}), oneWay: 30 * ms}
	for i := range 3 {
		n := &node{rig: r, addr: netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)}), 7450)}
		n.start()
		r.nodes = append(r.nodes, n)
	}
	return r
}

func (r *rig) mint(first int, life time.Duration) []byte {
	g := netcode.Grant{ProtocolID: protocol.ID, ClientID: r.random.Uint64(), Created: epoch.Add(-time.Hour),
		Expires: epoch.Add(r.clock + life), Timeout: 10 * time.Second}
	for i := range r.nodes {
		g.Servers = append(g.Servers, r.nodes[(first+i)%len(r.nodes)].addr)
	}
	token, err := netcode.Mint(netcode.Key{}, g, r.random)
	r.check(err == nil, "mint: %v", err)
	return token
}

func (r *rig) dial(token []byte, wall time.Time) {
	var err error
	r.Machine, err = NewMachine(r.clock, wall, token, player.NewSession(nil, 1, player.Hooks{}), func(l *Line) (Socket, error) {
		r.sockets = append(r.sockets, &fakeSocket{rig: r, line: l, port: uint16(1000 + len(r.sockets))})
		return r.sockets[len(r.sockets)-1], nil
	})
	r.check(err == nil, "dial: %v", err)
}

// connected returns a rig whose player has been on the first node for a while.
func connected(t *testing.T, seed uint64) *rig {
	r := newRig(t, seed)
	r.dial(r.mint(0, time.Minute), epoch)
	r.run(5*time.Second + time.Duration(r.random.Uint64()%200)*ms)
	r.check(r.Gateway() == r.nodes[0].addr && len(r.sockets) == 1, "it is on %v, with %d sockets", r.Gateway(), len(r.sockets))
	return r
}

func (r *rig) check(ok bool, format string, args ...any) {
	r.t.Helper()
	if !ok {
		r.t.Fatalf("seed %d, at %v: "+format, append([]any{r.seed, r.clock}, args...)...)
	}
}

func (r *rig) send(from, to netip.AddrPort, packet []byte) {
	if rand.New(r.random).Float64() >= r.loss {
		r.flying = append(r.flying, flight{r.clock + r.oneWay, from, to, bytes.Clone(packet)})
	}
}

func (r *rig) run(d time.Duration) { r.until(d, func() bool { return false }) }

// until runs until a condition holds, and returns how long that took, or the limit.
func (r *rig) until(limit time.Duration, done func() bool) time.Duration {
	start := r.clock
	for ; r.clock < start+limit && !done(); r.clock += 2 * ms {
		for len(r.flying) > 0 && r.flying[0].due <= r.clock && r.clock >= r.stallUntil {
			f := r.flying[0]
			r.flying = r.flying[1:]
			r.deliver(f)
		}
		if !r.noZone && r.clock%(40*ms) == 0 {
			r.tick()
		}
		for _, n := range r.nodes {
			if n.server != nil && r.clock%(100*ms) == 0 {
				n.server.Sweep(r.clock, epoch.Add(r.clock), func(c *netcode.Conn) { n.forget(c) })
			}
		}
		if r.clock >= r.next {
			r.next = r.Step(r.clock)
		}
	}
	return r.clock - start
}

var running = &pb.Status{Phase: pb.Phase_PHASE_RUNNING}

func (r *rig) tick() {
	r.frames++
	f := &gateway.DecodedFrame{Frame: &pb.Frame{Epoch: 1, Seq: uint64(r.frames), Shown: r.frames, Sealed: r.frames, Status: running}}
	for _, n := range r.nodes {
		for _, p := range n.peers {
			p.peer.Frame(r.clock, f)
		}
	}
}

func (r *rig) deliver(f flight) {
	for _, n := range r.nodes {
		if n.addr == f.to && n.server != nil {
			n.receive(f)
		}
	}
	for _, s := range r.sockets {
		if s.addr() == f.to && !s.closed {
			r.Receive(r.clock, s.line, f.from, f.packet)
			r.next = r.Step(r.clock)
		}
	}
}

func (r *rig) stall(d time.Duration) {
	r.stallUntil = r.clock + d
	r.run(d)
}

func (r *rig) openSockets() int {
	return len(slices.DeleteFunc(slices.Clone(r.sockets), func(s *fakeSocket) bool { return s.closed }))
}

// playing reports whether the player has a link that works, and the match time to act with.
func (r *rig) playing() bool {
	_, timed := r.Session.Time(r.clock)
	return timed && r.Session.Refusal() == nil && !r.Reconnecting()
}

type fakeSocket struct {
	rig    *rig
	line   *Line
	port   uint16
	closed bool
}

func (s *fakeSocket) addr() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 51, 100, s.rig.host}), s.port)
}
func (s *fakeSocket) Send(to netip.AddrPort, packet []byte) { s.rig.send(s.addr(), to, packet) }
func (s *fakeSocket) Close()                                { s.closed = true }

type node struct {
	*rig
	addr   netip.AddrPort
	server *netcode.Server // nil while it is dead
	peers  []*peer
	full   bool
}

func (n *node) start() {
	var err error
	n.server, err = netcode.NewServer(netcode.ServerConfig{ProtocolID: protocol.ID, Addr: n.addr, MaxClients: 8, Rand: n.random,
		Send: func(_ netip.Addr, to netip.AddrPort, packet []byte) { n.send(n.addr, to, packet) }})
	n.check(err == nil, "start: %v", err)
}

func (n *node) kill() { n.server, n.peers = nil, nil }

func (n *node) forget(c *netcode.Conn) {
	n.peers = slices.DeleteFunc(n.peers, func(p *peer) bool { return p.conn == c })
}

func (n *node) receive(f flight) {
	switch e := n.server.Receive(n.clock, epoch.Add(n.clock), f.from, netip.Addr{}, f.packet); e.Kind {
	case netcode.Disconnected:
		n.forget(e.Conn)
	case netcode.Payload:
		p, known := e.Conn.Owner.(*peer)
		if !known {
			p = &peer{node: n, conn: e.Conn}
			p.peer = gateway.NewPlayerConn(protocol.Pass{}, p, n.clock)
			e.Conn.Owner, n.peers = p, append(n.peers, p)
			n.greeted++
			if n.full {
				p.peer.Refuse(n.clock, protocol.Refuse(protocol.Full, "no room"))
			}
		}
		p.peer.Receive(n.clock, e.Payload)
	}
}

// peer is a gateway.Driver.
type peer struct {
	node *node
	conn *netcode.Conn
	peer *gateway.PlayerConn
}

func (p *peer) ToPlayer(payload []byte)           { p.conn.Send(payload) }
func (*peer) Uplink(string, *protocol.Uplink)     {}
func (*peer) Offset(string) (time.Duration, bool) { return 0, true }
func (*peer) Confirmed(*gateway.ActionTrace)      {}
func (*peer) Pinged(_, _ time.Duration)           {}
func (*peer) Discarded(string)                    {}

func (p *peer) Attach(_ string, a *pb.Attach) {
	if !p.node.noZone {
		p.peer.Attached(p.node.clock, &pb.Attached{Id: a.Id, Welcome: &pb.Welcome{
			Spec: &pb.Spec{Game: "none"}, Epoch: 1, Status: running,
			Frame: uint64(p.node.frames), Shown: p.node.frames, Sealed: p.node.frames}})
	}
}

func (p *peer) Spares() (tokens [][]byte, _ []string) {
	if p.node.noSpares {
		return nil, nil
	}
	for range protocol.Spares {
		tokens = append(tokens, bytes.TrimRight(p.node.mint(slices.Index(p.node.nodes, p.node)+1, 10*time.Minute), "\x00"))
	}
	return tokens, nil
}
