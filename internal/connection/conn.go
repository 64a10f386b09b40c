package connection

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/netcode"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
)

// Closed is the reason of a session that its own side has closed.
const Closed = "closed"

// maxReadErrors is how many reads may fail in a row. On some systems one bad packet fails a read.
const maxReadErrors = 64

// Error is why a session has ended, or never began.
type Error struct{ Reason, Detail string }

func (e *Error) Error() string { return e.Reason + ": " + e.Detail }

// Config is what a Conn needs besides its token. Its functions are called with the Conn locked.
type Config struct {
	Games protocol.Games
	Hooks player.Hooks
	// Listen opens a socket, once for each attempt. The default is ListenUDP.
	Listen func() (net.PacketConn, error)
	// Received, if set, is called after each packet.
	Received func(m *Machine, now time.Duration)
	// Ended, if set, is called once, when Err has its answer.
	Ended func()
}

// ListenUDP opens a socket on any address and a free port.
func ListenUDP() (net.PacketConn, error) { return net.ListenUDP("udp", nil) }

// Conn runs a Machine, with a goroutine for its timer and one for each socket. It is safe from any
// goroutine.
type Conn struct {
	config         Config
	start          time.Time
	welcomed, done chan struct{}

	mu      sync.Mutex
	machine *Machine
	timer   *time.Timer
	due     time.Duration // of the timer
	greeted bool
	err     *Error
}

// Of returns the Conn of a *client.Client. Package client sets it, for package mesh.
var Of func(client any) *Conn

// Dial returns once the session has been welcomed. The context bounds only that.
func Dial(ctx context.Context, token []byte, config Config) (*Conn, error) {
	if config.Listen == nil {
		config.Listen = ListenUDP
	}
	c := &Conn{config: config, start: time.Now(), welcomed: make(chan struct{}), done: make(chan struct{})}
	if err := c.begin(token); err != nil {
		return nil, err
	}
	select {
	case <-c.welcomed:
		return c, nil
	case <-c.done:
		if c.greeted {
			return c, nil
		}
		return nil, c.err
	case <-ctx.Done():
		c.Close()
		return nil, fmt.Errorf("no node has let the player in: %w", context.Cause(ctx))
	}
}

func (c *Conn) begin(token []byte) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	session := player.NewSession(c.config.Games, rand.Uint64()|1, c.config.Hooks)
	if c.machine, err = NewMachine(0, c.start, token, session, c.open); err != nil {
		return err
	}
	c.timer = time.NewTimer(maxStep)
	c.step(time.Since(c.start))
	go c.keepTime()
	return nil
}

// keepTime has a goroutine that lasts, as a new one would have to grow its stack for every packet.
func (c *Conn) keepTime() {
	for {
		select {
		case <-c.timer.C:
			c.Do(func(*Machine, time.Duration) { c.due = 0 })
		case <-c.done:
			return
		}
	}
}

// Do calls f with the Conn locked, and then sends what that has made due.
func (c *Conn) Do(f func(m *Machine, now time.Duration)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Since(c.start)
	f(c.machine, now)
	c.step(now)
}

func (c *Conn) step(now time.Duration) {
	if c.err != nil {
		return
	}
	next := c.machine.Step(now)
	if !c.greeted && c.machine.Welcomed() {
		c.greeted = true
		close(c.welcomed)
	}
	if r := c.machine.Session.Refusal(); r != nil {
		c.err = &Error{r.Reason, r.Detail}
		c.timer.Stop()
		close(c.done)
		if c.config.Ended != nil {
			c.config.Ended()
		}
	} else if next != c.due {
		c.due = next
		c.timer.Reset(next - now)
	}
}

// Abort ends the session from this side, unless it has ended. The seat stays held.
func (c *Conn) Abort(reason, detail string) {
	c.Do(func(m *Machine, now time.Duration) { m.Session.Abandon(now, protocol.Refuse(reason, detail)) })
}

// Close is Abort with the reason Closed.
func (c *Conn) Close() { c.Abort(Closed, "the client was closed") }

// Leave gives the seat up, and waits for that to be final. Either way the session has then ended.
func (c *Conn) Leave(ctx context.Context) error {
	c.Do(func(m *Machine, _ time.Duration) { m.Session.Leave() })
	select {
	case <-c.done:
	case <-ctx.Done():
		c.Close()
		return fmt.Errorf("the seat may still be held: %w", context.Cause(ctx))
	}
	if c.err.Reason == protocol.Removed || c.err.Reason == protocol.Ended {
		return nil
	}
	return c.err
}

// Done is closed when the session has ended, after the last call of any hook.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns why the session has ended, or nil.
func (c *Conn) Err() *Error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}

func (c *Conn) open(l *Line) (Socket, error) {
	conn, err := c.config.Listen()
	if err != nil {
		return nil, err
	}
	s := &socket{conn: conn}
	s.udp, _ = conn.(*net.UDPConn)
	go c.read(l, s)
	return s, nil
}

func (c *Conn) read(l *Line, s *socket) {
	buffer := make([]byte, netcode.MaxPacket+1)
	for failures := 0; ; {
		n, from, err := s.read(buffer)
		if err == nil {
			failures = 0
			c.Do(func(m *Machine, now time.Duration) {
				if m.Receive(now, l, from, buffer[:n]); c.config.Received != nil && c.err == nil {
					c.config.Received(m, now)
				}
			})
		} else if failures++; failures == maxReadErrors || errors.Is(err, net.ErrClosed) {
			c.Do(func(m *Machine, _ time.Duration) { m.Break(l, err) })
			return
		}
	}
}

// socket uses the calls that do not allocate, where it has them.
type socket struct {
	conn net.PacketConn
	udp  *net.UDPConn
	to   *net.UDPAddr // the last destination
}

// Send takes a failure as a lost packet: silence is what tells of a dead link.
func (s *socket) Send(to netip.AddrPort, packet []byte) {
	if s.udp != nil {
		_, _ = s.udp.WriteToUDPAddrPort(packet, to)
		return
	}
	if s.to.AddrPort() != to {
		s.to = net.UDPAddrFromAddrPort(to)
	}
	_, _ = s.conn.WriteTo(packet, s.to)
}

func (s *socket) read(buffer []byte) (int, netip.AddrPort, error) {
	if s.udp != nil {
		return s.udp.ReadFromUDPAddrPort(buffer)
	}
	n, addr, err := s.conn.ReadFrom(buffer)
	from, _ := addr.(*net.UDPAddr)
	return n, from.AddrPort(), err
}

func (s *socket) Close() { _ = s.conn.Close() }
