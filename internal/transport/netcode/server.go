package netcode

import (
	"crypto/cipher"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// ServerConfig is what a server needs. Every field is required.
type ServerConfig struct {
	Key        Key
	ProtocolID uint64
	// Addr is the public address, which a token must list.
	Addr       netip.AddrPort
	MaxClients int
	// Decline, if set, is asked before a connection opens, with the servers that its token lists. A client that is
	// declined is denied, and so tries the others. It is called from every goroutine that calls [Server.Redeem].
	Decline func(userData [UserDataSize]byte, servers []netip.AddrPort) bool
	// Rand is read once, by NewServer. Outside tests it is crypto/rand.Reader.
	Rand io.Reader
	// Send puts a packet on the network, and must not keep it. It is called
	// from every goroutine that calls [Conn.Send]. from is what Receive was
	// given as to, with the client's request.
	Send func(from netip.Addr, to netip.AddrPort, packet []byte)
}

// Server accepts connections. One goroutine calls its methods.
type Server struct {
	config     ServerConfig
	tokens     cipher.AEAD
	challenges cipher.AEAD
	scratch    scratch
	localAddr  netip.Addr // by the packet that is being received

	sequence          uint64 // of packets outside a connection
	challengeSequence uint64

	conns       map[netip.AddrPort]*Conn
	clientIDs   map[uint64]struct{}
	byIndex     []*Conn // nil where the index is free. Sweeps go in this order, so a simulation repeats.
	freeIndexes []uint32

	handshakes map[netip.AddrPort]*handshake
	usedMu     sync.Mutex // Redeem shares used
	used       map[tokenID]tokenUse

	forgotAt time.Duration

	unsent atomic.Uint64
}

// NewServer returns a server without clients.
func NewServer(config ServerConfig) (*Server, error) {
	switch {
	case !config.Addr.IsValid():
		return nil, errors.New("netcode server needs a public address")
	case config.MaxClients < 1 || config.MaxClients > math.MaxInt32:
		return nil, fmt.Errorf("netcode server has a limit of %d clients, want 1 to %d", config.MaxClients, math.MaxInt32)
	case config.Rand == nil || config.Send == nil:
		return nil, errors.New("netcode server needs Rand and Send")
	}
	var random [keySize + 8]byte
	if _, err := io.ReadFull(config.Rand, random[:]); err != nil {
		return nil, fmt.Errorf("netcode server: read random bytes: %w", err)
	}
	config.Addr = canonical(config.Addr)
	return &Server{
		config:     config,
		tokens:     tokenCipher(config.Key),
		challenges: packetCipher(Key(random[:keySize])),
		sequence:   1<<63 | le.Uint64(random[keySize:])>>2,
		conns:      map[netip.AddrPort]*Conn{},
		clientIDs:  map[uint64]struct{}{},
		handshakes: map[netip.AddrPort]*handshake{},
		used:       map[tokenID]tokenUse{},
	}, nil
}

// Receive takes one packet, which it overwrites. The wall clock is used only
// to judge a token's expiry. to is the address of this machine that the packet
// came to, if it has several.
func (s *Server) Receive(now time.Duration, wall time.Time, from netip.AddrPort, to netip.Addr, packet []byte) Event {
	s.localAddr = to
	from = netip.AddrPortFrom(from.Addr().Unmap(), from.Port())
	c := s.conns[from]
	e := s.dispatch(now, wall, from, c, packet)
	if e.Kind == Dropped {
		e.Conn = c
	}
	return e
}

func (s *Server) dispatch(now time.Duration, wall time.Time, from netip.AddrPort, c *Conn, packet []byte) Event {
	if len(packet) == requestSize && packet[0] == byte(packetRequest) {
		return s.request(now, wall, from, packet)
	}
	p, reason := split(packet)
	switch {
	case reason != notDropped:
		return drop(reason)
	case p.kind() == packetChallenge || p.kind() == packetDenied:
		return drop(Malformed)
	case p.kind() == packetResponse:
		return s.response(now, from, p)
	case c == nil || c.closed.Load():
		return drop(Stranger)
	}
	body, reason := c.in.open(&s.scratch, p, &c.window)
	if reason != notDropped {
		return drop(reason)
	}
	if p.kind() == packetDisconnect {
		s.remove(c)
		return Event{Kind: Disconnected, Conn: c}
	}
	c.heard = now
	c.confirmed.Store(true)
	if p.kind() == packetKeepAlive {
		return Event{}
	}
	return Event{Kind: Payload, Conn: c, Payload: body}
}

// Sweep sends keep-alives, and ends the connections that timed out or were
// closed, calling gone for each. Call it about ten times a second. Every
// connection ends once: here, or in a Disconnected event.
func (s *Server) Sweep(now time.Duration, wall time.Time, gone func(*Conn)) {
	for _, c := range s.byIndex {
		switch {
		case c == nil:
		case c.closed.Load():
			s.disconnect(c)
			gone(c)
		case c.timeout > 0 && now-c.heard >= c.timeout:
			s.remove(c)
			gone(c)
		default:
			c.keepAliveIfIdle(now)
		}
	}
	s.forget(now, wall)
}

// DisconnectAll says goodbye to every client at once, and calls gone for each.
func (s *Server) DisconnectAll(gone func(*Conn)) {
	for _, c := range s.byIndex {
		if c != nil {
			s.disconnect(c)
			gone(c)
		}
	}
}

// Len returns the number of connections.
func (s *Server) Len() int { return len(s.conns) }

// Unsent counts the payloads that [Conn.Send] refused for their size, which is
// a bug in the caller. It is safe from any goroutine.
func (s *Server) Unsent() uint64 { return s.unsent.Load() }

func (s *Server) add(c *Conn) {
	c.index = uint32(len(s.conns))
	if last := len(s.freeIndexes) - 1; last >= 0 {
		c.index, s.freeIndexes = s.freeIndexes[last], s.freeIndexes[:last]
	} else {
		s.byIndex = append(s.byIndex, nil)
	}
	s.conns[c.Addr], s.byIndex[c.index] = c, c
	s.clientIDs[c.ClientID] = struct{}{}
}

func (s *Server) disconnect(c *Conn) {
	s.remove(c)
	for range disconnectCopies {
		c.send(packetDisconnect, nil)
	}
}

func (s *Server) remove(c *Conn) {
	c.Close()
	delete(s.conns, c.Addr)
	delete(s.clientIDs, c.ClientID)
	s.byIndex[c.index], s.freeIndexes = nil, append(s.freeIndexes, c.index)
}
