package player

import (
	"time"

	"github.com/tickmesh/tickmesh/clocksync"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// matchClock is the client's estimate of match time.
type matchClock struct {
	zone      *zoneState
	active    *GatewayConn // the connection that brought the latest Welcome
	slew      clocksync.Slew
	lastStamp time.Duration
	// earlier is a connection of this epoch whose clock is better than the active one's. A client changes
	// connections when the network is at its worst, and that is no time to set a clock.
	earlier *GatewayConn
}

// Time returns the match time, which never runs backwards within an epoch, and whether it is known.
// It is negative between the announcement of the start and the start.
func (s *Session) Time(now time.Duration) (time.Duration, bool) {
	slewed, _, ok := s.clock.times(now)
	return slewed, ok
}

func (l *GatewayConn) matchTime(now time.Duration) time.Duration {
	return l.clock.Remote(now) - l.origin
}

func (c *matchClock) times(now time.Duration) (slewed, estimate time.Duration, ok bool) {
	l, earlier := c.active, c.earlier
	switch {
	case l == nil || !l.clock.Ready() && earlier == nil || c.zone.waiting() || c.zone.ended != nil:
		return 0, 0, false
	case earlier == nil:
		estimate = l.matchTime(now)
	case !l.clock.Ready():
		estimate = earlier.matchTime(now)
	default:
		// The active connection's bounds are sure, however loose they are.
		middle, slack := l.matchTime(now), l.clock.Uncertainty()
		estimate = min(max(earlier.matchTime(now), middle-slack), middle+slack)
		// A clock that is not being set loses up to a thousandth.
		if l.clock.Settled() && slack <= earlier.clock.Uncertainty()+(now-earlier.heardAt)/1000 {
			c.earlier = nil
		}
	}
	return c.slew.At(now, estimate), estimate, true
}

// welcome makes the connection of a Welcome the active one.
func (c *matchClock) welcome(l *GatewayConn, w *pb.Welcome) {
	switch old := c.active; {
	case protocol.Epoch(w.Epoch) != c.zone.epoch:
		c.slew, c.lastStamp, c.earlier = clocksync.Slew{}, 0, nil
	case c.zone.waiting():
		c.earlier = nil
	case l != old && old.clock.Ready() && (c.earlier == nil || old.clock.Uncertainty() < c.earlier.clock.Uncertainty()):
		c.earlier = old
	}
	c.active = l
}

// stamp returns the time to put on an action. While the match time is still slewing down it is
// known to be ahead, so the estimate is used: an honest client claims nothing from the future.
func (c *matchClock) stamp(now time.Duration) (time.Duration, bool) {
	slewed, estimate, ok := c.times(now)
	if c.zone.config.Turns {
		return c.zone.config.End(max(c.zone.shown, c.zone.turn)), ok
	}
	if ok {
		c.lastStamp = max(c.lastStamp, min(slewed, estimate).Truncate(time.Microsecond))
	}
	return c.lastStamp, ok
}

// sceneTime returns the match time, and whether ticks follow it. If not, the picture stands still.
func (c *matchClock) sceneTime(now time.Duration) (time.Duration, bool) {
	at, _, ok := c.times(now)
	return at, ok && !c.zone.config.Turns && c.zone.running()
}
