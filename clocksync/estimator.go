package clocksync

import "time"

const (
	// settledAfter is the number of samples that a match waits for.
	settledAfter = 8
	// maxStamp keeps sums and differences of stamps inside an int64.
	maxStamp = 1<<61 - 1<<56
	// granularity allows for clocks that tick coarsely.
	granularity = time.Millisecond
	// restartAfter samples in a row that contradict the history prove that a
	// clock has stepped. Fewer may be corrupt.
	restartAfter = 3
	// wander is the rate at which a bound loosens with age, even when the drift is known.
	wander = 50e-6
)

// Sample is one exchange with the remote side. The time between Received and
// Replied is taken out of the round trip, so a reply may wait for a packet to
// ride on.
type Sample struct {
	Sent     time.Duration // local clock
	Received time.Duration // remote clock
	Replied  time.Duration // remote clock
	Returned time.Duration // local clock
}

func (s Sample) roundTrip() time.Duration {
	return (s.Returned - s.Sent) - (s.Replied - s.Received)
}

func (s Sample) possible() bool {
	if min(s.Sent, s.Received, s.Replied, s.Returned) < -maxStamp ||
		max(s.Sent, s.Received, s.Replied, s.Returned) > maxStamp {
		return false
	}
	return s.Returned >= s.Sent && s.Replied >= s.Received &&
		s.roundTrip() >= -granularity-scale(s.Returned-s.Sent, maxDrift)
}

// Estimator follows the offset and drift of one remote clock. The zero value
// is ready for use, and takes the clocks to be equal until it has a sample.
//
// No packet arrives before it is sent, so each direction of a sample bounds
// the offset from one side. The estimate is the middle of the tightest two
// bounds. A delayed packet only gives a loose bound, and so does no harm.
type Estimator struct {
	history history
	trips   trips

	at             time.Duration // local time of the estimate
	offset         time.Duration // remote minus local, at that time
	uncertainty    time.Duration
	drift          float64
	driftError     float64
	contradictions int
}

// Add takes a sample into account. It ignores one that no pair of clocks
// could have produced. If a clock steps, as when a laptop wakes, the
// estimator starts afresh at the third sample that shows it.
func (e *Estimator) Add(s Sample) {
	if !s.possible() {
		return
	}
	upper := bound{at: s.Sent, offset: s.Received - s.Sent}
	lower := bound{at: s.Returned, offset: s.Replied - s.Returned}
	if e.Ready() && e.contradicts(upper, lower) {
		e.contradictions++
		if e.contradictions < restartAfter {
			return
		}
		*e = Estimator{}
	}
	e.contradictions = 0
	if !e.Ready() || s.Returned > e.at {
		e.at = s.Returned
	}
	e.trips.add(s)
	if e.history.add(upper, lower, e.drift) {
		e.drift, e.driftError = e.history.drift()
	}
	high, low := e.history.tightest(e.at, e.drift, wander+e.driftError)
	e.offset = low + (high-low)/2
	e.uncertainty = (high - low).Abs() / 2
}

// contradicts reports whether the bounds leave no offset that the estimate allows.
func (e *Estimator) contradicts(upper, lower bound) bool {
	// Drift that is not known yet can have moved any bound in the history.
	age := (lower.at - e.history.bins[0].upper.at).Abs()
	slack := e.uncertainty + granularity + scale(age, maxDrift)
	return upper.carried(e.at, e.drift) < e.offset-slack ||
		lower.carried(e.at, e.drift) > e.offset+slack
}

// Ready reports whether there is an estimate, which takes one sample.
func (e *Estimator) Ready() bool { return e.history.n > 0 }

// Settled reports whether the estimate is good enough to start a match, which takes eight samples.
// Samples that arrive in one burst after a stall count as one.
func (e *Estimator) Settled() bool { return e.trips.n >= settledAfter }

// Remote returns what the remote clock reads at a local time.
func (e *Estimator) Remote(local time.Duration) time.Duration {
	return local + e.offset + scale(local-e.at, e.drift)
}

// Local returns what the local clock reads at a remote time.
func (e *Estimator) Local(remote time.Duration) time.Duration {
	since := remote - e.offset - e.at
	return e.at + since - scale(since, e.drift/(1+e.drift))
}

// RTT returns the usual round trip: the mean of the middle half of the last
// 16. A stall hardly moves it.
func (e *Estimator) RTT() time.Duration { return e.trips.usual }

// Jitter returns the median distance of those round trips from RTT.
func (e *Estimator) Jitter() time.Duration { return e.trips.jitter }

// Uncertainty returns the worst-case error of the estimate at the last sample, however asymmetric the
// path. It is about half the shortest round trip. On a symmetric path the real error is far smaller.
func (e *Estimator) Uncertainty() time.Duration { return e.uncertainty }

// Drift returns how much faster the remote clock runs: 200e-6 is 200 ppm.
func (e *Estimator) Drift() float64 { return e.drift }

func scale(d time.Duration, by float64) time.Duration {
	return time.Duration(float64(d) * by)
}
