// Package connection keeps a player's session connected over netcode and UDP, through any number of
// gateways. [Machine] decides, and reads no clock; [Conn] gives it sockets and a timer. Package
// client is its public face, and bots use it as it is.
package connection

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/compact"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// firstPatience is long, so that a lost packet does not undo the backend's choice of gateway.
	firstPatience = 500 * time.Millisecond
	// expiredGrace is how long a token is tried that has expired by a clock that may be wrong.
	expiredGrace = 500 * time.Millisecond
	// maxStep is the longest time between steps.
	maxStep = 50 * time.Millisecond
)

// Socket is where one line's packets go.
type Socket interface {
	// Send must not keep the packet.
	Send(to netip.AddrPort, packet []byte)
	Close()
}

// Line is one token on one socket: at first an attempt, and then perhaps the session's connection.
type Line struct {
	socket  Socket
	wire    *netcode.Client
	conn    *player.GatewayConn // once the gateway has been greeted
	compact compact.Unpacker    // of conn
	fault   *pb.Refusal
	closed  bool

	// A token is spent by answering a challenge. Until then an attempt costs nothing to hold back.
	committed bool
	since     time.Duration // it began, committed, or greeted the gateway
	offeredAt time.Duration // a packet came that was not taken
}

// Stats counts over all lines.
type Stats struct {
	Up, Down   uint64 // bytes of UDP payload
	Reconnects int
}

// Tap sees a session's payloads, which are encrypted on a Socket.
type Tap interface {
	// Sender returns what the session is to send with on a new line.
	Sender(send func(payload []byte)) func(payload []byte)
	// Arrived comes before the session takes a payload, and Taken after.
	Arrived(payload []byte)
	Taken(err error)
}

// Machine is the lines of one session. Call Step after anything else.
type Machine struct {
	Session *player.Session
	Stats   Stats
	// StepMesh, if set, is stepped after the lines, and says when to do so again. The mesh runs on it.
	StepMesh func(now time.Duration) (next time.Duration)
	Tap      Tap // only in the simulation

	open     func(*Line) (Socket, error)
	lines    []*Line // the oldest first
	active   *Line   // nil if the session's active connection is gone
	adopted  *player.GatewayConn
	gateway  netip.AddrPort
	fault    *pb.Refusal // of the last line that failed
	now      time.Duration
	heardAt  time.Duration
	expireAt time.Duration // of the first token

	recovery recovery
}

// NewMachine begins to connect. It calls open for each line, whose packets then go to Receive.
func NewMachine(now time.Duration, wall time.Time, token []byte, s *player.Session, open func(*Line) (Socket, error)) (*Machine, error) {
	t, err := parse(token)
	if err != nil {
		return nil, err
	}
	m := &Machine{Session: s, open: open, now: now, heardAt: now}
	m.expireAt = now + min(max(t.Expires.Sub(wall), expiredGrace), 2*protocol.SeatHold)
	return m, m.dial(t, firstPatience)
}

func parse(token []byte) (*netcode.Token, error) {
	t, err := netcode.ParseToken(token)
	if err != nil {
		return nil, &Error{Reason: protocol.Invalid, Detail: err.Error()}
	}
	if t.ProtocolID != protocol.ID {
		return nil, &Error{Reason: protocol.Invalid, Detail: "the connect token was not made by tickmesh"}
	}
	return t, nil
}

// Welcomed reports whether the session has ever had a connection.
func (m *Machine) Welcomed() bool { return m.adopted != nil }

// Gateway returns the address of the latest connection's node.
func (m *Machine) Gateway() netip.AddrPort { return m.gateway }

func (m *Machine) dial(t *netcode.Token, patience time.Duration) (err error) {
	l := &Line{since: m.now, offeredAt: m.now - time.Hour}
	if l.socket, err = m.open(l); err != nil {
		return fmt.Errorf("open a UDP socket: %w", err)
	}
	l.wire = netcode.NewClient(t, netcode.ClientConfig{Patience: patience, Send: func(to netip.AddrPort, packet []byte) {
		// In the standard, only a connection request begins with a zero.
		if !l.committed && packet[0] != 0 {
			l.committed, l.since = true, m.now
		}
		m.Stats.Up += uint64(len(packet))
		l.socket.Send(to, packet)
	}}, m.now)
	m.lines = append(m.lines, l)
	return nil
}

func (m *Machine) advance(now time.Duration) {
	if now-m.now > stoodStill {
		m.recovery.decideAt = now + maxStep
	}
	m.now = now
}

// Receive takes a packet from a line's socket, and overwrites it.
func (m *Machine) Receive(now time.Duration, l *Line, from netip.AddrPort, packet []byte) {
	m.advance(now)
	if l.closed || l.fault != nil {
		return
	}
	m.Stats.Down += uint64(len(packet))
	if !l.committed && !m.mayCommit(l) {
		return
	}
	payload := l.wire.Receive(now, from, packet)
	if payload == nil || l.conn == nil {
		return
	}
	m.heardAt = now
	payload, err := l.compact.Unpack(payload)
	if err != nil {
		l.fault = protocol.Refuse(protocol.Invalid, err.Error())
		return
	}
	if m.Tap != nil {
		m.Tap.Arrived(payload)
	}
	err = m.Session.Receive(now, l.conn, payload)
	if err != nil {
		l.fault = protocol.Refuse(protocol.Invalid, err.Error())
	}
	if m.Tap != nil {
		m.Tap.Taken(err)
	}
}

