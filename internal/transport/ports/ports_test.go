package ports

import (
	"net"
	"testing"
)

// Of so many ports drawn at random, some would coincide.
func TestAPortIsFreeAndReservedOnce(t *testing.T) {
	seen := map[string]bool{}
	for range 2 {
		ports, release, err := Reserve(300)
		if err != nil {
			t.Fatal(err)
		}
		defer release()
		for _, port := range ports {
			if err := try(net.Listen("tcp", "127.0.0.1:"+port)); err != nil || seen[port] {
				t.Fatalf("port %s: given before: %t, %v", port, seen[port], err)
			}
			seen[port] = true
		}
	}
}
