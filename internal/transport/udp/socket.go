// Package udp is a node's socket. Waking up is what costs CPU, so packets are
// read when the node asks and written in batches, never one by one as they come.
package udp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

const (
	// MaxPacket is the largest packet in either direction. Larger ones are
	// dropped and counted.
	MaxPacket = 1500
	// MaxDrain is the most that one Drain reads, so that a flood cannot hold up
	// the node's other work.
	MaxDrain = 64 * batchSize

	batchSize = 64
	// kernelBuffer is asked for in each direction. Linux grants no more than
	// net.core.rmem_max and wmem_max.
	kernelBuffer = 4 << 20
)

// Counters are totals since Listen.
type Counters struct {
	PacketsIn, BytesIn   uint64
	PacketsOut, BytesOut uint64
	// Oversized packets arrived, and were not handed to Drain.
	Oversized uint64
	// DroppedIn packets found the receive buffer full.
	DroppedIn uint64
	// DroppedOut packets found the send buffer full or the socket closed, were
	// too large, or had no route.
	DroppedOut uint64
}

type counters struct {
	packetsIn, bytesIn, packetsOut, bytesOut, oversized, droppedOut atomic.Uint64
}

// driver is the part that differs between systems. All but send may be called
// while it closes, and after.
type driver interface {
	// drain and wait are called from one goroutine.
	drain(each func(from netip.AddrPort, packet []byte))
	wait(timeout time.Duration)
	// arrived and destination are called from inside drain.
	arrived() time.Time
	destination() netip.Addr
	interrupt()
	// send is called from one goroutine at a time, and never blocks.
	send(batch []outgoing)
	droppedIn() uint64
	close() error
}

type outgoing struct {
	from netip.Addr // if it is not valid, the system chooses
	to   netip.AddrPort
	size int
	data [MaxPacket]byte
}

// Socket is a UDP socket. One goroutine calls Drain and Wait; the other methods
// are safe from any, and from inside Drain.
type Socket struct {
	addr     netip.AddrPort
	driver   driver
	counters counters

	mu     sync.Mutex
	batch  [batchSize]outgoing
	queued int
	closed bool
}

// Listen opens a socket; port 0 picks a free one. 0.0.0.0 takes IPv4 only, and
// [::] both families.
func Listen(addr netip.AddrPort) (*Socket, error) { return listen(addr, newDriver) }

func listen(addr netip.AddrPort, open func(*net.UDPConn, *counters) (driver, error)) (*Socket, error) {
	if !addr.IsValid() {
		return nil, fmt.Errorf("listen udp: %v is not an IP address and port", addr)
	}
	addr = unmap(addr)
	network := "udp"
	if addr.Addr().Is4() {
		network = "udp4"
	}
	conn, err := net.ListenUDP(network, net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	// Some systems refuse a size beyond their limit; their default still works.
	_ = conn.SetReadBuffer(kernelBuffer)
	_ = conn.SetWriteBuffer(kernelBuffer)
	// Ask to which address each packet came. Where that is refused, as on Windows, the system chooses the source of each reply.
	if addr.Addr().IsUnspecified() && addr.Addr().Is4() {
		_ = ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst, true)
	} else if addr.Addr().IsUnspecified() {
		_ = ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst, true)
	}
	s := &Socket{addr: unmap(conn.LocalAddr().(*net.UDPAddr).AddrPort())}
	if s.driver, err = open(conn, &s.counters); err != nil {
		return nil, fmt.Errorf("listen udp %v: %w", addr, err)
	}
	return s, nil
}

// Addr returns the address that the socket is bound to.
func (s *Socket) Addr() netip.AddrPort { return s.addr }

// Drain calls each for the packets that wait, up to MaxDrain, and never blocks.
// The packet is lent: each may overwrite it, but not keep it. An IPv4 sender
// has an IPv4 address, also on an IPv6 socket.
func (s *Socket) Drain(each func(from netip.AddrPort, packet []byte)) { s.driver.drain(each) }

// Arrived returns when the packet that Drain is handing over reached the machine, by the wall
// clock, or the zero time if that is not known. Call it from inside Drain.
func (s *Socket) Arrived() time.Time { return s.driver.arrived() }

// Destination returns the address to which the packet came that Drain is handing over. It is not valid on a
// socket that is bound to one address. Call it from inside Drain.
func (s *Socket) Destination() netip.Addr { return s.driver.destination() }

// Interrupt ends the Wait that is under way, or else the next.
func (s *Socket) Interrupt() { s.driver.interrupt() }

// Wait blocks until a packet waits, the timeout passes, or the socket is closed.
func (s *Socket) Wait(timeout time.Duration) { s.driver.wait(timeout) }

// Queue copies a packet into the batch, and sends the batch if that fills it.
func (s *Socket) Queue(to netip.AddrPort, packet []byte) { s.QueueFrom(netip.Addr{}, to, packet) }

// QueueFrom is Queue from one of the machine's addresses. A reply must leave from its request's Destination:
// on a host with several, the system may choose another, and clients and NATs then discard it.
func (s *Socket) QueueFrom(from netip.Addr, to netip.AddrPort, packet []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(packet) > MaxPacket || !to.IsValid() {
		s.counters.droppedOut.Add(1)
		return
	}
	out := &s.batch[s.queued]
	out.from, out.to, out.size = from, unmap(to), copy(out.data[:], packet)
	s.queued++
	if s.queued == batchSize {
		s.flush()
	}
}

// Flush sends what is queued.
func (s *Socket) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flush()
}

func (s *Socket) flush() {
	if s.queued > 0 {
		s.driver.send(s.batch[:s.queued])
		s.queued = 0
	}
}

// Close sends what is queued, ends a Wait, and frees the port. It may be repeated.
func (s *Socket) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.flush()
	s.closed = true
	return s.driver.close()
}

// Counters returns the totals so far.
func (s *Socket) Counters() Counters {
	c := &s.counters
	return Counters{
		PacketsIn: c.packetsIn.Load(), BytesIn: c.bytesIn.Load(),
		PacketsOut: c.packetsOut.Load(), BytesOut: c.bytesOut.Load(),
		Oversized: c.oversized.Load(), DroppedIn: s.driver.droppedIn(), DroppedOut: c.droppedOut.Load(),
	}
}

// received counts a packet, and hands it on unless it is too large.
func (c *counters) received(from netip.AddrPort, packet []byte, each func(netip.AddrPort, []byte)) {
	if len(packet) > MaxPacket {
		c.oversized.Add(1)
		return
	}
	c.packetsIn.Add(1)
	c.bytesIn.Add(uint64(len(packet)))
	each(unmap(from), packet)
}

func (c *counters) sent(size int) {
	c.packetsOut.Add(1)
	c.bytesOut.Add(uint64(size))
}

func unmap(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }

// ListenShared opens a socket that has every IPv4 address of loopback, on a free port. A server knows a
// client by its address, so any number of clients on the server's machine can share one, and its batches:
// each uses QueueFrom with an address in 127.0.0.0/8. Except on Linux, the error is errors.ErrUnsupported.
func ListenShared() (*Socket, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.ErrUnsupported
	}
	return Listen(netip.AddrPortFrom(netip.IPv4Unspecified(), 0))
}
