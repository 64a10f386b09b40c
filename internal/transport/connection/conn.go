package connection

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
)

// maxReadErrors is how many reads may fail in a row. On some systems one bad packet fails a read.
const maxReadErrors = 64

// Config is what a Conn needs besides its token. Its functions are called with the Conn locked.
type Config struct {
	Games protocol.Games
	// Modules, if set, lets the session run the module that a match offers, in place of a game that it lacks.
	Modules ModuleCache
	Hooks   player.Hooks
	// RematchWait is as in Session.AwaitRematch.
	RematchWait time.Duration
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
	*Lifecycle
	config Config
	start  time.Time

	mu      sync.Mutex
	machine *Machine
	timer   *time.Timer
	due     time.Duration // of the timer

}

// Of returns the Conn of a *client.Client. Package client sets it, for package mesh.
var Of func(client any) *Conn

// Dial returns once the session has been welcomed. The context bounds only that.
func Dial(ctx context.Context, token []byte, config Config) (*Conn, error) {
	if config.Listen == nil {
		config.Listen = ListenUDP
	}
	c := &Conn{config: config, start: time.Now()}
	c.Lifecycle = NewLifecycle(c)
	if err := c.begin(token); err != nil {
		return nil, err
	}
	if err := c.AwaitWelcome(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Conn) begin(token []byte) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	session := player.NewSession(c.config.Games, rand.Uint64()|1, c.config.Hooks)
	session.AwaitRematch(c.config.RematchWait)
	if c.config.Modules != nil {
		session.UseModules(&moduleLoader{conn: c})
	}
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
	if c.Ended() {
		return
	}
	next := c.machine.Step(now)
	if c.Update(c.machine) {
		c.timer.Stop()
		if c.config.Ended != nil {
			c.config.Ended()
		}
	} else if next != c.due {
		c.due = next
		c.timer.Reset(next - now)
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
				m.Receive(now, l, from, buffer[:n])
				if c.config.Received != nil && !c.Ended() {
					c.config.Received(m, now)
				}
			})
			continue
		}
		failures++
		if failures == maxReadErrors || errors.Is(err, net.ErrClosed) {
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
