package clocksync

import (
	"math"
	"time"
)

// TickAt returns the tick whose period holds the match time t. Tick n covers
// [(n-1)*tick, n*tick), and the time before the start is tick 0. The result
// stops at the largest uint32. The length of a tick must be positive.
func TickAt(t, tick time.Duration) uint32 {
	if t < 0 {
		return 0
	}
	return uint32(min(t/tick, math.MaxUint32-1)) + 1
}

// StartDelay returns how long the master waits after announcing the start, so
// that all begin together: the average of the peers' one-way lags, or zero
// without peers.
func StartDelay(oneWay []time.Duration) time.Duration {
	return max(mean(oneWay), 0)
}
