package clocksync

import (
	"slices"
	"time"
)

const maxTrips = 16

// trips smooths the round trip. It uses order statistics, because a moving average would remember a
// stall of seconds long after the link has recovered.
type trips struct {
	recent         [maxTrips]time.Duration // oldest first
	n              int
	sent, returned time.Duration // of the last sample
	usual, jitter  time.Duration
}

func (t *trips) add(s Sample) {
	rtt := max(s.roundTrip(), 0)
	// Samples that return much closer together than they were sent have waited in the same queue, so
	// they count as one.
	if t.n > 0 && s.Returned-t.returned <= (s.Sent-t.sent).Abs()/4 {
		t.recent[t.n-1] = min(t.recent[t.n-1], rtt)
	} else {
		if t.n == maxTrips {
			t.n = copy(t.recent[:], t.recent[1:])
		}
		t.recent[t.n] = rtt
		t.n++
	}
	t.sent, t.returned = s.Sent, s.Returned

	buf := t.recent
	sorted := buf[:t.n]
	slices.Sort(sorted)
	t.usual = mean(sorted[t.n/4 : t.n-t.n/4])
	for i, d := range sorted {
		sorted[i] = (d - t.usual).Abs()
	}
	slices.Sort(sorted)
	t.jitter = sorted[t.n/2]
}

// mean divides as it goes, so that the sum cannot overflow.
func mean(ds []time.Duration) time.Duration {
	if len(ds) == 0 {
		return 0
	}
	n := int64(len(ds))
	var whole, rest int64
	for _, d := range ds {
		whole += int64(d) / n
		rest += int64(d) % n
	}
	return time.Duration(whole + rest/n)
}

// StartDelay returns how long the server waits after announcing the start, so that all players begin
// together. It is the average of their one-way lags, or zero without players.
func StartDelay(oneWay []time.Duration) time.Duration {
	return max(mean(oneWay), 0)
}
