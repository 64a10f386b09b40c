package mates

import (
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestWhatIsTakenFromAMate(t *testing.T) {
	m, l, at := new(Mesh), new(MateConn), uint32(0)
	l.mate = &mate{Mate: new(pb.Mate), link: l}
	taken := func(now time.Duration, count, size int) int {
		m.Stats.Received = 0
		for range count {
			at++
			message := protocol.Marshal(nil, &pb.Direct{Version: rendezvous.Version, At: at})
			padding := make([]byte, size-len(message)-4) // a field of a later version, with four bytes of head
			if l.Admit(now) {
				m.Receive(now, l, protowire.AppendBytes(protowire.AppendTag(message, 1000, protowire.BytesType), padding))
			}
		}
		return int(m.Stats.Received) / size
	}
	got := [...]int{taken(0, 1, 1101), taken(0, 201, 1100), taken(time.Second/2, 101, 1100)}
	if got != [...]int{0, 199, 100} { // what is refused is charged too
		t.Errorf("of what is too large, of a burst, and half a second later, it takes %v", got)
	}
}

func TestAClientKnowsOf128Mates(t *testing.T) {
	m := new(Mesh)
	for i := range uint32(128 + 1) {
		if known := m.remember(0, &pb.Mate{Visitor: i + 1}, 0) != nil; known != (i < 128) {
			t.Fatalf("mate %d is known: %v", i+1, known)
		}
	}
}

func TestAMateWithoutASeatMovesOnlyItsOwnerlessAvatar(t *testing.T) {
	f := remoteAvatar{entity: 7, reported: reportedPose{serial: 1}}
	owns := func(owner game.Seat) bool {
		return f.owns(&game.Entity{ID: 7, Avatar: true, Owner: owner}, game.Nobody)
	}
	if owns(3) {
		t.Error("it may move another player's avatar")
	}
	f.forgetIfUnseen(5*time.Second, []game.Entity{{ID: 7}})
	f.forgetIfUnseen(5500*time.Millisecond, []game.Entity{{ID: 8}})
	if !owns(game.Nobody) {
		t.Error("it may not move its avatar across a border")
	}
	f.forgetIfUnseen(6*time.Second, []game.Entity{{ID: 8}})
	if owns(game.Nobody) {
		t.Error("it keeps an ID that has been out of sight for a second")
	}
}
