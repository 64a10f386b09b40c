package node

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Ticks start late once bursts run into each other, near a load of 1. A node acts well before that,
// and stops only well below, so that it does not swing.
const (
	strainedAbove = 0.6
	relievedBelow = 0.45
	// strainMemory is the time over which the load is averaged: one slow moment is no overload.
	strainMemory = 2 * time.Second
)

// strain says whether the node is near the end of its CPU.
type strain struct {
	high atomic.Bool
	load atomic.Int64 // in percent, for the metrics

	average             float64
	at, polling, firing time.Duration
}

// update takes the time that the loop has spent so far. The load is the share of all cores that
// bursts take, or that of its one core which reading the socket takes, whichever is more.
func (s *strain) update(now, polling, firing time.Duration, cores int) (high bool) {
	elapsed := (now - s.at).Seconds()
	poll, fire := (polling-s.polling).Seconds()/elapsed, (firing-s.firing).Seconds()/elapsed
	// A process that was stopped has one long reading, which counts as any other.
	weight := min(elapsed, tendEvery.Seconds()) / strainMemory.Seconds()
	s.average += (min(max(poll, (poll+fire)/float64(cores)), 1) - s.average) * weight
	s.at, s.polling, s.firing = now, polling, firing
	high = s.average > strainedAbove || s.high.Load() && s.average > relievedBelow
	s.high.Store(high)
	s.load.Store(int64(100 * s.average))
	return high
}

// relieve sheds what can be shed while the node is strained. New matches are refused by full.
func (n *Node) relieve() {
	polling, firing := n.loop.Spent()
	was := n.strain.high.Load()
	if high := n.strain.update(n.env.Scheduler.Now(), polling, firing, runtime.GOMAXPROCS(0)); high != was {
		if n.gateway.Shed(high); high {
			n.env.Log.Warn("the node is short of CPU: it takes no new matches or spectators, and sends fewer entities")
		}
	}
}
