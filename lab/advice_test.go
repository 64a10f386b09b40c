package lab_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/lab"
	"github.com/tickmesh/tickmesh/zones"
)

func TestTwoPlayersAreAdvisedBucketWithOrWithoutKeyEvents(t *testing.T) {
	for seed, duration := range []time.Duration{3 * time.Second, time.Minute} {
		r := compare(t, lab.Config{Players: 2, Seed: uint64(seed), Duration: duration})
		if a := r.Advice; a.Mode != zones.Bucket || a.TooClose != nil || a.Warnings != nil || !strings.HasPrefix(a.Reasons[0], "bucket suits best") {
			t.Errorf("for %v: %+v", duration, a)
		}
	}
}

func TestASchemeThatDropsItsCommandsIsNotAdvised(t *testing.T) {
	c := lab.Config{Players: 3, Duration: 5 * time.Second, Modes: only(zones.Bucket), Links: []string{"rtt=200ms"}, Zone: zones.Config{Playout: 40 * ms, DropLate: true}}
	r := compare(t, c)
	text := r.String()
	for _, want := range []string{"Warning: No scheme", "bucket drops ", "late drop", "playout       40ms"} {
		if !strings.Contains(text, want) || r.Advice.Mode != "" {
			t.Errorf("%q is not in\n%s", want, text)
		}
	}
	if data, _ := json.Marshal(r); !strings.Contains(string(data), `"remote":{"count":0}`) {
		t.Errorf("got %s", data)
	}
	c.Modes = only(zones.Bucket, zones.Timewarp)
	if a := compare(t, c).Advice; a.Mode != zones.Timewarp || len(a.Warnings) != 1 || !strings.Contains(a.Warnings[0], "over 150 ms") {
		t.Errorf("got %+v", a)
	}
}

// Bucket's playout delay grows by a tick between these round trips, so somewhere among them the advice must turn.
func TestAdviceHoldsFromSeedToSeedOrSaysSo(t *testing.T) {
	var sure []zones.Mode
	doubts := 0
	for _, rtt := range []string{"40ms", "66ms", "70ms", "72ms", "100ms"} {
		var advised []zones.Mode
		for seed := range uint64(4) {
			a := compare(t, lab.Config{Players: 2, Duration: 6 * time.Second, Seed: 10 * seed, Modes: only(zones.Bucket, zones.Timewarp),
				Links: []string{"rtt=" + rtt + ",jitter=5ms,loss=1%"}}).Advice
			if a.TooClose == nil {
				advised = append(advised, a.Mode)
			} else if doubts++; !slices.Contains(a.TooClose, a.Mode) || !strings.Contains(a.Reasons[0], "too close to call between bucket and timewarp") {
				t.Errorf("at %s: %+v", rtt, a)
			}
		}
		if sure = append(sure, advised...); len(slices.Compact(advised)) > 1 {
			t.Errorf("at %s the advice depends on the seed", rtt)
		}
	}
	if doubts == 0 || !slices.Equal(slices.Compact(sure), only(zones.Bucket, zones.Timewarp)) {
		t.Errorf("%d were too close to call, and the rest were %v", doubts, sure)
	}
}

func TestWhatWasNotMeasuredIsMissing(t *testing.T) {
	alone := compare(t, lab.Config{Players: 1, Duration: time.Second, Modes: only(zones.Bucket, zones.Timewarp)})
	plots, err := alone.Plots(t.Context())
	if err != nil || len(plots) != 3 || strings.Contains(alone.String(), " draw ") {
		t.Errorf("a player who is alone gets %d plots, %v, and\n%v", len(plots), err, alone)
	}
	cutOff, err := lab.Compare(t.Context(), lab.Config{Game: arena.Game, Players: 2, Modes: only(zones.Bucket), Links: []string{"loss=100%"}})
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(cutOff.String(), "\nresponse")
	if table, _, _ = strings.Cut(table, "\n\n"); strings.Count(table, " -") != 1+strings.Count(table, "\n") {
		t.Errorf("a match that has not started has figures:\n%v", cutOff)
	}
}
