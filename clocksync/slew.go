package clocksync

import "time"

const (
	// maxSteer is how much faster or slower than the local clock a Slew runs.
	maxSteer = 0.05
	// maxSlewed is the largest error that is corrected gradually.
	maxSlewed = 500 * time.Millisecond
)

// Slew is a clock that follows a moving target and never runs backwards. The
// zero value is ready for use.
type Slew struct {
	local, now time.Duration
	started    bool
	waiting    bool
}

// At returns the clock's reading at a local time, given the target that it should read then.
//
// The first call returns target. After that the time runs up to 5% faster or
// slower than the local clock until it meets the target. Over half a second
// behind, it jumps. Over half a second ahead, it stands still until the target
// has caught up.
func (s *Slew) At(local, target time.Duration) time.Duration {
	if !s.started {
		*s = Slew{local: local, now: target, started: true}
		return target
	}
	elapsed := max(local-s.local, 0)
	s.local += elapsed
	behind := target - (s.now + elapsed)
	if s.waiting || behind.Abs() > maxSlewed {
		s.waiting = target < s.now
		s.now = max(s.now, target)
		return s.now
	}
	limit := scale(elapsed, maxSteer)
	s.now += elapsed + min(max(behind, -limit), limit)
	return s.now
}

// Reset clears the clock's state, so that the next call of At may go back in time, as a new epoch
// requires.
func (s *Slew) Reset() { *s = Slew{} }
