package play

import (
	"encoding/json"
	"fmt"
	"math"
	"math/bits"
	"time"
)

// precision is how many bits of a value are kept: to the microsecond below 1 ms, and to 0.2% above.
const precision = 10

// Histogram counts durations in at most 200 kB, however many there are. The zero value is empty.
type Histogram struct {
	counts []uint64
	total  uint64
	max    time.Duration
}

// Add counts a duration. A negative one counts as zero.
func (h *Histogram) Add(d time.Duration) {
	us := uint64(max(d, 0) / time.Microsecond)
	shift := max(bits.Len64(us)-precision, 0)
	i := shift<<(precision-1) + int(us>>shift)
	h.grow(i + 1)
	h.counts[i]++
	h.total++
	h.max = max(h.max, d)
}

func (h *Histogram) grow(n int) {
	if n > len(h.counts) {
		h.counts = append(h.counts, make([]uint64, n-len(h.counts))...)
	}
}

// Merge adds all that another histogram has counted.
func (h *Histogram) Merge(o *Histogram) {
	h.grow(len(o.counts))
	for i, n := range o.counts {
		h.counts[i] += n
	}
	h.total, h.max = h.total+o.total, max(h.max, o.max)
}

// Quantile returns a duration that the share q of those counted does not exceed, rounded up.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank, seen := max(uint64(math.Ceil(q*float64(h.total))), 1), uint64(0)
	for i, n := range h.counts {
		if seen += n; seen >= rank {
			shift := max(i>>(precision-1)-1, 0)
			top := (i-shift<<(precision-1)+1)<<shift - 1
			return min(time.Duration(top)*time.Microsecond, h.max)
		}
	}
	return 0
}

// Percentiles is a summary in milliseconds. With a Count of zero nothing was measured.
type Percentiles struct {
	P50   float64 `json:"p50"`
	P95   float64 `json:"p95"`
	P99   float64 `json:"p99"`
	Max   float64 `json:"max"`
	Count uint64  `json:"count"`
}

// MarshalJSON leaves out what was not measured.
func (p Percentiles) MarshalJSON() ([]byte, error) {
	if p.Count == 0 {
		return []byte(`{"count":0}`), nil
	}
	type plain Percentiles
	return json.Marshal(plain(p))
}

// Missing stands for a figure that was not measured.
const Missing = "-"

// Figure formats a figure, if it was measured.
func Figure(measured bool, format string, args ...any) string {
	if !measured {
		return Missing
	}
	return fmt.Sprintf(format, args...)
}

// Percentiles returns the summary.
func (h *Histogram) Percentiles() Percentiles {
	return Percentiles{Millis(h.Quantile(0.5)), Millis(h.Quantile(0.95)), Millis(h.Quantile(0.99)), Millis(h.max), h.total}
}

// Millis converts a duration as a report gives it: in milliseconds, to two places.
func Millis(d time.Duration) float64 {
	return float64(d.Round(10*time.Microsecond)/time.Microsecond) / 1000
}
