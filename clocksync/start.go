package clocksync

import "time"

// StartDelay returns how long the master waits after announcing the start, so
// that all begin together: the average of the peers' one-way lags, or zero
// without peers.
func StartDelay(oneWay []time.Duration) time.Duration {
	return max(mean(oneWay), 0)
}
