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
	capture := newCapture()
	capture.Placed("ada", 10, zones.Entry{Tick: 11}, false)
	capture.Placed("ada", 10, zones.Entry{Tick: 10}, false)
	capture.Placed("bob", 10, zones.Entry{Tick: 11}, false) // seat 0 too, in another zone
	capture.Placed("ada", 11, zones.Entry{Tick: 12}, true)
	capture.Placed("ada", 11, zones.Entry{Tick: 12, Kind: zones.Dropped}, true)
	var fates []string
	for _, m := range capture.report("n", Question{Within: time.Hour}).Marks["ada"] {
		fates = append(fates, m.Fate)
	}
	if want := []string{InTime, RolledBack, Deferred, Dropped}; !slices.Equal(fates, want) {
		t.Errorf("got %v, want %v", fates, want)
	}
	if got := capture.report("n", Question{Within: -1}).Marks; len(got) > 0 {
		t.Errorf("a page that has them all is told of %v", got)
	}
}

func TestACaptureIsBounded(t *testing.T) {
	capture, slow := newCapture(), &gateway.ActionTrace{Confirmed: time.Second}
	for i := range 2 * maxSlowPlayers {
		capture.Confirmed(Origin{Player: strconv.Itoa(i)}, slow)
	}
	capture.Confirmed(Origin{Player: "bob"}, slow)
	capture.Confirmed(Origin{Player: "ada", Traceparent: "00-abc-def-01"}, slow)
	for i := range 2 * maxActions {
		capture.Placed("ada", game.Tick(i), zones.Entry{}, false)
		capture.Confirmed(Origin{Player: "ada"}, slow)
	}
	for i := range 2 * maxSpectators {
		capture.Pinged(strconv.Itoa(i), "", "udp", 0, 0)
	}
	r := capture.report("n", Question{Within: time.Hour})
	if len(r.Marks["ada"]) != maxMarks || len(r.Links) != maxSpectators || r.Spectators != 2*maxSpectators || len(r.Actions) != maxShown {
		t.Errorf("%d marks, %d slow actions, and %d links of %d spectators", len(r.Marks["ada"]), len(r.Actions), len(r.Links), r.Spectators)
	}
	if len(capture.actions) != maxActions || len(capture.slow) != maxSlowPlayers {
		t.Errorf("%d actions, and the slow ones of %d players", len(capture.actions), len(capture.slow))
	}
	own := capture.report("n", Question{Players: []string{"ada"}}).Actions
	if len(own) != maxSlow || own[maxSlow-1].Trace != "abc" {
		t.Errorf("%d slow actions, and the oldest is %+v", len(own), own[len(own)-1])
	}
	if other := capture.report("n", Question{Players: []string{"bob"}}).Actions; len(other) != 1 {
		t.Errorf("beside a player with many slow actions, another has %v", other)
	}
	if rematch := capture.report("n", Question{Nonce: 2}).Actions; len(rematch) > 0 {
		t.Errorf("a rematch begins with %d slow actions", len(rematch))
	}
}

func TestAMomentsActionsAreTracedOnce(t *testing.T) {
	capture, traced := newCapture(), 0
	trace := func() string { traced++; return "00-late-span-01" }
	for _, o := range []Origin{{Player: "ada", Nonce: 1}, {Player: "bob", Nonce: 1}, {Player: "ada", Nonce: 2}, {Player: "ada", Nonce: 1, Zone: "east"}} {
		for tick := range game.Tick(10) {
			o.Trace = trace
			capture.Confirmed(o, &gateway.ActionTrace{Tick: tick})
		}
	}
	for range 2 {
		got := capture.report("n", Question{Nonce: 1, Players: []string{"ada"}, Moment: &Moment{From: 3, To: 4}}).Actions
		if len(got) != 2 || got[0].Tick != 3 || got[1].Trace != "late" || traced != 2 {
			t.Errorf("%d were traced, for %+v", traced, got)
		}
	}
}
