package zones_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/zones"
)

func TestTimewarpRollsBackOnceAndOnlyForNews(t *testing.T) {
	r := newRig(t, zones.Config{}, 2)
	r.until(200 * ms)
	r.input(0, 130*ms, 1)
	r.input(1, 50*ms, 1)
	r.until(201 * ms)
	if !slices.Equal(r.rolled, []int{4}) {
		t.Errorf("inputs for ticks 4 and 2, at tick 5, cost the rollbacks %v", r.rolled)
	}
	r.input(1, 90*ms, 1)
	r.until(202 * ms)
	if len(r.rolled) != 1 {
		t.Errorf("an input equal to the guess cost a rollback: %v", r.rolled)
	}
}

func TestTimewarpSeals(t *testing.T) {
	r := newRig(t, zones.Config{}, 2)
	r.lags[0], r.lags[1] = 10*ms, 100*ms
	r.until(1000 * ms)
	if r.frame.Shown != 25 || r.lastSealed() != 22 {
		t.Errorf("with every input in up to 900 ms: shown %d, sealed %d", r.frame.Shown, r.lastSealed())
	}
	delete(r.lags, 1)
	r.until(1800 * ms)
	if r.frame.Shown != 45 || r.lastSealed() != 35 {
		t.Errorf("with a silent peer: shown %d, sealed %d", r.frame.Shown, r.lastSealed())
	}
	if e, late := r.command(1, 1390*ms, "x"); !late || e.Tick != 46 {
		t.Errorf("a command for a sealed tick gives %+v, late %v", e, late)
	}
}

func TestTrailingKeepsOneStatePerCopy(t *testing.T) {
	for _, window := range []time.Duration{400 * ms, 800 * ms} {
		trailing := newRig(t, zones.Config{Mode: zones.Trailing, Delays: []time.Duration{0, 120 * ms, window}}, 1)
		timewarp := newRig(t, zones.Config{Window: window}, 1)
		trailing.until(920 * ms)
		timewarp.until(920 * ms)
		if a, b := trailing.sim.States(), timewarp.sim.States(); a != 3 || b < int(window/(40*ms)) {
			t.Errorf("with a window of %v trailing keeps %d states, and timewarp %d", window, a, b)
		}
		trailing.input(0, 850*ms, 1) // the second copy has not come that far
		trailing.until(921 * ms)
		if !slices.Equal(trailing.rolled, []int{3}) || trailing.config.End(trailing.lastSealed()) != 920*ms-window {
			t.Errorf("rollbacks %v, sealed %d", trailing.rolled, trailing.lastSealed())
		}
	}
}

func TestLockstepWaitsThenDeclaresAbsence(t *testing.T) {
	r := newRig(t, zones.Config{Mode: zones.Lockstep, Playout: 40 * ms}, 2)
	r.lags[0], r.lags[1] = 10*ms, 10*ms
	r.until(400 * ms)
	delete(r.lags, 1)
	r.until(700 * ms)
	r.command(0, 690*ms, "secret")
	r.until(1400 * ms)
	if _, seen := r.has(0, zones.Command); seen || r.frame.Shown != 10 || !slices.Equal(r.frame.WaitingFor, []game.Seat{1}) {
		t.Fatalf("during the stall: %+v, and the command is seen: %v", r.frame, seen)
	}
	r.until(1600 * ms)
	if e, _ := r.has(1, zones.Absent); e.Tick != 11 || r.frame.Shown != 40 {
		t.Fatalf("after the timeout: shown %d, absent from %d", r.frame.Shown, e.Tick)
	}
	r.lags[1] = 10 * ms
	r.until(2000 * ms)
	delete(r.lags, 1)
	r.until(2400 * ms)
	if _, back := r.has(1, zones.Present); !back || r.frame.Shown != 50 || len(r.rolled) > 0 {
		t.Errorf("after its return: present %v, shown %d, rollbacks %v", back, r.frame.Shown, r.rolled)
	}
}

