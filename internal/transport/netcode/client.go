package netcode

import (
	"bytes"
	"net/netip"
	"slices"
	"time"
)

const (
	defaultPatience = time.Second
	// minResponsePatience is longer than any playable round trip. A server that
	// is answered opens a connection, so it is not left in haste.
	minResponsePatience = time.Second
)

// ClientConfig is what a client needs besides its token.
type ClientConfig struct {
	// Send puts a packet on the network, and must not keep it.
	Send func(to netip.AddrPort, packet []byte)
	// Patience is how long to try one server before the next; a second if zero.
	// The client goes round the list until its caller gives up.
	Patience time.Duration
}

// candidate is one server of the token.
type candidate struct {
	addr      netip.AddrPort
	challenge []byte // to answer, when it is this server's turn
	answered  bool   // so it may hold a connection
	denied    bool
	spent     bool // it has been answered at some time
}

// Client is one connection, made with one token. It is not safe for concurrent
// use, and leaves the token's expiry to its caller.
type Client struct {
	config  ClientConfig
	request []byte
	timeout time.Duration
	in, out channel
	scratch scratch

	state   State
	servers []candidate
	current int

	sequence uint64
	window   window
	earlier  []uint64      // the shares of sequence numbers that earlier connections have had
	turnEnds time.Duration // for the current server, while connecting
	sendAt   time.Duration // the next handshake packet or keep-alive
	heard    time.Duration
	unsent   uint64
}

// NewClient returns a client that begins to connect at its first Update. The
// token comes from ParseToken, and must not be given to another client.
func NewClient(token *Token, config ClientConfig, now time.Duration) *Client {
	if config.Patience <= 0 {
		config.Patience = defaultPatience
	}
	c := &Client{
		state:   Connecting,
		config:  config,
		request: token.request(),
		timeout: token.Timeout,
		in:      newChannel(token.fromServer, token.ProtocolID),
		out:     newChannel(token.toServer, token.ProtocolID),
	}
	for _, addr := range token.Servers {
		if c.find(addr) < 0 {
			c.servers = append(c.servers, candidate{addr: canonical(addr)})
		}
	}
	c.turnTo(now, 0)
	return c
}

// State returns where the client stands.
func (c *Client) State() State { return c.state }

// Server returns the server that the client is connected to, or is trying.
func (c *Client) Server() netip.AddrPort { return c.servers[c.current].addr }

// Unsent counts the payloads that Send refused for their size.
func (c *Client) Unsent() uint64 { return c.unsent }

// Update sends what is due, and returns the time, on the clock of now, by which
// to call it again.
func (c *Client) Update(now time.Duration) (next time.Duration) {
	switch c.state {
	case Connecting:
		if now >= c.turnEnds {
			c.nextServer(now)
		}
		if now >= c.sendAt {
			c.sendHandshake(now)
		}
		return min(c.sendAt, c.turnEnds)
	case Connected:
		if c.timeout > 0 && now-c.heard >= c.timeout {
			c.state = TimedOut
			break
		}
		if now >= c.sendAt {
			c.keepAlive(now)
		}
		return c.sendAt
	}
	return now + time.Hour
}

// Send sends a payload of 1 to MaxPayload bytes, if the client is connected.
func (c *Client) Send(now time.Duration, payload []byte) {
	if !packetPayload.fits(len(payload)) {
		c.unsent++
	} else if c.state == Connected {
		c.sendAt = now + resendEvery
		c.send(c.Server(), packetPayload, payload)
	}
}

// Retry has a client whose connection has ended try the servers of its token that it has never answered, and reports
// whether there are any. Its sequence goes on, so no nonce repeats, and what the last server sent cannot be replayed to it.
// What it has sent itself could be replayed to the next, so that must be harmless.
func (c *Client) Retry(now time.Duration) bool {
	rest := slices.DeleteFunc(slices.Clone(c.servers), func(s candidate) bool { return s.spent })
	if c.state != TimedOut && c.state != Disconnected || len(rest) == 0 {
		return false
	}
	for i := range rest {
		rest[i] = candidate{addr: rest[i].addr}
	}
	c.earlier = append(c.earlier, c.window.newest/sequenceShare)
	c.state, c.servers, c.window = Connecting, rest, window{}
	c.turnTo(now, 0)
	return true
}

