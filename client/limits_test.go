package client

import (
	"testing"

	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestTheCallsThatMayWait(t *testing.T) {
	n := newNotices(Options{OnEvent: func(Event) {}})
	n.running = true // as if a call had not returned
	tell, m := n.hooks().Event, &connection.Machine{Session: player.NewSession(nil, 1, player.Hooks{})}
	for range 1024 + 1 {
		tell(&pb.Event{})
	}
	cosmetic := len(n.queue)
	for seq := uint64(1); m.Session.Refusal() == nil && seq < 20_000; seq++ {
		tell(&pb.Event{Seq: seq})
		n.check(m, 0)
	}
	if cosmetic != 1024 || len(n.queue) != 16_384+1 {
		t.Errorf("%d cosmetic events wait, and the client ends at call %d", cosmetic, len(n.queue))
	}
}
