package history

import (
	"flag"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	histories = flag.Uint64("histories", 300, "how many histories TestHistories plays")
	first     = flag.Uint64("first", 0, "the seed of the first")
	only      = flag.Int64("seed", -1, "play only this seed, and print its history")
	maxFailed = flag.Int64("failures", 3, "stop after so many histories with a breach")
)

// play turns a panic into a breach, so that its seed is known.
func play(t *testing.T, seed uint64) Result {
	defer func() {
		if reason := recover(); reason != nil {
			t.Errorf("seed %d: %v\n%s", seed, reason, debug.Stack())
		}
	}()
	return Run(seed)
}

func TestHistories(t *testing.T) {
	if *only >= 0 {
		r := play(t, uint64(*only))
		if _, _ = t.Output().Write([]byte(r.Log)); r.Err != nil {
			t.Error(r.Err)
		}
		return
	}
	// A history leaves nothing behind, so the collector would otherwise run many times in each.
	defer debug.SetGCPercent(debug.SetGCPercent(1600))
	var next, played atomic.Uint64
	var failed, faults, moves, tickets, matched atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := next.Add(1) - 1; n < *histories && failed.Load() < *maxFailed; n = next.Add(1) - 1 {
				r := play(t, *first+n)
				played.Add(1)
				faults.Add(int64(r.Faults))
				moves.Add(int64(r.Moves))
				tickets.Add(int64(r.Tickets["matched"] + r.Tickets["cancelled"] + r.Tickets["expired"]))
				matched.Add(int64(r.Tickets["matched"]))
				if r.Err != nil {
					failed.Add(1)
					t.Errorf("%v\nprint it with: go test ./internal/sim/history -v -run TestHistories -seed %d", r.Err, *first+n)
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%d histories with %d faults; %d have a breach", played.Load(), faults.Load(), failed.Load())
	t.Logf("%d players were asked to follow their zones", moves.Load())
	if played.Load() >= 100 && uint64(moves.Load())*10 <= played.Load() {
		t.Error("too few for the audit of moves")
	}
	t.Logf("%d of %d tickets were matched", matched.Load(), tickets.Load())
	if played.Load() >= 100 && matched.Load()*4 <= tickets.Load() {
		t.Error("too few for the audit of matchmaking")
	}
}

func TestASeedRepeatsItsHistory(t *testing.T) {
	digests := map[uint64]bool{}
	seeds := max(*histories/10, 2)
	for seed := *first; seed < *first+seeds; seed++ {
		a, b := Run(seed), Run(seed)
		if a.Digest != b.Digest || a.Log != b.Log {
			t.Fatalf("seed %d has two histories:\n%s\nand\n%s", seed, a.Log, b.Log)
		}
		digests[a.Digest] = true
	}
	if uint64(len(digests)) != seeds {
		t.Errorf("%d seeds have %d histories", seeds, len(digests))
	}
}
