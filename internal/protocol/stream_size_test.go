package protocol

import (
	"testing"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestAStreamInPlayIsSmallAndAllocatesNothing(t *testing.T) {
	var s StreamSender
	var r StreamReceiver
	pass := func(u *pb.Update) {
		s.Write(u)
		for offset, piece := s.Fresh(0, MaxPayload); piece != nil; offset, piece = s.Fresh(0, MaxPayload) {
			r.Add(offset, piece)
		}
		if _, ok, err := r.Next(); !ok {
			t.Fatalf("no message came: %v", err)
		}
		s.Ack(r.Ack(nil))
	}
	pass(&pb.Update{Entries: make([]byte, 3000)})
	frame := &pb.Update{Entries: make([]byte, 50)}
	allocations := testing.AllocsPerRun(1, func() { // after a first run, which is not counted
		for range 200 {
			pass(frame)
		}
	})
	if allocations != 0 || cap(s.data) > 256 {
		t.Errorf("200 frames allocate %v times, and the buffer has %d bytes", allocations, cap(s.data))
	}
}
