package node

import (
	"testing"
	"time"
)

// NATS stops counting subscriptions at the first that match, which may be the node's own.
func TestAZoneIsHeardByAWildcardSubscriberBesideItsOwnNode(t *testing.T) {
	n := startAlone(t)
	b, backend := newBus(n.store, &n.env), sure(n.store.Dial())
	defer b.subscribe("tickmesh.state.m.main", func([]byte) {})()
	_, heard := b.Publisher("m")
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
