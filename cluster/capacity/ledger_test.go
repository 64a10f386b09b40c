package capacity

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

var kind = Kind{Game: "g", Tick: 40 * time.Millisecond}

// A rig is a node of one core, whose running matches each take a known load.
type rig struct {
	*Ledger
	now     time.Duration
	made    int
	seats   int
	each    float64
	running []string
	other   Reading
	seated  bool
}

func newRig(seats int, each float64) *rig {
	return &rig{Ledger: NewLedger("n", 1), seats: seats, each: each}
}

func (r *rig) run(d time.Duration) {
	for end := r.now + d; r.now < end; r.now += UpdateEvery {
		for _, key := range r.running {
			r.Report(r.now, Usage{Key: key, Kind: kind, Seats: r.seats, Measured: true, Playing: r.seats,
				Ticks: time.Duration(r.each*float64(time.Second)) - kind.overhead(r.seats)})
		}
		load := r.each * float64(len(r.running))
		r.Update(r.now, Reading{Cores: 1, Loop: load + r.other.Loop, Process: load + r.other.Process})
	}
}

// offer creates matches until one is refused.
func (r *rig) offer() (keys []string, reason, detail string) {
	for {
		r.made++
		key := fmt.Sprint("m", r.made)
		if refusal := r.AdmitMatch(r.now, key, kind, r.seats, r.seated); refusal != nil {
			return keys, refusal.Reason, refusal.Detail
		}
		keys = append(keys, key)
	}
}

func TestABurstOfMatchesFillsTheNodeOnlyToItsLimit(t *testing.T) {
	for _, test := range []struct {
		seats int
		each  float64
	}{{8, 0.004}, {8, 0.05}, {64, 0.05}, {64, 0.19}, {2, 0.015}} {
		r := newRig(test.seats, test.each)
		r.seated = true
		var reason, detail string
		for range 40 {
			var keys []string
			keys, reason, detail = r.offer()
			r.run(time.Second) // until they start
			r.running = append(r.running, keys...)
		}
		load := test.each * float64(len(r.running))
		if load > NewUpTo+0.001 || load < fullUntil-test.each || reason != protocol.Full || !strings.Contains(detail, "no CPU") {
			t.Errorf("%+v: the load is %.2f, and the next is told %s: %s", test, load, reason, detail)
		}
	}
}

// The matches are all made first, by the estimate for an unknown game, and then their players come at once.
func TestABurstOfPlayersFillsTheNodeOnlyToItsLimit(t *testing.T) {
	r := newRig(8, 0.04)
	waiting, _, _ := r.offer()
	r.run(probeFor)
	more, _, _ := r.offer()
	waiting = append(waiting, more...)
	for _, key := range waiting {
		r.Report(r.now, Usage{Key: key, Kind: kind})
	}
	made := len(waiting)
	for range 20 {
		var started []string
		waiting = slices.DeleteFunc(waiting, func(key string) bool {
			refusal, _ := r.AdmitPlayer(r.now, key, r.seats)
			if refusal == nil {
				started = append(started, key)
			}
			return protocol.LimitOf(refusal) != protocol.LimitMeasuring
		})
		r.run(time.Second)
		r.running = append(r.running, started...)
	}
	if load := r.each * float64(len(r.running)); made < 100 || len(waiting) > 0 || load > promisedUpTo || load < 0.5 {
		t.Errorf("of %d matches, %d still wait, and the load is %.2f", made, len(waiting), load)
	}
}

func TestSeatsThatNobodyTakesAreGivenUp(t *testing.T) {
	r := newRig(64, 0)
	if keys, reason, _ := r.offer(); len(keys) != 1 || reason != protocol.Unavailable {
		t.Fatalf("%d matches of an unknown game are let in at once, and then %s", len(keys), reason)
	}
	r.run(probeFor)
	if keys, reason, _ := r.offer(); len(keys) != 6 || reason != protocol.Full || r.Status().Seats != 7*64 {
		t.Fatalf("%d more are let in without a measurement, and then %s", len(keys), reason)
	}
	for key := range r.zones {
		r.Report(r.now, Usage{Key: key, Kind: kind})
	}
	r.run(holdFor + UpdateEvery)
	if s := r.Status(); s.Seats != 0 || s.Load > 0.001 || s.Zones != 7 {
		t.Errorf("%+v", s)
	}
}

