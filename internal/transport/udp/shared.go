package udp

import (
	"errors"
	"net/netip"
	"runtime"
)

// ListenShared opens a socket that has every IPv4 address of loopback, on a free port. A server knows a
// client by its address, so any number of clients on the server's machine can share one, and its batches:
// each uses QueueFrom with an address in 127.0.0.0/8. Except on Linux, the error is errors.ErrUnsupported.
func ListenShared() (*Socket, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.ErrUnsupported
	}
	return Listen(netip.AddrPortFrom(netip.IPv4Unspecified(), 0))
}
