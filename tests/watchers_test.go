package tests

import (
	"fmt"
	"testing"

	"github.com/tickmesh/tickmesh/internal/node"
)

// A zone makes no entities while nobody needs them, and every kind of spectator does.
func TestASpectatorAloneMakesAZoneShowItsEntities(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{})
	for _, delay := range []string{"0s", "100ms"} {
		r.create(delay, "arena", quick)
		r.connect(r.join(delay, "ann"), loopback)
		r.spectate(fmt.Sprintf(`{"id": %q, "delay": %[1]q}`, delay), func() {}, func(p *player) bool { return len(p.View(nil)) > 0 })
	}
}
