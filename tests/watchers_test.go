package tests

import (
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
)

// A zone makes no entities while nobody needs them, and every kind of spectator does.
func TestASpectatorAloneMakesAZoneShowItsEntities(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{})
	for _, delay := range []string{"0s", "100ms"} {
		r.create(delay, "arena", quick)
		r.connect(r.join(delay, "ann"), loopback)
		watcher := r.connect(parse[api.Seat](r, r.request("match.watch", `{"id": %q, "delay": %[1]q}`, delay)), loopback)
		r.await("entities, "+delay+" behind", func() bool { return len(watcher.View(nil)) > 0 })
	}
}
