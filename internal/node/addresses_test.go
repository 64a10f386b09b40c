package node

import (
	"net/netip"
	"testing"
)

// It leaves out resolvePublic, which would look names up.
func FuzzAddress(f *testing.F) {
	for _, address := range []string{"a.example:7450", "[::1]", "localhost", "[::ffff:0.0.0.0]:1", "[::%eth0]:7450", "224.0.0.1:7450", "10.0.0.1:0"} {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		seed, public := checkSeed(address), checkHostPort(address)
		if public == nil && seed != nil {
			t.Errorf("%q is an address, and no seed: %v", address, seed)
		}
		if to, err := netip.ParseAddrPort(address); err == nil && public == nil {
			if ip := to.Addr().WithZone("").Unmap(); ip.IsUnspecified() || ip.IsMulticast() || to.Port() == 0 {
				t.Errorf("nothing can be sent to %q", address)
			}
		}
	})
}
