package clocksync

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func TestSlew(t *testing.T) {
	var s Slew
	for _, step := range []struct {
		why                 string
		local, target, want int // milliseconds
	}{
		{"starts at the target", 0, -1000, -1000},
		{"takes a small correction whole", 100, -898, -898},
		{"runs 5% fast", 200, -298, -793},
		{"runs 5% slow", 300, -1193, -698},
		{"ignores a local time in the past", 250, -698, -698},
		{"jumps forward", 400, 2000, 2000},
		{"stands still", 500, 1400, 2000},
		{"stays until the target is there", 1000, 1900, 2000},
		{"goes on", 1200, 2100, 2100},
		{"steers again", 1300, 2300, 2205},
	} {
		if got := s.At(time.Duration(step.local)*ms, time.Duration(step.target)*ms); got != time.Duration(step.want)*ms {
			t.Fatalf("%s: got %v, want %v", step.why, got, time.Duration(step.want)*ms)
		}
	}
	s.Reset()
	if got := s.At(2*time.Second, 5); got != 5 {
		t.Errorf("after Reset: got %v, want the target", got)
	}
}

func TestSlewNeverRunsBackwards(t *testing.T) {
	for seed := range uint64(50) {
		r := rand.New(rand.NewPCG(seed, 0))
		var s Slew
		local, last := time.Duration(0), time.Duration(math.MinInt64)
		for range 2000 {
			local += time.Duration(r.Int64N(int64(50*ms))) - 5*ms
			now := s.At(local, local+time.Duration(r.NormFloat64()*float64(300*ms)))
			if now < last {
				t.Fatalf("seed %d: went from %v to %v", seed, last, now)
			}
			last = now
		}
	}
}

func TestStartDelay(t *testing.T) {
	if got := StartDelay([]time.Duration{10 * ms, 20 * ms, 90 * ms}); got != 40*ms {
		t.Errorf("got %v, want 40ms", got)
	}
	if got := StartDelay(nil); got != 0 {
		t.Errorf("without peers: got %v", got)
	}
}
