package clocksync

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

// world is two clocks an hour apart, and a link with 5 ms of jitter and 1%
// loss each way, whose far end polls its socket every 4 ms.
type world struct {
	seed  uint64
	drift float64
	// route gives the delays of an exchange begun at a time; nil is 30 ms each way.
	route func(at time.Duration) (up, down time.Duration)
}

func (w world) remote(local time.Duration) time.Duration {
	return time.Hour + local + scale(local, w.drift)
}

func (w world) samples(length time.Duration) (samples []Sample) {
	r := rand.New(rand.NewPCG(w.seed, 1))
	upTo := func(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }
	for at, step := time.Duration(0), 40*ms; at < length; at += step {
		if at >= 3*time.Second {
			step = 250 * ms
		}
		up, down := 30*ms, 30*ms
		if w.route != nil {
			up, down = w.route(at)
		}
		received := at + up - 5*ms + upTo(10*ms) + upTo(4*ms)
		replied := received + upTo(40*ms)
		arrives := func() bool { return r.IntN(100) > 0 }
		if there := arrives(); there && arrives() {
			samples = append(samples, Sample{at, w.remote(received), w.remote(replied), replied + down - 5*ms + upTo(10*ms)})
		}
	}
	slices.SortFunc(samples, func(a, b Sample) int { return cmp.Compare(a.Returned, b.Returned) })
	return samples
}

// run calls check every 100 ms from 2 s on, with the size of the error.
func (w world) run(length time.Duration, check func(e *Estimator, now, off time.Duration)) {
	var e Estimator
	samples := w.samples(length)
	for now := 2 * time.Second; now < length; now += 100 * ms {
		for ; len(samples) > 0 && samples[0].Returned <= now; samples = samples[1:] {
			e.Add(samples[0])
		}
		check(&e, now, (e.Remote(now) - w.remote(now)).Abs())
	}
}

func TestAccuracy(t *testing.T) {
	// An hour would hide a bad start, so the start is also judged alone.
	for length, seeds := range map[time.Duration]uint64{time.Hour: 20, 20 * time.Second: 1000} {
		var all []time.Duration
		for seed := range seeds {
			w, first := world{seed: seed, drift: 200e-6 * float64(1-2*int(seed%2))}, len(all)
			w.run(length, func(e *Estimator, now, off time.Duration) {
				all = append(all, off)
				if off > e.Uncertainty() || !e.Settled() || now > 2*time.Minute && math.Abs(e.Drift()-w.drift) > 80e-6 {
					t.Fatalf("seed %d at %v: off by %v of %v, drift %g, settled %v", seed, now, off, e.Uncertainty(), e.Drift(), e.Settled())
				}
			})
			own := all[first:]
			slices.Sort(own)
			if p99 := own[len(own)*99/100]; p99 >= 3*ms {
				t.Errorf("seed %d over %v: p99 is %v", seed, length, p99)
			}
		}
		slices.Sort(all)
		t.Logf("%d seeds of %v: p50 %v, p99 %v, max %v", seeds, length, all[len(all)/2], all[len(all)*99/100], all[len(all)-1])
	}
}

func TestRouteChange(t *testing.T) {
	const change = 100 * time.Second
	for name, to := range map[string]struct{ up, down time.Duration }{
		"longer": {80 * ms, 80 * ms}, "shorter": {10 * ms, 10 * ms}, "asymmetric": {50 * ms, 30 * ms},
	} {
		asymmetry := (to.up - to.down) / 2
		for seed := range uint64(20) {
			w := world{seed, 200e-6, func(at time.Duration) (up, down time.Duration) {
				if at < change {
					return 30 * ms, 30 * ms
				}
				return to.up, to.down
			}}
			w.run(3*change, func(e *Estimator, now, off time.Duration) {
				if off > asymmetry+7*ms || now > 2*change && (off-asymmetry).Abs() > 3*ms {
					t.Fatalf("%s, seed %d: off by %v at %v", name, seed, off, now)
				}
				if now > change+5*time.Second && (e.RTT()-to.up-to.down).Abs() > 8*ms {
					t.Fatalf("%s, seed %d: RTT is %v at %v", name, seed, e.RTT(), now)
				}
			})
		}
	}
}

