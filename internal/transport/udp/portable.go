package udp

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// closeGrace is how long Close lets queued packets wait for the kernel.
const closeGrace = time.Second

type datagram struct {
	addr  netip.AddrPort
	local netip.Addr
	data  []byte
	at    time.Time
}

// portable uses only package net. That blocks, so a goroutine and a bounded
// queue stand in for each of the kernel's buffers.
type portable struct {
	conn            *net.UDPConn
	counters        *counters
	in, out         chan datagram
	news, woken     chan struct{}
	ipv6            bool
	current         datagram
	closing         chan struct{}
	readEnd, outEnd chan struct{}
	dropped         atomic.Uint64
}

//nolint:unparam // It has the signature of every driver.
func newPortable(conn *net.UDPConn, c *counters) (driver, error) {
	p := &portable{
		conn: conn, counters: c, ipv6: conn.LocalAddr().(*net.UDPAddr).IP.To4() == nil,
		in: make(chan datagram, MaxDrain), out: make(chan datagram, MaxDrain),
		news: make(chan struct{}, 1), woken: make(chan struct{}, 1), closing: make(chan struct{}),
		readEnd: make(chan struct{}), outEnd: make(chan struct{}),
	}
	go p.read()
	go p.write()
	return p, nil
}

func (p *portable) read() {
	defer close(p.readEnd)
	// Windows fails a read that does not fit, so the buffer fits any.
	buf, control := make([]byte, 1<<16), make([]byte, 128)
	for {
		n, controlled, _, from, err := p.conn.ReadMsgUDPAddrPort(buf, control)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			continue // the echo of an earlier packet that was not delivered
		}
		select {
		case p.in <- datagram{from, p.destinationIn(control[:controlled]), bytes.Clone(buf[:min(n, MaxPacket+1)]), time.Now()}:
		default:
			p.dropped.Add(1)
		}
		select {
		case p.news <- struct{}{}:
		default:
		}
	}
}

func (p *portable) write() {
	defer close(p.outEnd)
	for d := range p.out {
		if n, _, err := p.conn.WriteMsgUDPAddrPort(d.data, p.source(d.local), d.addr); err != nil {
			p.counters.droppedOut.Add(1)
		} else {
			p.counters.sent(n)
		}
	}
}

func (p *portable) drain(each func(netip.AddrPort, []byte)) {
	for range len(p.in) {
		d := <-p.in
		p.current = d
		p.counters.received(d.addr, d.data, each)
	}
}

func (p *portable) arrived() time.Time { return p.current.at }

func (p *portable) destination() netip.Addr { return p.current.local }

func (p *portable) destinationIn(control []byte) netip.Addr {
	var v4 ipv4.ControlMessage
	var v6 ipv6.ControlMessage
	_, _ = v4.Parse(control), v6.Parse(control) // at most one finds an address
	ip, _ := netip.AddrFromSlice(append(v4.Dst, v6.Dst...))
	return ip.Unmap()
}

// source returns the control message that chooses a packet's source.
func (p *portable) source(from netip.Addr) []byte {
	switch {
	case from.Is6():
		return (&ipv6.ControlMessage{Src: from.AsSlice()}).Marshal()
	case from.Is4() && (!p.ipv6 || runtime.GOOS == "linux"): // others may refuse it on an IPv6 socket
		return (&ipv4.ControlMessage{Src: from.AsSlice()}).Marshal()
	}
	return nil
}

func (p *portable) interrupt() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

func (p *portable) wait(timeout time.Duration) {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for len(p.in) == 0 {
		select {
		case <-p.news:
		case <-p.closing:
			return
		case <-p.woken:
			return
		case <-timer.C:
			return
		}
	}
}

func (p *portable) send(batch []outgoing) {
	for i := range batch {
		out := &batch[i]
		select {
		case p.out <- datagram{addr: out.to, local: out.from, data: bytes.Clone(out.data[:out.size])}:
		default:
			p.counters.droppedOut.Add(1)
		}
	}
}

func (p *portable) droppedIn() uint64 { return p.dropped.Load() }

func (p *portable) close() error {
	close(p.closing)
	close(p.out)
	err := p.conn.SetWriteDeadline(time.Now().Add(closeGrace))
	<-p.outEnd
	err = errors.Join(err, p.conn.Close())
	<-p.readEnd
	return err
}
