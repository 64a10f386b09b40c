package bots

import (
	"errors"
	"net/netip"
	"time"

	"github.com/tickmesh/tickmesh/internal/transport/connection"
	"github.com/tickmesh/tickmesh/internal/transport/udp"
)

// sockets carries the packets of a swarm's bots. All but Wait is called under the swarm's lock.
type sockets interface {
	open(receive func(from netip.AddrPort, packet []byte)) (connection.Socket, error)
	Drain()
	Flush()
	Wait(time.Duration)
	Interrupt()
	Close() error
}

// sharedSocket gives each bot an address of loopback, on one socket. Waking up and system calls are most of what a
// client costs, and here the bots share them.
type sharedSocket struct {
	*udp.Socket
	receivers map[netip.Addr]func(netip.AddrPort, []byte)
	last      netip.Addr // that was given out; none is given twice
}

func newSharedSocket() (sockets, error) {
	socket, err := udp.ListenShared()
	return &sharedSocket{socket, map[netip.Addr]func(netip.AddrPort, []byte){}, netip.MustParseAddr("127.1.0.0")}, err
}

func (s *sharedSocket) open(receive func(netip.AddrPort, []byte)) (connection.Socket, error) {
	s.last = s.last.Next()
	if !s.last.IsLoopback() {
		return nil, errors.New("the bots have used every address of loopback")
	}
	s.receivers[s.last] = receive
	return &sharedAddress{s, s.last}, nil
}

func (s *sharedSocket) Drain() {
	s.Socket.Drain(func(from netip.AddrPort, packet []byte) {
		if receive := s.receivers[s.Destination()]; receive != nil {
			receive(from, packet)
		}
	})
}

type sharedAddress struct {
	socket *sharedSocket
	addr   netip.Addr
}

func (a *sharedAddress) Send(to netip.AddrPort, packet []byte) {
	a.socket.QueueFrom(a.addr, to, packet)
}
func (a *sharedAddress) Close() { delete(a.socket.receivers, a.addr) }
