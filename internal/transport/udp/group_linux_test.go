package udp_test

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/transport/udp"
)

func TestEachSocketOfAGroupHasItsOwnPortAndPackets(t *testing.T) {
	server, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	group, err := udp.NewGroup()
	if err != nil {
		t.Fatal(err)
	}
	defer group.Close()
	deadline, addr, answered := time.Now().Add(time.Minute), server.LocalAddr().(*net.UDPAddr).AddrPort(), 0
	_ = server.SetReadDeadline(deadline)
	const clients = 100 // more than one call of epoll_wait returns
	ports := map[uint16]bool{}
	for i := range byte(clients) {
		socket, err := group.Open(func(from netip.AddrPort, packet []byte) {
			if answered++; from != addr || len(packet) != 1 || packet[0] != i {
				t.Errorf("socket %d got %v from %v", i, packet, from)
			}
		})
		if err != nil {
			t.Fatal(err)
		}
		socket.Send(addr, []byte{i})
		packet := make([]byte, 8)
		n, from, err := server.ReadFromUDPAddrPort(packet)
		if err != nil {
			t.Fatal(err)
		}
		ports[from.Port()] = true
		_, _ = server.WriteToUDPAddrPort(make([]byte, udp.MaxPacket+1), from)
		_, _ = server.WriteToUDPAddrPort(packet[:n], from)
	}
	for answered < clients && time.Now().Before(deadline) {
		group.Wait(time.Until(deadline))
		group.Drain()
	}
	if answered != clients || len(ports) != clients {
		t.Errorf("%d answers, to %d ports", answered, len(ports))
	}
	group.Interrupt()
	group.Wait(time.Hour)
}
