package lab

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/zones"
)

// Advice says which of the schemes compared suits an action game on these links.
type Advice struct {
	// Mode is empty if every run has a fault.
	Mode zones.Mode `json:"mode"`
	// Reasons has a sentence for each scheme, the chosen one first.
	Reasons []string `json:"reasons"`
}

const (
	// A scheme is eliminated if it is worse than the best by this share of commands, or of the time.
	dropMargin, stallMargin = 0.002, 0.01
	// instant is the response, in milliseconds, that a player does not notice.
	instant = 45
	// Latencies within this factor of each other count as equal.
	alike = 1.1
	// costlySnapshots is the size of a zone's states above which memory use can eliminate a scheme.
	costlySnapshots = 1 << 20
)

// A criterion eliminates the runs whose measure exceeds a limit, which is derived from the best run's.
type criterion struct {
	measure func(*Run) float64
	limit   func(best float64) float64
	reason  string // with the measure, and then the best
}

// advise applies the criteria in order of their importance to a player.
func advise(runs []Run, duration time.Duration) Advice {
	criteria := []criterion{
		{func(r *Run) float64 { return r.Stalled },
			func(best float64) float64 { return best + stallMargin*play.Millis(duration) }, "stands still for everybody for %.0f ms, against %.0f ms"},
		{func(r *Run) float64 { return 100 * float64(r.dropped()) / float64(max(r.Commands.Issued, 1)) },
			func(best float64) float64 { return best + 100*dropMargin }, "drops %.1f%% of the commands, against %.1f%%"},
		{func(r *Run) float64 { return r.Latency.Response.P95 },
			func(best float64) float64 { return max(best*alike, instant) }, "shows players their own actions after %.0f ms (p95), against %.0f ms"},
		{func(r *Run) float64 { return r.Latency.Remote.P95 },
			func(best float64) float64 { return best * alike }, "brings an action to the others in %.0f ms (p95), against %.0f ms"},
		{func(r *Run) float64 { return float64(r.Snapshots.Bytes) / 1000 },
			func(best float64) float64 { return max(best*alike, costlySnapshots/1000) }, "keeps %.0f kB of states, against %.0f kB"},
		{func(r *Run) float64 { return r.Latency.KeyEvent.P50 },
			func(best float64) float64 { return best * alike }, "makes key events final after %.0f ms (p50), against %.0f ms"},
	}
	var left []*Run
	var reasons []string
	for i := range runs {
		if r := &runs[i]; r.Fault == "" {
			left = append(left, r)
		} else {
			reasons = append(reasons, fmt.Sprintf("%s has a fault.", r.Mode))
		}
	}
	if len(left) == 0 {
		return Advice{Reasons: reasons}
	}
	for _, c := range criteria {
		best := c.measure(slices.MinFunc(left, func(a, b *Run) int { return cmp.Compare(c.measure(a), c.measure(b)) }))
		left = slices.DeleteFunc(left, func(r *Run) bool {
			out := c.measure(r) > c.limit(best)
			if out {
				reasons = append(reasons, fmt.Sprintf("%s "+c.reason+"%s.", r.Mode, c.measure(r), best, merit(r)))
			}
			return out
		})
	}
	slices.SortStableFunc(left, func(a, b *Run) int { return cmp.Compare(a.Latency.Remote.P95, b.Latency.Remote.P95) })
	for _, r := range left[1:] {
		reasons = append(reasons, fmt.Sprintf("%s does about as well%s.", r.Mode, merit(r)))
	}
	r := left[0]
	chosen := fmt.Sprintf("%s suits best: players see their own actions after %.0f ms and the others' after %.0f ms (p95), and it drops %d of %d commands.",
		r.Mode, r.Latency.Response.P95, r.Latency.Remote.P95, r.dropped(), r.Commands.Issued)
	if r.cutShort > 0 {
		chosen += fmt.Sprintf(" The game ended after %v, of the %v asked for.", r.cutShort.Round(100*time.Millisecond), duration)
	}
	return Advice{Mode: r.Mode, Reasons: append([]string{chosen}, reasons...)}
}

// dropped excludes actions issued after the game had ended but before the player knew, which no scheme
// could execute.
func (r *Run) dropped() int { return r.Commands.Dropped - r.DropReasons[zones.Ended.String()] }

// merit describes a scheme's advantage, which may be a reason to choose it anyway.
func merit(r *Run) string {
	switch r.Mode {
	case zones.Bucket:
		return "; its zone never executes a tick twice"
	case zones.Trailing:
		return fmt.Sprintf("; it keeps %d states, however bad a link gets", r.Snapshots.States)
	case zones.Lockstep:
		return "; nothing that it shows is ever taken back"
	}
	return ""
}
