package rendezvous_test

import (
	"slices"
	"testing"
	"time"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestTheLargestSeek(t *testing.T) {
	for sizes, want := range map[[2]int][]string{{32, 8}: nil, {33, 8}: {"malformed"}, {32, 9}: {"malformed"}} {
		d := newDesk(t)
		if d.seek(&pb.Seek{Near: make([]uint32, sizes[0]), Linked: make([]uint32, sizes[1])}); !slices.Equal(d.discarded, want) {
			t.Errorf("with %v near and linked, it discards %q", sizes, d.discarded)
		}
	}
}

func TestTheRateOfSignalsInEachDirection(t *testing.T) {
	d := newDesk(t)
	d.seek(new(pb.Seek))
	for _, want := range []int{60, 30} { // the burst, and a second's worth
		d.now, d.signals, d.downs = d.now+time.Second, nil, nil
		for range want + 1 {
			d.say(&pb.MeshUp{Signal: largest()})
			d.Deliver(d.now, &pb.MeshNote{From: new(pb.Mate), Signal: largest()})
		}
		if len(d.signals) != want || len(d.downs) != want {
			t.Errorf("of %d, %d pass up and %d down", want+1, len(d.signals), len(d.downs))
		}
	}
}
