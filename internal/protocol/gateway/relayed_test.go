package gateway_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A returner is a player of the zone east, who is back after the match has ended there.
type returner struct {
	*seat
	asked  *pb.Attach
	stream []byte
}

func (r *returner) Attach(_ string, a *pb.Attach) { r.asked = a }

func (r *returner) ToPlayer(payload []byte) {
	r.seat.ToPlayer(payload)
	r.stream = append(r.stream, r.down.Data...)
}

func (r *returner) wait(d time.Duration) (told bool) {
	for end := r.now + d; r.now < end; r.now += 50 * time.Millisecond {
		r.send()
	}
	return bytes.Contains(r.stream, []byte("all over"))
}

func newReturner() *returner {
	r := &returner{seat: &seat{table: new(table)}}
	r.up.Hello = &pb.Hello{Version: protocol.Version, Session: 1, Resumed: true, Zone: "east", Heard: []uint64{0, 0}}
	r.peer = gateway.NewPlayerConn(protocol.Pass{Match: "m", Ticket: 1, Zone: "east"}, r, 0)
	r.send()
	r.peer.Attached(0, &pb.Attached{Id: r.asked.Id, Refusal: protocol.Refuse(protocol.Ended, "all over")})
	return r
}

func TestTheEndWaitsAMinuteForTheMainZone(t *testing.T) {
	r := newReturner()
	if r.wait(time.Minute) || !r.asked.Relay {
		t.Errorf("the player is told early, and the gateway has asked %v", r.asked)
	}
	if !r.wait(time.Second) {
		t.Error("the player is not told")
	}
}

func TestTheEndDoesNotWaitForAMainZoneOfTheLastRelease(t *testing.T) {
	r := newReturner()
	r.peer.Attached(0, &pb.Attached{Id: r.asked.Id, Welcome: &pb.Welcome{}}) // it takes the gateway for a spectator's
	if !r.wait(0) {
		t.Error("the player is not told")
	}
}

// Its gateway has had no Welcome, and so cannot tell which events in the main zone's frames are for this player.
func TestAPlayerWhoReturnsAtTheEndGetsTheLastEventsFromTheMainZone(t *testing.T) {
	r := newReturner()
	zones := []string{protocol.MainZone, "east"}
	r.peer.Attached(0, &pb.Attached{Id: r.asked.Id, Relayed: &pb.Relayed{Zones: zones}, LastEvent: 1})
	own := &pb.Event{Seq: 2, Kind: "prize", Player: "ann", To: &pb.Audience{Visitors: []uint32{1}}}
	r.peer.Frame(0, &gateway.DecodedFrame{Frame: &pb.Frame{LastEvent: 3, Events: []*pb.Event{own, {Seq: 3, Kind: protocol.EventEnded}}}})
	if r.wait(0) {
		t.Fatal("the player is told of the end before its last event")
	}
	r.peer.Attached(0, &pb.Attached{Id: r.asked.Id, Relayed: &pb.Relayed{Zones: zones, Events: []*pb.Event{own}}, LastEvent: 3, Over: true})
	if !r.wait(0) || !bytes.Contains(r.stream, []byte("prize")) {
		t.Errorf("the player gets %q", r.stream)
	}
}