func TestLockstepDelayFollowsTheSlowestPeer(t *testing.T) {
	r := newRig(t, zones.Config{Mode: zones.Lockstep}, 3)
	r.lags[0], r.lags[1], r.lags[2] = 10*ms, 10*ms, 190*ms
	r.until(3 * time.Second)
	if r.Pace().Delay != 5 || r.frame.Shown != 75 {
		t.Errorf("pace %+v, shown %d", r.Pace(), r.frame.Shown)
	}
}

func TestConsentHoldsAcrossAFallOfTheDelay(t *testing.T) {
	r := newRig(t, zones.Config{Mode: zones.Lockstep}, 1)
	r.lags[0] = 190 * ms
	r.until(time.Second)
	for r.lags[0] = 10 * ms; r.Pace().Delay != 1; {
		r.until(r.now + ms)
	}
	change := r.config.End(r.Pace().From - 1)
	r.until(change)
	delete(r.lags, 0)
	r.until(change + 300*ms)
	if e, late := r.command(0, change, "x"); late {
		t.Errorf("the zone went past the tick of a peer that it was waiting for: %+v", e)
	}
}

func TestTurnsNeedNoClock(t *testing.T) {
	r := newRig(t, zones.Config{Mode: zones.Lockstep, Turns: true}, 2)
	r.Consent(0, r.config.End(1), 0)
	r.until(5 * time.Second)
	if r.frame.Shown != 0 || !slices.Equal(r.frame.WaitingFor, []game.Seat{1}) {
		t.Fatalf("while one player thinks: %+v", r.frame)
	}
	e, late := r.command(1, 0, "move")
	r.Consent(1, r.config.End(1), r.now)
	r.until(6 * time.Second)
	if r.frame.Shown != 1 || e.Tick != 1 || late {
		t.Errorf("shown %d, the move is %+v, late %v", r.frame.Shown, e, late)
	}
}

func TestConfigErrorsNameTheSetting(t *testing.T) {
	for _, row := range []struct {
		name string
		c    zones.Config
	}{
		{"mode", zones.Config{Mode: "mesh"}},
		{"turns", zones.Config{Turns: true}},
		{"playout", zones.Config{Playout: 40 * ms}},
		{"playout", zones.Config{Mode: zones.Bucket, Playout: -ms}},
		{"delays", zones.Config{Delays: []time.Duration{0, ms}}},
		{"delays", zones.Config{Mode: zones.Trailing, Delays: []time.Duration{0, 200 * ms, 100 * ms}}},
		{"window", zones.Config{Mode: zones.Trailing, Delays: []time.Duration{0, 200 * ms}, Window: time.Second}},
		{"window", zones.Config{Window: time.Minute}},
		{"tick", zones.Config{Tick: ms}},
		{"timeout", zones.Config{Timeout: time.Minute}},
		{"max_defer", zones.Config{MaxDefer: time.Minute}},
		{"max_rewind", zones.Config{MaxRewind: time.Minute}},
	} {
		if _, err := row.c.Normalize(); err == nil || !strings.HasPrefix(err.Error(), row.name+":") {
			t.Errorf("%+v: got %v, want an error about %s", row.c, err, row.name)
		}
	}
}

func FuzzSnapshot(f *testing.F) {
	s := simulation(f, zones.Config{})
	f.Add(slices.Clone(s.Snapshot()))
	s.Add(zones.Entry{Tick: 1, Seat: 3, Kind: zones.Join})
	s.Add(zones.Entry{Tick: 1, Seat: 3, Buttons: 5, Data: []byte{1, 2}})
	_ = s.Seal(1, nil)
	f.Add(slices.Clone(s.Snapshot()))
	f.Fuzz(func(t *testing.T, snapshot []byte) {
		var hashes []uint32
		for _, c := range []zones.Config{{}, {Tick: ms, Delays: []time.Duration{0, ms}}} {
			s := simulation(t, c)
			if s.Load(7, snapshot) != nil {
				return
			}
			if err := s.Seal(9, nil); err != nil {
				t.Fatalf("a snapshot that loads does not run: %v", err)
			}
			_, hash := s.Sealed()
			hashes = append(hashes, hash)
		}
		if hashes[0] != hashes[1] {
			t.Errorf("the two engines go on to %x", hashes)
		}
	})
}
