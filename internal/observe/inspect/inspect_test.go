package inspect

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/zones"
)

func TestAMatchIsRecordedOnlyWhileItIsLookedAt(t *testing.T) {
	var r Recorder
	capture := r.record("m", time.Hour)
	if r.Capture("m") != capture || r.Capture("other") != nil || r.record("m", time.Millisecond) != capture {
		t.Fatal("a match does not have one capture of its own")
	}
	for limit := time.Now().Add(time.Minute); r.Capture("m") != nil; time.Sleep(time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatal("the capture outlives its lease")
		}
	}
	for i := range maxCaptures + 1 {
		if got := r.record(strconv.Itoa(i), time.Hour); (got == nil) != (i == maxCaptures) {
			t.Fatalf("capture %d is %v", i+1, got)
		}
	}
}

func TestFates(t *testing.T) {
	capture := new(Recorder).record("m", time.Hour)
	capture.Placed(1, 9, zones.Entry{Tick: 10}, false)
	capture.Placed(1, 10, zones.Entry{Tick: 11}, false)
	capture.Placed(1, 10, zones.Entry{Tick: 10}, false)
	capture.Placed(1, 11, zones.Entry{Tick: 12}, true)
	capture.Placed(1, 11, zones.Entry{Tick: 12, Kind: zones.Dropped}, true)
	var fates []string
	for _, c := range capture.report("n", 1, 10).Commands {
		fates = append(fates, c.Fate)
	}
	if want := []string{InTime, RolledBack, Deferred, Dropped}; !slices.Equal(fates, want) {
		t.Errorf("got %v, want %v", fates, want)
	}
	if got := capture.report("n", 2, 0).Commands; got != nil {
		t.Errorf("the next epoch is told of %v", got)
	}
}

func TestACaptureIsBounded(t *testing.T) {
	capture := new(Recorder).record("m", time.Hour)
	capture.Confirmed("p", 0, &gateway.ActionTrace{Confirmed: time.Second}, "00-abc-def-01")
	for i := range 2 * maxCommands {
		capture.Placed(1, game.Tick(i), zones.Entry{}, false)
		capture.Confirmed("p", 0, &gateway.ActionTrace{Confirmed: time.Second}, "")
	}
	for i := range 2 * maxSpectators {
		capture.Pinged(strconv.Itoa(i), game.Nobody, "udp", 0, 0)
	}
	r := capture.report("n", 1, 0)
	if len(r.Commands) != maxCommands || r.Commands[0].Shown != maxCommands || len(r.Links) != maxSpectators || r.Spectators != 2*maxSpectators {
		t.Errorf("%d commands from tick %d, and %d links of %d spectators", len(r.Commands), r.Commands[0].Shown, len(r.Links), r.Spectators)
	}
	if len(r.Slow) != maxSlow || r.Slow[0].Trace != "abc" {
		t.Errorf("%d slow commands, and the oldest is %+v", len(r.Slow), r.Slow[0])
	}
}
