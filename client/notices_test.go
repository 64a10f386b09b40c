package client

import (
	"testing"

	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestASlowReaderLosesOnlyCosmeticEventsAndThenItsClient(t *testing.T) {
	release := make(chan struct{})
	var key, cosmetic uint64
	n := newNotices(Options{OnEvent: func(e Event) {
		<-release
		if !e.Key {
			cosmetic++
		} else if key++; e.Seq != key {
			t.Errorf("key event %d came as number %d", e.Seq, key)
		}
	}})
	hooks, m := n.hooks(), &connection.Machine{Session: player.NewSession(nil, 1, player.Hooks{})}
	var sent uint64
	for m.Session.Refusal() == nil && sent < 2*maxNotices {
		sent++
		hooks.Event(&pb.Event{Seq: sent})
		hooks.Event(&pb.Event{})
		n.check(m, 0)
	}
	n.end()
	close(release)
	<-n.done
	if reason := m.Session.Refusal().GetReason(); reason != string(Overflow) || key != sent || cosmetic == 0 || cosmetic > maxCosmetic {
		t.Errorf("it ended as %q, with %d of %d key events and %d cosmetic ones", reason, key, sent, cosmetic)
	}
}
