package udp

import (
	"net/netip"
	"testing"
	"time"
)

func TestASharedSocketIsManyClientsAndAllocatesNothing(t *testing.T) {
	server, err := Listen(netip.MustParseAddrPort("127.0.0.1:0"))
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	crowd, err := ListenShared()
	if err != nil {
		t.Fatal(err)
	}
	defer crowd.Close()
	const clients = batchSize + 6
	packet, answered, limit := make([]byte, 1), 0, time.Now().Add(time.Minute)
	addr := func(client byte) netip.Addr { return netip.AddrFrom4([4]byte{127, 1, 0, client + 1}) }
	echo := func(from netip.AddrPort, p []byte) {
		server.Queue(from, p)
		if from.Addr() != addr(p[0]) {
			t.Errorf("client %d came from %v", p[0], from)
		}
	}
	count := func(from netip.AddrPort, p []byte) {
		answered++
		if from != server.Addr() || crowd.Destination() != addr(p[0]) {
			t.Errorf("the answer for client %d went from %v to %v", p[0], from, crowd.Destination())
		}
	}
	allocations := testing.AllocsPerRun(20, func() {
		for packet[0] = 0; packet[0] < clients; packet[0]++ {
			crowd.QueueFrom(addr(packet[0]), server.Addr(), packet)
		}
		crowd.Flush()
		for answered = 0; answered < clients; crowd.Drain(count) {
			if time.Now().After(limit) {
				t.Fatalf("%d of %d were answered", answered, clients)
			}
			server.Drain(echo)
			server.Flush()
			crowd.Wait(time.Millisecond)
		}
	})
	if allocations != 0 {
		t.Errorf("a round allocates %v times", allocations)
	}
}
