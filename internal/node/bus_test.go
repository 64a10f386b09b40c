package node

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/runtime/bus"
)

// NATS stops counting subscriptions at the first that match, which may be the node's own.
func TestAZoneIsHeardByAWildcardSubscriberBesideItsOwnNode(t *testing.T) {
	n := startAlone(t)
	conn, backend := bus.NewNATS(n.store.Conn(), n.store.Subscribers), sure(n.store.Dial())
	defer conn.Subscribe("tickmesh.state.m.main", bus.Limit{Messages: 1, Bytes: 1}, func([]byte) {})()
	heard := conn.Interest("tickmesh.state.m.main")
	for subject, want := range map[string]bool{"m.main": true, "m.*": true, "*.main": true, "*.*": true, ">": true, "other.*": false, "*.other": false} {
		sub := sure(backend.SubscribeSync("tickmesh.state." + subject))
		if err := backend.FlushTimeout(time.Minute); err != nil || heard() != want {
			t.Errorf("with a subscriber of %s: heard is not %t (%v)", subject, want, err)
		}
		if err := sub.Unsubscribe(); err != nil {
			t.Fatal(err)
		}
	}
}
