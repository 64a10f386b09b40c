package bots

import (
	"net/netip"

	"github.com/tickmesh/tickmesh/internal/transport/connection"
	"github.com/tickmesh/tickmesh/internal/transport/udp"
)

// ownSockets gives each bot a socket, as a real player has.
type ownSockets struct{ *udp.Group }

func newOwnSockets() (sockets, error) {
	group, err := udp.NewGroup()
	return ownSockets{group}, err
}

func (s ownSockets) open(receive func(netip.AddrPort, []byte)) (connection.Socket, error) {
	return s.Open(receive)
}

func (ownSockets) Flush() {}