// Close says goodbye to every server that may hold a connection.
func (c *Client) Close() {
	if c.state != Connecting && c.state != Connected {
		return
	}
	c.state = Disconnected
	for i := range c.servers {
		c.leave(i)
	}
}

// Receive takes one packet, which it overwrites. It returns the payload, as
// part of the packet, or nil.
func (c *Client) Receive(now time.Duration, from netip.AddrPort, packet []byte) (payload []byte) {
	i := c.find(from)
	p, reason := split(packet)
	if i < 0 || reason != notDropped || slices.Contains(c.earlier, p.sequence/sequenceShare) {
		return nil
	}
	if c.state == Connecting {
		c.handshake(now, i, p)
		return nil
	}
	if c.state != Connected || i != c.current || p.kind() < packetKeepAlive {
		return nil
	}
	body, reason := c.in.open(&c.scratch, p, &c.window)
	if reason != notDropped {
		return nil
	}
	c.heard = now
	switch p.kind() {
	case packetPayload:
		return body
	case packetDisconnect:
		c.state = Disconnected
	}
	return nil
}

// handshake takes a packet from any server of the token, however late.
func (c *Client) handshake(now time.Duration, i int, p sealed) {
	server := &c.servers[i]
	if kind := p.kind(); kind != packetDenied && kind != packetChallenge && (kind != packetKeepAlive || !server.answered) {
		return
	}
	body, reason := c.in.open(&c.scratch, p, &c.window)
	if reason != notDropped {
		return
	}
	switch p.kind() {
	case packetChallenge:
		// One server is answered at a time, or a player would be connected
		// twice. Another's challenge waits for its turn.
		busy := c.servers[c.current].challenge != nil
		server.challenge, server.denied = bytes.Clone(body), false
		if !busy {
			c.turnTo(now, i)
			c.sendHandshake(now)
		}
	case packetDenied:
		server.challenge, server.denied = nil, true
		if !slices.ContainsFunc(c.servers, func(s candidate) bool { return !s.denied }) {
			c.state = Denied
		} else if i == c.current {
			c.nextServer(now)
			c.sendHandshake(now)
		}
	case packetKeepAlive:
		c.state, c.current, c.heard = Connected, i, now
		c.keepAlive(now)
		for other := range c.servers {
			if other != i {
				c.leave(other)
			}
		}
	}
}

// nextServer gives the turn to a server whose challenge is waiting, or else to the
// next. The current one starts over with a request when its turn comes again,
// as it may have forgotten its challenge.
func (c *Client) nextServer(now time.Duration) {
	c.servers[c.current].challenge = nil
	next := slices.IndexFunc(c.servers, func(s candidate) bool { return s.challenge != nil })
	if next < 0 {
		next = (c.current + 1) % len(c.servers)
	}
	c.turnTo(now, next)
}

func (c *Client) turnTo(now time.Duration, i int) {
	patience := c.config.Patience
	if c.servers[i].challenge != nil {
		patience = max(patience, minResponsePatience)
	}
	c.current, c.sendAt, c.turnEnds = i, now, now+patience
}

// sendHandshake sends the current server a request, or the response to its challenge.
func (c *Client) sendHandshake(now time.Duration) {
	c.sendAt = now + resendEvery
	server := &c.servers[c.current]
	if server.challenge == nil {
		// Send gets a copy, as a server in the same process decrypts in place.
		c.config.Send(server.addr, append(c.scratch.packet[:0], c.request...))
		return
	}
	server.answered, server.spent = true, true
	c.send(server.addr, packetResponse, server.challenge)
}

func (c *Client) keepAlive(now time.Duration) {
	c.sendAt = now + resendEvery
	c.send(c.Server(), packetKeepAlive, make([]byte, keepAliveSize))
}

func (c *Client) leave(i int) {
	if server := &c.servers[i]; server.answered {
		server.answered = false
		for range disconnectCopies {
			c.send(server.addr, packetDisconnect, nil)
		}
	}
}

func (c *Client) send(to netip.AddrPort, kind packetType, body []byte) {
	c.sequence++
	c.config.Send(to, c.out.seal(&c.scratch, kind, c.sequence-1, body))
}

func (c *Client) find(addr netip.AddrPort) int {
	addr = canonical(addr)
	return slices.IndexFunc(c.servers, func(s candidate) bool { return s.addr == addr })
}
