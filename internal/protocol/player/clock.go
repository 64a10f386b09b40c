package player

import (
	"time"

	"github.com/tickmesh/tickmesh/clocksync"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// matchClock is the client's reckoning of match time.
type matchClock struct {
	slew      clocksync.Slew
	lastStamp time.Duration
	// earlier is a link of this epoch whose clock is better than the active one's. A client changes
	// links when the network is at its worst, and that is no time to set a clock.
	earlier *GatewayConn
}

// Time returns the match time, which never runs backwards within an epoch, and whether it is known.
// It is negative between the announcement of the start and the start.
func (s *Session) Time(now time.Duration) (time.Duration, bool) {
	slewed, _, ok := s.times(now)
	return slewed, ok
}

func (l *GatewayConn) matchTime(now time.Duration) time.Duration {
	return l.clock.Remote(now) - l.origin
}

func (s *Session) times(now time.Duration) (slewed, estimate time.Duration, ok bool) {
	l, earlier := s.active, s.earlier
	switch {
	case l == nil || !l.clock.Ready() && earlier == nil || s.status.GetPhase() == pb.Phase_PHASE_WAITING:
		return 0, 0, false
	case earlier == nil:
		estimate = l.matchTime(now)
	case !l.clock.Ready():
		estimate = earlier.matchTime(now)
	default:
		// The active link's bounds are sure, however loose they are.
		middle, slack := l.matchTime(now), l.clock.Uncertainty()
		estimate = min(max(earlier.matchTime(now), middle-slack), middle+slack)
		// A clock that is not being set loses up to a thousandth.
		if l.clock.Settled() && slack <= earlier.clock.Uncertainty()+(now-earlier.heardAt)/1000 {
			s.earlier = nil
		}
	}
	return s.slew.At(now, estimate), estimate, true
}

// keepTime readies the clock for a Welcome on a link.
func (s *Session) keepTime(l *GatewayConn, w *pb.Welcome) {
	switch old := s.active; {
	case w.Epoch != s.epoch:
		s.matchClock = matchClock{}
	case s.status.GetPhase() == pb.Phase_PHASE_WAITING:
		s.earlier = nil
	case l != old && old.clock.Ready() && (s.earlier == nil || old.clock.Uncertainty() < s.earlier.clock.Uncertainty()):
		s.earlier = old
	}
}

// stamp returns the time to put on an action. While the match time is still slewing down it is
// known to be ahead, so the estimate is used: an honest client claims nothing from the future.
func (s *Session) stamp(now time.Duration) (time.Duration, bool) {
	slewed, estimate, ok := s.times(now)
	if s.config.Turns {
		return s.config.End(max(s.shown, s.turn)), ok
	}
	if ok {
		s.lastStamp = max(s.lastStamp, min(slewed, estimate).Truncate(time.Microsecond))
	}
	return s.lastStamp, ok
}
