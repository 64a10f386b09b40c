package zones_test

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/zones"
)

var classic = zones.Config{Mode: zones.Bucket, Playout: 120 * ms, DropLate: true}

func millis(n int) time.Duration { return time.Duration(n) * ms }

func TestBucketTable(t *testing.T) {
	const late = 0
	for _, row := range []struct{ sent, arrived, executed int }{
		{0, 30, 160},
		{39, 159, 160},
		{39, 160, late},
		{40, 41, 200},
		{0, 120, 160},
		{0, 121, late},
	} {
		r := newRig(t, classic, 1)
		r.until(millis(row.arrived))
		e, isLate := r.command(0, millis(row.sent), "shot")
		var executed int
		r.onFrame = func() {
			if _, ok := r.has(0, zones.Command); ok && executed == 0 {
				executed = int(r.now / ms)
			}
		}
		r.until(400 * ms)
		if executed != row.executed || isLate != (row.executed == late) {
			t.Errorf("%+v: executed at %d, late %v", row, executed, isLate)
		}
		if notice, told := r.has(0, zones.Dropped); told != isLate || told && notice.Reason != zones.Late {
			t.Errorf("%+v: the entry is %+v, and the notice %+v", row, e, notice)
		}
	}
}

func TestBucketDefers(t *testing.T) {
	for _, row := range []struct {
		arrived int
		tick    game.Tick
		drop    zones.Drop
	}{
		{121, 4, 0}, // its own bucket is still open
		{170, 5, 0},
		{1000, 26, 0},
		{1001, 26, zones.Stale},
	} {
		r := newRig(t, zones.Config{Mode: zones.Bucket, Playout: 120 * ms}, 1)
		r.until(millis(row.arrived))
		if e, late := r.command(0, 0, "shot"); !late || e.Tick != row.tick || e.Reason != row.drop {
			t.Errorf("%+v: got %+v, late %v", row, e, late)
		}
	}
}

func TestBucketDelaysTheMastersOwnCommands(t *testing.T) {
	r := newRig(t, classic, 1)
	r.until(10 * ms)
	own, _ := r.command(game.Nobody, r.now, "own")
	r.until(70 * ms)
	if remote, _ := r.command(0, 10*ms, "remote"); own.Tick != 4 || remote.Tick != 4 {
		t.Errorf("the master's command is in tick %d, and the peer's in %d", own.Tick, remote.Tick)
	}
}

func TestPlayoutFollowsTheMedianPeer(t *testing.T) {
	r := newRig(t, zones.Config{Mode: zones.Bucket}, 3)
	var last game.Tick
	r.onFrame = func() {
		e, _ := r.command(0, r.now-r.lags[0], "x")
		if e.Tick < last {
			t.Fatalf("at %v a command goes into tick %d, after one in %d", r.now, e.Tick, last)
		}
		last = e.Tick
	}
	for _, step := range []struct {
		lags  [3]int
		delay game.Tick
	}{
		{[3]int{20, 30, 400}, 1},
		{[3]int{20, 44, 400}, 1},
		{[3]int{20, 45, 400}, 2},
		{[3]int{20, 90, 400}, 3},
		{[3]int{20, 390, 400}, 5}, // the cap
		{[3]int{20, 50, 400}, 2},
	} {
		before, changedAt := r.Pace(), time.Duration(0)
		for seat, lag := range step.lags {
			r.lags[game.Seat(seat)] = millis(lag)
		}
		for end := r.now + 8*time.Second; r.now < end; {
			r.until(r.now + ms)
			if r.Pace() != before {
				before, changedAt = r.Pace(), r.now
			}
		}
		if p := r.Pace(); p.Delay != step.delay || p.Before != p.Delay && r.config.End(p.From) < changedAt+400*ms {
			t.Errorf("%+v: the pace is %+v, announced at %v", step, p, changedAt)
		}
	}
}
