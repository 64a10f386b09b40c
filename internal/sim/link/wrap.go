package link

import (
	"bytes"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// maxPacket is the most that is read of one packet.
	maxPacket = 2048
	// closeGrace lets a goodbye that is on its way arrive, as it would in a real
	// network, without a timer that outlives the socket.
	closeGrace = time.Second
)

// Wrap returns a socket whose writes go Up and whose reads come Down, with the
// delays that shape appends to dst for each packet. Calls of shape never
// overlap. The result owns conn, and closes it.
func Wrap(conn net.PacketConn, shape func(dir Direction, dst []time.Duration) []time.Duration) net.PacketConn {
	c := &shaped{
		conn: conn, shape: shape,
		ready:   make(chan *packet, maxQueued),
		closed:  make(chan struct{}),
		readEnd: make(chan struct{}),
		moved:   make(chan struct{}),
	}
	c.lines[Up].deliver = func(p *packet) {
		_, _ = conn.WriteTo(p.data, p.addr) // the writer is long gone, so a failure is a loss
	}
	c.lines[Down].deliver = func(p *packet) {
		select {
		case c.ready <- p:
		default:
		}
	}
	go c.read()
	return c
}

type shaped struct {
	conn            net.PacketConn
	lines           [2]line
	ready           chan *packet
	closed, readEnd chan struct{}
	closeOnce       sync.Once

	mu                          sync.Mutex
	shape                       func(Direction, []time.Duration) []time.Duration
	delays                      []time.Duration
	readDeadline, writeDeadline time.Time
	moved                       chan struct{} // closed when readDeadline changes
}

func (c *shaped) read() {
	defer close(c.readEnd)
	buf := make([]byte, maxPacket)
	for {
		n, from, err := c.conn.ReadFrom(buf)
		if err == nil {
			c.pass(Down, buf[:n], from)
			continue
		}
		select {
		case c.ready <- &packet{err: err}:
		case <-c.closed:
			return
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
	}
}

func (c *shaped) pass(dir Direction, data []byte, addr net.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.delays = c.shape(dir, c.delays[:0])
	for _, delay := range c.delays {
		c.lines[dir].add(&packet{due: now.Add(delay), addr: addr, data: bytes.Clone(data)})
	}
}

func (c *shaped) ReadFrom(b []byte) (int, net.Addr, error) {
	for {
		c.mu.Lock()
		deadline, moved := c.readDeadline, c.moved
		c.mu.Unlock()
		if err := c.refusal(deadline); err != nil {
			return 0, nil, err
		}
		var expired <-chan time.Time
		if !deadline.IsZero() {
			expired = time.After(time.Until(deadline))
		}
		select {
		case p := <-c.ready:
			return copy(b, p.data), p.addr, p.err
		case <-expired:
		case <-moved:
		case <-c.closed:
		}
	}
}

func (c *shaped) WriteTo(b []byte, addr net.Addr) (int, error) {
	c.mu.Lock()
	deadline := c.writeDeadline
	c.mu.Unlock()
	if err := c.refusal(deadline); err != nil {
		return 0, err
	}
	if udp, ok := addr.(*net.UDPAddr); ok && udp != nil {
		addr = net.UDPAddrFromAddrPort(udp.AddrPort()) // the caller may use its own again
	}
	c.pass(Up, b, addr)
	return len(b), nil
}

func (c *shaped) refusal(deadline time.Time) error {
	select {
	case <-c.closed:
		return net.ErrClosed
	default:
	}
	if !deadline.IsZero() && !time.Now().Before(deadline) {
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *shaped) Close() error {
	err := net.ErrClosed
	c.closeOnce.Do(func() {
		close(c.closed)
		c.lines[Up].close(closeGrace)
		c.lines[Down].close(0)
		err = c.conn.Close()
		<-c.readEnd
	})
	return err
}

func (c *shaped) LocalAddr() net.Addr { return c.conn.LocalAddr() }

func (c *shaped) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *shaped) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.moved)
	c.readDeadline, c.moved = t, make(chan struct{})
	return nil
}

func (c *shaped) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeDeadline = t
	return nil
}
