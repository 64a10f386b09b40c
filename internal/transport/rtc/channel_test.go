package rtc

import (
	"net/netip"
	"testing"
)

func TestALinkTakes32ReachableRemotes(t *testing.T) {
	c := &channel{outward: true, usable: func(a netip.Addr) bool { return !a.IsLoopback() }}
	for _, host := range []string{"127.0.0.1", "224.0.0.1", "169.254.0.1", "fe80::1"} {
		if c.admit(netip.MustParseAddr(host)) {
			t.Errorf("%s is admitted", host)
		}
	}
	for i := range 40 {
		if got := c.admit(netip.MustParseAddr("192.0.2.1")); got != (i < 32) {
			t.Errorf("candidate %d is admitted: %v", i+1, got)
		}
	}
}
