package udp

import (
	"net/netip"
	"testing"
)

// Linux gives loopback all of 127.0.0.0/8, and would itself answer from 127.0.0.1.
func TestAReplyLeavesFromTheAddressThatWasCalled(t *testing.T) {
	eachDriver(t, func(t *testing.T, d opener) {
		for _, test := range []struct{ bind, client, called string }{
			{"0.0.0.0:0", "127.0.0.1:0", "127.0.0.2"},
			{"[::]:0", "127.0.0.1:0", "127.0.0.2"},
			{"[::]:0", "[::1]:0", "::1"},
		} {
			open(t, loopback6, d) // which skips without IPv6
			server, client := open(t, netip.MustParseAddrPort(test.bind), d), open(t, netip.MustParseAddrPort(test.client), d)
			called := netip.AddrPortFrom(netip.MustParseAddr(test.called), server.Addr().Port())
			client.Queue(called, []byte{1})
			client.Flush()
			drainUntil(t, server, func(from netip.AddrPort, packet []byte) {
				if server.Destination() != called.Addr() || server.Arrived().IsZero() {
					t.Errorf("%+v: it came to %v, at %v", test, server.Destination(), server.Arrived())
				}
				server.QueueFrom(server.Destination(), from, packet)
				server.Flush()
			}, func() bool { return server.Counters().PacketsIn > 0 })
			drainUntil(t, client, func(from netip.AddrPort, _ []byte) {
				if from != called {
					t.Errorf("%+v: the reply is from %v", test, from)
				}
			}, func() bool { return client.Counters().PacketsIn > 0 })
		}
	})
}
