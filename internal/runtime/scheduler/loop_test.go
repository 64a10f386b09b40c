package scheduler

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickmesh/tickmesh/internal/testkit"
)

const ms = time.Millisecond

// A rig is a Loop on synctest's clock, which stands still while anything can run.
type rig struct {
	*Loop
	busy    atomic.Bool
	flushes atomic.Int64
	wake    chan struct{}

	mu    sync.Mutex
	polls []time.Duration
	fired map[int][]time.Duration
}

func run(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Loop: NewLoop(), fired: map[int][]time.Duration{}, wake: make(chan struct{}, 1)}
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			r.Run(ctx, Work{Sleep: time.Sleep, Poll: r.poll, Wait: r.wait, Interrupt: r.interrupt, Flush: func() { r.flushes.Add(1) }})
		})
		defer running.Wait()
		defer cancel()
		synctest.Wait()
		test(t, r)
	})
}

func (r *rig) poll(now time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.polls = append(r.polls, now)
	return r.busy.Load()
}

func (r *rig) wait(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.wake:
	}
}

func (r *rig) interrupt() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *rig) timer(id int, at time.Duration) Timer {
	timer := r.NewTimer(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.fired[id] = append(r.fired[id], r.Now())
	})
	timer.Set(at)
	return timer
}

// until lets time pass, and then has f look at what has happened.
func (r *rig) until(at time.Duration, f func()) {
	time.Sleep(at - r.Now())
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func TestAlign(t *testing.T) {
	for at, want := range map[time.Duration]time.Duration{0: 0, 1: Grid, Grid: Grid, Grid + 1: 2 * Grid} {
		if got := Align(at); got != want {
			t.Errorf("Align(%v) = %v, want %v", at, got, want)
		}
	}
}

func TestTimersFireOnceAtTheirLastTime(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		const seed = 1
		random := rand.New(rand.NewPCG(seed, 0))
		later := func() time.Duration { return idleWait/2 + time.Duration(random.IntN(200_000))*time.Microsecond }
		want := make([][]time.Duration, 500)
		var timers []Timer
		for id := range want {
			want[id] = []time.Duration{later()}
			timers = append(timers, r.timer(id, want[id][0]))
		}
		for range len(want) {
			if id := random.IntN(len(want)); random.IntN(2) == 0 {
				timers[id].Stop()
				want[id] = nil
			} else {
				want[id] = []time.Duration{later()}
				timers[id].Set(want[id][0])
			}
		}
		r.until(time.Second, func() {
			for id := range want {
				if !slices.Equal(r.fired[id], want[id]) {
					t.Errorf("seed %d: timer %d fired at %v, want %v", seed, id, r.fired[id], want[id])
				}
			}
		})
	})
}

func TestATimeThatHasPassedFiresWithTheNextBurst(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.busy.Store(true)
		r.interrupt()
		r.until(101*ms, func() {})
		r.timer(0, 50*ms)
		r.until(time.Second, func() {
			if !slices.Equal(r.fired[0], []time.Duration{Align(101 * ms)}) {
				t.Errorf("fired at %v", r.fired[0])
			}
		})
	})
}

func TestABusyNodeWakesOnTheGridAndAnIdleOneSeldom(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.until(2*idleWait-1, func() { r.busy.Store(true) })
		r.until(Align(2*idleWait+1)+Grid, func() {
			want := []time.Duration{0, idleWait, 2 * idleWait, Align(2*idleWait + 1), Align(2*idleWait+1) + Grid}
			if !slices.Equal(r.polls, want) || r.flushes.Load() != int64(len(want)) {
				t.Errorf("polled at %v with %d flushes, want %v with one each", r.polls, r.flushes.Load(), want)
			}
		})
	})
}

func TestATimerThatNeverReturnsHoldsUpOnlyItself(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		stuck := make(chan struct{})
		defer close(stuck)
		for i := range 6 {
			r.NewTimer(func() { <-stuck }).Set(10 * ms)
			if i == 2 {
				r.timer(0, 10*ms)
			}
		}
		r.timer(1, 100*ms)
		r.until(time.Second, func() {
			if !slices.Equal(r.fired[0], []time.Duration{10 * ms}) || !slices.Equal(r.fired[1], []time.Duration{100 * ms}) {
				t.Errorf("the others fired at %v", r.fired)
			}
		})
	})
}

func TestHurryHalvesTheGridForAWhile(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.busy.Store(true)
		r.Hurry()
		r.interrupt()
		r.until(2*HurryFor, func() {
			if last := len(r.polls) - 1; r.polls[2]-r.polls[1] != hurried || r.polls[last]-r.polls[last-1] != Grid {
				t.Errorf("polled at %v", r.polls)
			}
		})
	})
}

func TestGoWaitsForTheBurstButNotForAStuckOne(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		stuck, flushed := make(chan struct{}), make(chan int64, 2)
		defer close(stuck)
		later := func() {
			before := r.flushes.Load()
			r.Go(func() { flushed <- r.flushes.Load() - before })
		}
		r.NewTimer(later).Set(10 * ms)
		r.until(10*ms, func() {})
		if len(flushed) != 1 || <-flushed != 1 {
			t.Fatal("it did not run after its burst's flush")
		}
		r.NewTimer(func() { later(); <-stuck }).Set(20 * ms)
		r.until(20*ms+Grid, func() {})
		if len(flushed) != 1 {
			t.Error("it did not run with the next burst")
		}
	})
}

func TestAnAlarmNeverWakesEarly(t *testing.T) {
	a := NewAlarm()
	defer a.Close()
	for d := 100 * time.Microsecond; d < 3*ms; d += 300 * time.Microsecond {
		began := time.Now()
		a.Sleep(d)
		if time.Since(began) < d {
			t.Errorf("a sleep of %v took %v", d, time.Since(began))
		}
	}
}

func TestBurstsAllocateNothing(t *testing.T) {
	p, alarm, fired := NewLoop(), NewAlarm(), make(chan struct{})
	defer alarm.Close()
	after := func() { fired <- struct{}{} }
	timer := p.NewTimer(func() { p.Go(after) })
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		p.Run(ctx, Work{Poll: func(time.Duration) bool { return true }, Sleep: alarm.Sleep, Interrupt: func() {}, Flush: func() {}})
	})
	defer running.Wait()
	defer cancel()
	// A burst that a busy machine holds up is taken for stuck, and the next gets a new goroutine.
	burst := func() { timer.Set(p.Now()); <-fired }
	if n := testkit.Least(func() float64 { return testing.AllocsPerRun(20, burst) }); n != 0 {
		t.Errorf("a burst allocates %v times", n)
	}
}
