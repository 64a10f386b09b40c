package clocksync

import "time"

// StartDelay returns how long the server waits after announcing the start, so that all players begin
// together. It is the average of their one-way lags, or zero without players.
func StartDelay(oneWay []time.Duration) time.Duration {
	return max(mean(oneWay), 0)
}
