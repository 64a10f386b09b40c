package netcode

import (
	"net/netip"
	"sync/atomic"
	"time"
)

// sequenceShare is how many sequence numbers each server of a token owns. At
// 100 packets a second they last more than a year.
const sequenceShare = 1 << 32

// Conn is a server's connection to one client.
type Conn struct {
	ClientID uint64
	Addr     netip.AddrPort
	// Owner is for the caller; the server never touches it.
	Owner any

	server      *Server
	local       netip.Addr
	in, out     channel
	index       uint32
	timeout     time.Duration
	sequenceEnd uint64

	sequence  atomic.Uint64
	confirmed atomic.Bool // the client knows that it is connected
	closed    atomic.Bool

	// These belong to the goroutine that calls Receive and Sweep.
	window        window
	heard, sentAt time.Duration
	sweptSequence uint64

	UserData [UserDataSize]byte // last, since no packet needs it
}

// Send sends a payload of 1 to MaxPayload bytes, and does not keep it. Any
// other size is counted in [Server.Unsent]. On a connection that has ended it
// does nothing. It is safe from any goroutine.
func (c *Conn) Send(payload []byte) {
	if !packetPayload.fits(len(payload)) {
		c.server.unsent.Add(1)
		return
	}
	if c.closed.Load() {
		return
	}
	if !c.confirmed.Load() {
		c.keepAlive()
	}
	c.send(packetPayload, payload)
}

// Close ends the connection. The next Sweep tells the client, which gives a
// last payload a head start. It is safe from any goroutine, and to repeat.
func (c *Conn) Close() { c.closed.Store(true) }

// WorkingSet lists what Send uses, for a caller that prefetches it.
func (c *Conn) WorkingSet(add func(pointer any)) {
	add(&c.out)
	add(&c.sequence)
	add(&c.Addr)
	add(c.out.aead)
}

func (c *Conn) keepAlive() {
	var body [keepAliveSize]byte
	le.PutUint32(body[:], c.index)
	le.PutUint32(body[4:], uint32(c.server.config.MaxClients))
	c.send(packetKeepAlive, body[:])
}

func (c *Conn) send(kind packetType, body []byte) {
	sequence := c.sequence.Add(1) - 1
	if sequence >= c.sequenceEnd {
		c.Close()
		return
	}
	s := scratches.Get().(*scratch)
	c.server.config.Send(c.local, c.Addr, c.out.seal(s, kind, sequence, body))
	scratches.Put(s)
}

// keepAliveIfIdle sends a keep-alive if the connection has been quiet. Send has no
// clock, so traffic shows as a sequence that has moved.
func (c *Conn) keepAliveIfIdle(now time.Duration) {
	if c.sequence.Load() == c.sweptSequence {
		// A sweep that is a little early must not halve the rate.
		if now-c.sentAt < resendEvery*3/4 {
			return
		}
		c.keepAlive()
	}
	c.sentAt, c.sweptSequence = now, c.sequence.Load()
}
