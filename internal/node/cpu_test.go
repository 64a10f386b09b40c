package node

import (
	"testing"
	"time"
)

func TestCPULoad(t *testing.T) {
	var s cpuLoad
	var now, polling, firing time.Duration
	// run reports the state after so long at these shares of one core, on a node that has four.
	run := func(d time.Duration, poll, fire float64) (high bool) {
		for end := now + d; now < end; {
			now += checkEvery
			polling += time.Duration(poll * float64(checkEvery))
			firing += time.Duration(fire * float64(checkEvery))
			high = s.update(now, polling, firing, 4)
		}
		return high
	}
	for _, step := range []struct {
		what       string
		lasts      time.Duration
		poll, fire float64
		high       bool
	}{
		{"half of every core", 10 * time.Second, 0.4, 1.6, false},
		{"a moment at the limit", checkEvery, 1, 3, false},
		{"three cores of four", 5 * time.Second, 0.4, 2.6, true},
		{"back to half, which is not well below", 10 * time.Second, 0.4, 1.6, true},
		{"a quarter", 5 * time.Second, 0.2, 0.8, false},
		{"the socket's one core nearly full", 5 * time.Second, 0.8, 0, true},
	} {
		if high := run(step.lasts, step.poll, step.fire); high != step.high {
			t.Errorf("%s: overloaded is %v, at a load of %d%%", step.what, high, s.percent.Load())
		}
	}
}

func TestAStoppedProcessIsNotOverloaded(t *testing.T) {
	var s cpuLoad
	if s.update(20*time.Second, 20*time.Second, 0, 2) {
		t.Error("one reading that spans a stop counts as an overload")
	}
}
