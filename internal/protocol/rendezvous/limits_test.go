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
		d.seek(&pb.Seek{Near: make([]uint32, sizes[0]), Linked: make([]uint32, sizes[1])})
		if !slices.Equal(d.discarded, want) {
			t.Errorf("with %v near and linked, it discards %q", sizes, d.discarded)
		}
	}
}

func TestTheRateOfSignalsInEachDirection(t *testing.T) {
	d := newDesk(t)
	d.seek(new(pb.Seek))
	for _, want := range []int{60, 30} { // the burst, and a second's worth
		d.now, d.signals, d.downs = d.now+time.Second, nil, nil
		for i := range uint32(want + 1) {
			d.say(&pb.MeshUp{Signal: largest()})
			d.Deliver(d.now, &pb.MeshNote{From: &pb.Mate{Visitor: i}, Signal: largest()})
		}
		if len(d.signals) != want || len(d.downs) != want {
			t.Errorf("of %d, %d pass up and %d down", want+1, len(d.signals), len(d.downs))
		}
	}
}

func TestOneMateDoesNotCrowdOutAnother(t *testing.T) {
	d := newDesk(t)
	d.seek(new(pb.Seek))
	passed := func(from uint32, count int) int {
		d.downs = nil
		for range count {
			d.Deliver(d.now, &pb.MeshNote{From: &pb.Mate{Visitor: from}, Signal: largest()})
		}
		return len(d.downs)
	}
	for _, want := range []int{8, 4} { // the burst, and a second's worth
		if loud, quiet := passed(1, 100), passed(2, 2); loud != want || quiet != 2 {
			t.Errorf("%d of one mate's 100 pass, and %d of another's 2", loud, quiet)
		}
		d.now += time.Second
	}
}

func TestAPlayerWhoseLeaseHasLapsedEntersAnew(t *testing.T) {
	d := newDesk(t)
	d.seek(new(pb.Seek))
	if early, late := d.Lapse(2*time.Second), d.Lapse(5*time.Second); early != 3*time.Second || late != 0 {
		t.Errorf("%v is left after two seconds, and %v after five", early, late)
	}
	d.now = 6 * time.Second
	d.seek(new(pb.Seek))
	if d.entered != 2 || d.Lapse(d.now) != 5*time.Second {
		t.Errorf("it has entered %d times", d.entered)
	}
}
