package master_test

import (
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestEachEntryMakesRoomForOneMoreKeyEvent(t *testing.T) {
	for events, want := range map[int]string{256 + 10: "", 256 + 10 + 1: "panic"} {
		z := newTrial(t, greed{events: events}, api.Settings{})
		z.run(greedyTick-1, true)
		z.commands(t, 0, 10, nil)
		z.Record(z.now)
		z.Stored()
		z.run(50, true)
		if z.State.Ending.GetReason() != want {
			t.Errorf("%d events beside 10 commands give the ending %v", events, z.State.Ending)
		}
	}
}

func TestKeyEventsThatAreNotInTheStream(t *testing.T) {
	z := newTrial(t, greed{}, api.Settings{})
	waiting := func() (bytes int) {
		for _, e := range z.Outbox() {
			bytes += e.SizeVT()
		}
		return bytes
	}
	for n := 0; z.Phase() == pb.Phase_PHASE_RUNNING && n < 1000; n++ {
		z.commands(t, n, n+1, append([]byte("echo"), make([]byte, 996)...))
		for range 2 {
			z.run(1, false)
			if record, _ := z.Record(z.now); record != nil {
				z.Stored()
			}
		}
	}
	if got := waiting(); z.Phase() != pb.Phase_PHASE_PAUSED || got <= 512<<10 || got > 512<<10+1024 {
		t.Errorf("with %d bytes it is %v", got, z.Phase())
	}
}

func TestTwoSecondsOfPlayClearTheCrashes(t *testing.T) {
	for ticks, want := range map[int]uint32{49: 1, 50: 0} {
		z := newTrial(t, greed{}, api.Settings{})
		z.State.Crashes = 1
		z.run(ticks, false)
		if record, _ := z.Record(z.now); record == nil || z.State.Crashes != want {
			t.Errorf("after %d ticks of 40 ms it has %d crashes", ticks, z.State.Crashes)
		}
	}
}
