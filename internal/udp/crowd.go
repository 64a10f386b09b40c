package udp

import (
	"errors"
	"net/netip"
)

// A Crowd is a socket that has every IPv4 address of loopback. A server knows a client by its
// address, so any number of clients on the server's machine can share one, and its batches.
type Crowd struct {
	*Socket
	sharer sharer
}

type sharer interface {
	shareLoopback() error
	// destination is called from inside drain.
	destination() netip.Addr
}

// ListenCrowd opens a Crowd on a free port. Except on Linux, its error is errors.ErrUnsupported.
func ListenCrowd() (*Crowd, error) {
	s, err := Listen(netip.AddrPortFrom(netip.IPv4Unspecified(), 0))
	if err != nil {
		return nil, err
	}
	c := &Crowd{Socket: s}
	err = errors.ErrUnsupported
	if c.sharer, _ = s.driver.(sharer); c.sharer != nil {
		err = c.sharer.shareLoopback()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return c, nil
}

// QueueFrom is Queue for the client at an address in 127.0.0.0/8.
func (c *Crowd) QueueFrom(from netip.Addr, to netip.AddrPort, packet []byte) {
	c.queue(from, to, packet)
}

// Destination returns the address to which the packet came that Drain is handing over. Call it from
// inside Drain.
func (c *Crowd) Destination() netip.Addr { return c.sharer.destination() }