func TestAFullNodeSeatsOnlyThePlayersThatItHasCounted(t *testing.T) {
	r := newRig(40, 0.1)
	r.running = []string{"a", "b", "c", "d"}
	r.run(time.Minute)
	join := func(key string, seats int) string {
		refusal, _ := r.AdmitPlayer(r.now, key, seats)
		return refusal.GetReason()
	}
	if r.AdmitMatch(r.now, "begun", kind, 20, false) != nil || r.AdmitMatch(r.now, "empty", kind, 20, false) != nil || join("begun", 1) != "" {
		t.Fatal("the node has no room")
	}
	r.other = Reading{Loop: 0.05, Process: 0.05}
	r.run(5 * time.Second)
	if !r.Status().Full || join("a", 41) != protocol.Full || join("begun", 20) != "" || join("begun", 21) != protocol.Full {
		t.Errorf("at %+v, the wrong players are let in", r.Status())
	}
	r.other = Reading{Loop: 0.3, Process: 0.3}
	r.run(3 * time.Second)
	if r.Status().Shedding || join("empty", 1) != protocol.Full || join("begun", 20) != "" {
		t.Errorf("at %+v, a match without players has not given way", r.Status())
	}
}

func TestAnIdleNodeTakesAMatchOfAnySize(t *testing.T) {
	l, fast := NewLedger("n", 1), Kind{Game: "g", Tick: 8 * time.Millisecond}
	if refusal := l.AdmitMatch(0, "m", fast, 256, false); refusal != nil {
		t.Fatal(refusal)
	}
	l.Update(0, Reading{Cores: 1})
	if refusal, _ := l.AdmitPlayer(0, "m", 256); refusal != nil || l.AdmitMatch(0, "next", fast, 1, false) == nil {
		t.Errorf("its player is told %v, or another match is let in", refusal)
	}
}

func TestADrainMayFillANodeFurtherButNotIntoOverload(t *testing.T) {
	r := newRig(8, 0.05)
	for i := range 11 {
		r.running = append(r.running, fmt.Sprint(i))
	}
	r.run(time.Minute)
	taken := 0
	for r.AdmitMove(r.now, fmt.Sprint("moved", taken), 45*time.Millisecond, DrainUpTo) == nil {
		taken++
	}
	if r.run(holdFor + UpdateEvery); taken != 4 || r.Status().Zones != 11 {
		t.Errorf("%d are taken, and after none has come there are %d zones", taken, r.Status().Zones)
	}
}

func TestShedding(t *testing.T) {
	r := newRig(0, 0)
	for _, step := range []struct {
		what           string
		lasts          time.Duration
		load           Reading
		full, shedding bool
	}{
		{"a process that was stopped", UpdateEvery, Reading{Loop: 80, Process: 0}, false, false},
		{"compiling a module", 5 * time.Second, Reading{Loop: 0.01, Process: 1}, false, false},
		{"half of the cores", time.Minute, Reading{Loop: 0.4, Process: 0.5}, false, false},
		{"seven tenths", 10 * time.Second, Reading{Loop: 0.5, Process: 0.7}, true, false},
		{"nearly all", 5 * time.Second, Reading{Loop: 0.7, Process: 0.9}, true, true},
		{"seven tenths, which is not well below", 10 * time.Second, Reading{Loop: 0.5, Process: 0.7}, true, true},
		{"a quarter", 10 * time.Second, Reading{Loop: 0.2, Process: 0.25}, false, false},
		{"waiting for a core", 5 * time.Second, Reading{Loop: 1, Process: 0.3}, true, true},
		{"a busy store, and no matches", time.Minute, Reading{Loop: 0.01, Process: 0.7}, true, false},
	} {
		r.other = step.load
		r.run(step.lasts)
		if s := r.Status(); s.Full != step.full || s.Shedding != step.shedding {
			t.Errorf("%s: %+v", step.what, s)
		}
	}
}

func TestTheLoadsAtWhichANodeIsFullAndSheds(t *testing.T) {
	r := newRig(0, 0)
	for _, step := range []struct {
		load           float64
		full, shedding bool
	}{{0.59, false, false}, {0.61, true, false}, {0.79, true, false}, {0.81, true, true}, {0.66, true, true}, {0.64, true, false}, {0.56, true, false}, {0.54, false, false}} {
		r.other = Reading{Loop: step.load}
		r.run(2 * time.Minute)
		if s := r.Status(); s.Full != step.full || s.Shedding != step.shedding {
			t.Errorf("at %v: %+v", step.load, s)
		}
	}
}

// The lobbies never start, so they are never measured.
func TestSmallMatchesAreNotReckonedAtTheCostOfALargeOne(t *testing.T) {
	for _, test := range []struct {
		each        float64
		least, most int
	}{{0.06, 200, 400}, {0.2, 2, 4}} { // the second has a game that is expensive by itself
		r := newRig(64, test.each)
		r.running = []string{"large"}
		r.run(time.Minute)
		lobbies := 0
		for ; r.AdmitMatch(r.now, fmt.Sprint(lobbies), kind, 2, false) == nil; lobbies++ {
			r.Report(r.now, Usage{Key: fmt.Sprint(lobbies), Kind: kind, Seats: 2})
		}
		if lobbies < test.least || lobbies > test.most {
			t.Errorf("beside a match that takes %v, there is room for %d of two players", test.each, lobbies)
		}
	}
}
