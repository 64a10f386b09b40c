package gateway_test

import (
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestOnANodeWithTooMuchQueuedOnlyAPlayerWhoFallsBehindIsClosed(t *testing.T) {
	const share = 10_000
	p := newProbe(t, meadow{cosmetic: 1}, api.Settings{})
	p.peer.Ration(share)
	if p.run(50); p.peer.Done() {
		t.Fatal("a player who keeps up is closed")
	}
	for !p.peer.Done() {
		p.step()
	}
	if held := p.peer.Backlog(); held <= share || held > share+4100 {
		t.Errorf("it is closed with %d bytes queued", held)
	}
}

func TestOnANodeWithTooMuchQueuedAWelcomeWaits(t *testing.T) {
	p := newProbe(t, meadow{}, api.Settings{})
	p.peer = gateway.NewPlayerConn(protocol.Pass{Match: "m", Ticket: 1}, p, 0)
	p.up, p.attaches = pb.Up{Hello: &pb.Hello{Version: protocol.Version, Session: 2}}, 0
	p.peer.Ration(10)
	p.send()
	p.peer.Attached(0, p.answer)
	p.run(50)
	if p.up.Received > 0 || p.attaches != 1 || p.peer.Done() {
		t.Fatalf("%d bytes are sent, after %d attaches", p.up.Received, p.attaches)
	}
	p.peer.Ration(0)
	p.send()
	if p.peer.Attached(p.now, p.answer); p.attaches != 2 || p.up.Received == 0 {
		t.Error("no Welcome comes once there is room")
	}
}
