package clocksync

import (
	"math"
	"slices"
	"time"
)

const (
	binWidth = 4 * time.Second
	maxBins  = 16
	// usualDrift is the drift that is assumed between two hardware clocks before any measurement.
	usualDrift = 200e-6
	// maxDrift allows for two clocks that NTP slews in opposite directions.
	maxDrift = 1000e-6
	// minNoise is the least error assumed of a bin's offset, in seconds.
	minNoise = 0.0005
)

// bound is a limit on the offset at a local time.
type bound struct{ at, offset time.Duration }

// carried extrapolates the bound to another time.
func (b bound) carried(to time.Duration, drift float64) time.Duration {
	return b.offset + scale(to-b.at, drift)
}

// bin holds the tightest bounds of a few seconds. The two need not come from
// one sample: a packet is far more often quick one way than both ways.
type bin struct{ upper, lower bound }

// width is the shortest round trip that the bin shows, in seconds.
func (b bin) width() float64 { return (b.upper.offset - b.lower.offset).Seconds() }

// history is the last minute or so of bins, oldest first. Only a sample opens
// a bin, so neither an outage nor the burst after it flushes the good ones.
type history struct {
	bins   [maxBins]bin
	n      int
	opened time.Duration // when the newest bin began
}

// add records a sample's bounds, and reports whether they opened a bin.
func (h *history) add(upper, lower bound, drift float64) bool {
	// The first bins are shorter, to learn the drift sooner.
	if h.n > 0 && lower.at-h.opened < min(time.Duration(h.n)*time.Second, binWidth) {
		b := &h.bins[h.n-1]
		if upper.offset <= b.upper.carried(upper.at, drift) {
			b.upper = upper
		}
		if lower.offset >= b.lower.carried(lower.at, drift) {
			b.lower = lower
		}
		return false
	}
	if h.n == maxBins {
		h.n = copy(h.bins[:], h.bins[1:])
	}
	h.bins[h.n] = bin{upper, lower}
	h.n++
	h.opened = lower.at
	return true
}

// tightest returns the best bounds at a time. Each loosens with age at the
// rate decay, so that fresh ones take over from old ones that were lucky.
func (h *history) tightest(at time.Duration, drift, decay float64) (high, low time.Duration) {
	high, low = math.MaxInt64, math.MinInt64
	for _, b := range h.bins[:h.n] {
		high = min(high, b.upper.carried(at, drift+decay))
		low = max(low, b.lower.carried(at, drift-decay))
	}
	return high, low
}

// drift fits a slope to the middles of the finished bins, and returns it with
// its standard error.
//
// It is least squares over pairs of bins. Two bins with unlike round trips saw
// different routes or queues, and the step between them is not drift, so such
// a pair has little weight. With little evidence the slope stays near zero.
func (h *history) drift() (slope, stderr float64) {
	bins := h.bins[:h.n-1]
	if len(bins) < 2 {
		return 0, usualDrift
	}
	noise := spread(bins)
	var sumXY, sumXX float64
	for i, a := range bins {
		for _, b := range bins[i+1:] {
			dx := ((b.upper.at - a.upper.at).Seconds() + (b.lower.at - a.lower.at).Seconds()) / 2
			dy := ((b.upper.offset - a.upper.offset).Seconds() + (b.lower.offset - a.lower.offset).Seconds()) / 2
			if math.Abs(dy) > maxDrift*math.Abs(dx)+4*noise {
				continue // no clock drifts so fast
			}
			unlike := a.width() - b.width()
			weight := 1 / (noise*noise + unlike*unlike) / float64(len(bins))
			sumXY += weight * dx * dy
			sumXX += weight * dx * dx
		}
	}
	precision := sumXX + 1/(usualDrift*usualDrift)
	return min(max(sumXY/precision, -maxDrift), maxDrift), 1 / math.Sqrt(precision)
}

// spread returns how much the width usually changes from bin to bin. It
// needs two bins.
func spread(bins []bin) float64 {
	var buf [maxBins]float64
	steps := buf[:0]
	for i, b := range bins[1:] {
		steps = append(steps, math.Abs(b.width()-bins[i].width()))
	}
	slices.Sort(steps)
	return max(steps[len(steps)/2], minNoise)
}