// Break says that a line's socket is of no further use.
func (m *Machine) Break(l *Line, err error) {
	l.fault = protocol.Refuse(protocol.Unavailable, "the socket failed: "+err.Error())
}

// Step sends what is due, and returns when to call it again. Once the session has a Refusal, it
// closes every socket.
func (m *Machine) Step(now time.Duration) (next time.Duration) {
	m.advance(now)
	if m.Session.Refusal() == nil {
		m.drop(m.failed)
		m.adopt()
		m.recover()
		m.giveUp()
	}
	if m.Session.Refusal() != nil {
		m.drop(func(*Line) bool { return true })
	}
	next = now + maxStep
	for _, l := range m.lines {
		if l.conn == nil && l.wire.State() == netcode.Connected && m.wanted(l) {
			l.conn, l.since, l.compact = m.Session.Open(now, m.sender(l)), now, compact.Unpacker{}
		}
		if l.conn != nil {
			next = min(next, m.Session.Flush(now, l.conn))
		}
		if l.committed || m.wanted(l) {
			next = min(next, l.wire.Update(now))
		}
	}
	if m.Session.Refusal() != nil { // Flush has found that the game has failed
		m.drop(func(*Line) bool { return true })
	}
	if m.StepMesh != nil {
		next = min(next, m.StepMesh(now))
	}
	return next
}

func (m *Machine) sender(l *Line) func([]byte) {
	send := func(payload []byte) { l.wire.Send(m.now, l.compact.Up(payload)) }
	if m.Tap != nil {
		return m.Tap.Sender(send)
	}
	return send
}

func (m *Machine) drop(which func(*Line) bool) {
	m.lines = slices.DeleteFunc(m.lines, func(l *Line) bool {
		if l.closed = which(l); l.closed {
			l.wire.Close()
			l.socket.Close()
			if l == m.active {
				m.active = nil
			}
		}
		return l.closed
	})
}

func (m *Machine) failed(l *Line) bool {
	switch state := l.wire.State(); {
	case l.fault != nil:
		m.fault = l.fault
	case state == netcode.Denied || l.conn != nil && l.conn.Refused():
		m.fault = protocol.Refuse(protocol.Full, "no node has room for another player")
	case state == netcode.Disconnected:
		m.fault = protocol.Refuse(protocol.Unavailable, fmt.Sprintf("the node at %v closed the connection", l.wire.Server()))
		if m.redial(l) {
			return false
		}
	case state == netcode.TimedOut:
		m.fault = protocol.Refuse(protocol.Unavailable, fmt.Sprintf("the node at %v fell silent", l.wire.Server()))
		return !m.redial(l)
	default:
		return false
	}
	if l != m.active {
		m.recovery.retryAt = m.now + retryAfter
	}
	return true
}

// redial uses the last token again, on other nodes. A gateway that goes before its Welcome has taken no action, and may
// have left no spare token.
func (m *Machine) redial(l *Line) bool {
	again := l != m.active && !m.haveSpare() && l.wire.Retry(m.now)
	if again {
		l.conn, l.committed, l.since = nil, false, m.now
	}
	return again
}

// adopt follows the session to the line that was welcomed last, and closes those that it replaces.
func (m *Machine) adopt() {
	link := m.Session.Active()
	if link == m.adopted {
		return
	}
	if m.active != nil && !m.recovery.moving {
		m.rememberMove()
	}
	m.drop(func(l *Line) bool { return l.conn != nil && l.conn != link })
	i := slices.IndexFunc(m.lines, func(l *Line) bool { return l.conn == link })
	if i < 0 {
		return // its Welcome was of no use
	}
	m.active = m.lines[i]
	if m.Welcomed() {
		m.Stats.Reconnects++
	}
	if m.recovery.moving && m.gateway == m.active.wire.Server() {
		m.recovery.retryAt = m.now + retryAfter // there is nowhere else to go yet
	}
	m.adopted, m.gateway, m.recovery.moving, m.recovery.unhealthyAt = link, m.active.wire.Server(), false, m.now
}

func (m *Machine) giveUp() {
	switch {
	case len(m.lines) == 0 && !m.haveSpare():
		m.Session.Abandon(m.now, m.fault)
	case !m.Welcomed() && m.now >= m.expireAt && len(m.lines) > 0 && !m.lines[0].committed:
		m.Session.Abandon(m.now, protocol.Refuse(protocol.Expired, "the connect token has expired; ask the backend for another"))
	case m.now-m.heardAt > protocol.SeatHold && m.now >= m.recovery.decideAt:
		m.Session.Abandon(m.now, protocol.Refuse(protocol.Unavailable, fmt.Sprintf("no node has answered for %v", protocol.SeatHold)))
	}
}
