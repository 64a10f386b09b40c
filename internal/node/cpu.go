package node

import (
	"sync/atomic"
	"time"
)

// Ticks start late once bursts run into each other, near a load of 1. A node acts well before that,
// and stops only well below, so that it does not swing.
const (
	overloadedAbove = 0.6
	recoveredBelow  = 0.45
	// loadMemory is the time over which the load is averaged: one slow moment is no overload.
	loadMemory = 2 * time.Second
	checkEvery = 250 * time.Millisecond
)

// cpuLoad says whether the node is near the end of its CPU.
type cpuLoad struct {
	percent atomic.Int64 // for the metrics

	high                bool
	average             float64
	at, polling, firing time.Duration
}

// update takes the time that the loop has spent so far. The load is the share of all cores that
// bursts take, or that of its one core which reading the socket takes, whichever is more.
func (s *cpuLoad) update(now, polling, firing time.Duration, cores int) (high bool) {
	elapsed := (now - s.at).Seconds()
	poll, fire := (polling-s.polling).Seconds()/elapsed, (firing-s.firing).Seconds()/elapsed
	// A process that was stopped has one long reading, which counts as any other.
	weight := min(elapsed, checkEvery.Seconds()) / loadMemory.Seconds()
	s.average += (min(max(poll, (poll+fire)/float64(cores)), 1) - s.average) * weight
	s.at, s.polling, s.firing = now, polling, firing
	s.high = s.average > overloadedAbove || s.high && s.average > recoveredBelow
	s.percent.Store(int64(100 * s.average))
	return s.high
}