func TestHeldSamples(t *testing.T) {
	for seed := range uint64(40) {
		// The last 10 s of each minute are a stall, in one direction.
		w := world{seed, 200e-6, func(at time.Duration) (up, down time.Duration) {
			held := time.Minute - at%time.Minute
			switch {
			case held > 10*time.Second:
				return 30 * ms, 30 * ms
			case seed%2 == 0:
				return 30*ms + held, 30 * ms
			}
			return 30 * ms, 30*ms + held
		}}
		w.run(5*time.Minute, func(e *Estimator, now, off time.Duration) {
			if off > 3*ms || e.RTT() > 75*ms || e.Jitter() > 15*ms || e.Jitter() == 0 {
				t.Fatalf("seed %d at %v: off by %v, RTT %v, jitter %v", seed, now, off, e.RTT(), e.Jitter())
			}
		})
	}
}

// exact is a sample over 10 ms each way.
func exact(i int, offset time.Duration) Sample {
	at := time.Duration(i) * 250 * ms
	return Sample{at, at + 10*ms + offset, at + 10*ms + offset, at + 20*ms}
}

func TestReadyThenSettled(t *testing.T) {
	var e Estimator
	for i := range 20 {
		if e.Ready() != (i >= 1) || e.Settled() != (i >= 8) {
			t.Fatalf("after %d samples: ready %v, settled %v", i, e.Ready(), e.Settled())
		}
		e.Add(exact(i, time.Hour))
	}
	e = Estimator{}
	for i := range 20 {
		s := exact(i, time.Hour)
		s.Returned = 6 * time.Second
		e.Add(s)
	}
	if e.Settled() {
		t.Error("settled on one burst")
	}
}

func TestImpossibleSamples(t *testing.T) {
	for name, s := range map[string]Sample{
		"returned before sent":      {10, 0, 0, 9},
		"replied before received":   {0, 10, 9, 20},
		"held longer than the trip": {0, 0, 50 * ms, 20 * ms},
		"overflowing":               {0, math.MinInt64, math.MaxInt64, 10},
	} {
		var e Estimator
		e.Add(s)
		if e != (Estimator{}) {
			t.Errorf("took a sample that was %s", name)
		}
	}
}

func TestClockStep(t *testing.T) {
	for _, step := range []time.Duration{time.Minute, -time.Minute} {
		var e Estimator
		for i := range 60 {
			offset, want := time.Duration(0), time.Duration(0)
			if i == 20 || i == 21 || i >= 40 {
				offset = step
			}
			if i >= 42 {
				want = step
			}
			s := exact(i, offset)
			e.Add(s)
			if got := e.Remote(s.Returned) - s.Returned; (got - want).Abs() > ms {
				t.Fatalf("sample %d: offset %v, want %v", i, got, want)
			}
		}
	}
}

func TestLocalInvertsRemote(t *testing.T) {
	world{drift: 200e-6}.run(time.Minute, func(e *Estimator, now, _ time.Duration) {
		if got := e.Local(e.Remote(now + time.Hour)); (got - now - time.Hour).Abs() > 2 {
			t.Fatalf("%v came back as %v", now+time.Hour, got)
		}
	})
}

func TestAddAllocatesNothing(t *testing.T) {
	samples := world{}.samples(2 * time.Minute)
	if n := testing.AllocsPerRun(1, func() {
		var e Estimator
		for _, s := range samples {
			e.Add(s)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkAdd(b *testing.B) {
	var e Estimator
	for i := 0; b.Loop(); i++ {
		e.Add(exact(i, time.Hour))
	}
}
