package render

import (
	"slices"
	"time"
)

const (
	arrivals  = 64                     // that the delay is judged by
	maxJitter = 200 * time.Millisecond // that is buffered; dead reckoning covers the rest
	maxSlew   = 500 * time.Millisecond // a delay that is out by more jumps
	slewRate  = 10                     // the picture runs at most a tenth fast or slow

	// delayBudget is what 150 ms leave for the delay, after an uplink of 30 ms, a tick of 40 and some jitter and loss.
	delayBudget = 60 * time.Millisecond
)

// Delay is how far the picture of the others is behind match time. It aims for the moment by which
// 95% of tables have arrived, plus a tick, so that there is nearly always a next one to move toward.
// Where that is over the budget, it is shorter by up to Timing.cut, and the end of each wait is extrapolated.
type Delay struct {
	late            [arrivals]time.Duration
	count           int
	current, target time.Duration
	at              time.Duration // when current was last moved
}

// Observe takes how late a table has come.
func (d *Delay) Observe(late, now time.Duration, t Timing) {
	d.late[d.count%arrivals] = late
	d.count++
	sorted := d.late
	n := min(d.count, arrivals)
	slices.Sort(sorted[:n])
	// The cap goes by the newest table, so that the backlog after an outage is forgotten at once.
	d.target = min(sorted[n*95/100], late+maxJitter) + t.Tick
	d.target -= min(max(d.target-delayBudget, 0), t.cut())
	if d.count == 1 {
		d.current, d.at = d.target, now
	}
}

// Longest returns the most that the delay will be, until the next table.
func (d *Delay) Longest() time.Duration { return max(d.current, d.target) }

// Advance moves the delay toward its target, and returns by how much it had to jump.
func (d *Delay) Advance(now time.Duration) (jump time.Duration) {
	step := max(now-d.at, 0) / slewRate
	d.at = max(d.at, now)
	off := d.target - d.current
	if off.Abs() > maxSlew {
		d.current = d.target
		return off
	}
	d.current += min(max(off, -step), step)
	return 0
}
