package udp

import (
	"net/netip"
	"testing"
)

func TestSockaddr(t *testing.T) {
	for _, c := range []struct {
		addr, want string
		ipv6       bool
	}{
		{"127.0.0.1:258", "127.0.0.1:258", false},
		{"127.0.0.1:258", "[::ffff:127.0.0.1]:258", true},
		{"[fe80::1%3]:258", "[fe80::1%3]:258", true},
	} {
		var s sockaddr
		s.set(netip.MustParseAddrPort(c.addr), c.ipv6)
		if s.get().String() != c.want {
			t.Errorf("%s came back as %v, want %s", c.addr, s.get(), c.want)
		}
	}
}

func TestBatchesAllocateNothing(t *testing.T) {
	s := open(t, loopback, newDriver)
	if n := testing.AllocsPerRun(20, func() { loop(t, s) }); n != 0 {
		t.Errorf("%v allocations for a batch", n)
	}
}
