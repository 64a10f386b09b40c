package lab

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// A player does not notice a response within instant, and the others' actions are on time within onTime.
	instant, onTime = 45, 150 // milliseconds
	// costlySnapshots is the size of a zone's states, in kB, above which memory use can eliminate a scheme.
	costlySnapshots = 1 << 20 / 1000.0
	// alike is the share by which latencies and sizes may differ, and still count as equal.
	alike = 0.1
	// unfitDrops is the percentage of commands that no scheme which is advised drops, however the others do.
	unfitDrops = 5
)

// A criterion eliminates the runs that are worse than the best by a margin and a share, and are above a floor.
type criterion struct {
	measure              func(*Run) (value float64, measured bool)
	margin, share, floor float64
	reason               string // with the measure, and then the best
}

// criteria are in order of their importance to a player.
func criteria(duration time.Duration) []criterion {
	return []criterion{
		{measure: func(r *Run) (float64, bool) { return r.Stalled, true },
			margin: 0.01 * play.Millis(duration), reason: "stands still for everybody for %.0f ms, against %.0f ms"},
		{measure: func(r *Run) (float64, bool) { return r.droppedPercent(), true },
			margin: 0.2, reason: "drops %.1f%% of the commands, against %.1f%%"},
		{measure: func(r *Run) (float64, bool) { return r.Latency.Response.P95, r.Latency.Response.Count > 0 },
			share: alike, floor: instant, reason: "shows players their own actions after %.0f ms (p95), against %.0f ms"},
		{measure: func(r *Run) (float64, bool) { return r.Latency.Remote.P95, r.Latency.Remote.Count > 0 },
			share: alike, floor: onTime, reason: "has the others draw an action after %.0f ms (p95), against %.0f ms"},
		{measure: func(r *Run) (float64, bool) { return float64(r.Snapshots.Bytes) / 1000, r.Snapshots.States > 0 },
			share: alike, floor: costlySnapshots, reason: "keeps %.0f kB of states, against %.0f kB"},
		// Key events themselves are too few to go by, and each scheme's match has others.
		{measure: func(r *Run) (float64, bool) { return r.Sealed.P50, r.Sealed.Count > 0 },
			share: alike, reason: "seals a tick, which key events wait for, after %.0f ms (p50), against %.0f ms"},
	}
}

// limit returns the most that a run may measure. A leniency of 1 gives the criterion as it is.
func (c *criterion) limit(best, leniency float64) float64 {
	return max(best*(1+c.share*leniency)+c.margin*leniency, c.floor*(1+0.015*math.Log2(leniency)))
}

// eliminate returns the runs that are left, and why each of the others is not. A figure that one of them lacks
// decides nothing.
func eliminate(runs []Run, duration time.Duration, leniency float64) (left []*Run, reasons map[zones.Mode]string) {
	reasons = map[zones.Mode]string{}
	for i := range runs {
		if r := &runs[i]; r.unfit() == "" {
			left = append(left, r)
		} else {
			reasons[r.Mode] = r.unfit()
		}
	}
	for _, c := range criteria(duration) {
		best, complete := math.Inf(1), true
		for _, r := range left {
			value, measured := c.measure(r)
			best, complete = min(best, value), complete && measured
		}
		left = slices.DeleteFunc(left, func(r *Run) bool {
			if value, _ := c.measure(r); complete && value > c.limit(best, leniency) {
				reasons[r.Mode] = fmt.Sprintf(c.reason, value, best) + merit(r)
			}
			return reasons[r.Mode] != ""
		})
	}
	slices.SortStableFunc(left, func(a, b *Run) int { return cmp.Compare(a.Latency.Remote.P95, b.Latency.Remote.P95) })
	return left, reasons
}

// unfit says why a scheme cannot be advised, however the others do.
func (r *Run) unfit() string {
	switch {
	case r.Fault != "":
		return "has a fault"
	case r.droppedPercent() > unfitDrops:
		return r.drops()
	case r.Commands.Executed == 0:
		return "has executed no command"
	}
	return ""
}

// dropped excludes actions issued after the game had ended but before the player knew, which no scheme
// could execute.
func (r *Run) dropped() int { return r.Commands.Dropped - r.DropReasons[zones.Ended.String()] }

func (r *Run) droppedPercent() float64 {
	return 100 * float64(r.dropped()) / float64(max(r.Commands.Issued, 1))
}

func (r *Run) drops() string {
	return fmt.Sprintf("drops %d of %d commands", r.dropped(), r.Commands.Issued)
}

// merit describes a scheme's advantage, which may be a reason to choose it anyway.
func merit(r *Run) string {
	switch r.Mode {
	case zones.Bucket:
		return "; its zone never executes a tick twice"
	case zones.Timewarp:
		if remote := r.Latency.Remote; remote.Count > 0 {
			return fmt.Sprintf("; the others draw an action after %.0f ms (p95)", remote.P95)
		}
	case zones.Trailing:
		return fmt.Sprintf("; it keeps %d states, however bad a link gets", r.Snapshots.States)
	case zones.Lockstep:
		return "; nothing that it shows is ever taken back"
	}
	return ""
}
