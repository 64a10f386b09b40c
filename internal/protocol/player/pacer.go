package player

import (
	"time"

	"github.com/tickmesh/tickmesh/clocksync"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// minGap spaces the packets that changes make, which may come in pairs, and early acknowledgements.
	minGap = 8 * time.Millisecond
	// maxGap is the longest time between packets, whatever the tick. Gateways keep time by them.
	maxGap = 50 * time.Millisecond
	// margin is how long before a tick a packet is aimed to arrive, besides the jitter. It allows
	// for a late timer, and for the way from the gateway to the zone.
	margin = 6 * time.Millisecond
	// ackAfter is how many packets of a large transfer make an acknowledgement due.
	ackAfter = 8
	// lossyFor is how long a connection counts as lossy after a ping has gone unanswered.
	lossyFor = time.Minute
)

// A pacer says when a connection sends. A change goes at once. The zone seals a tick when it has a packet
// from a later one, so a tick without a change needs a packet too. That waits for the last
// moment from which it arrives before the zone next ticks. A change that comes first saves it.
type pacer struct {
	unacked    int // packets received since the last was sent
	sentAt     time.Duration
	changeAt   time.Duration // from when a change may go
	quietUntil time.Duration // when a packet goes without one
	lossyUntil time.Duration
}

// Flush sends what is due on a connection, and returns when to call it again. Call it after any action too.
func (s *Session) Flush(now time.Duration, l *GatewayConn) (next time.Duration) {
	s.endIfGameFailed(now)
	if l == s.clock.active {
		s.actions.stampAll(now)
	}
	if next = s.due(now, l); now < next {
		return next
	}
	s.transmit(now, l)
	return s.due(now, l)
}

func (s *Session) due(now time.Duration, l *GatewayConn) time.Duration {
	soon, due := l.pacer.sentAt+minGap, l.pacer.quietUntil
	if l.pacer.unacked >= ackAfter || l.pacer.unacked > 0 && l.stream.Gap() {
		due = soon
	}
	lockstep := s.zone.config.Mode == zones.Lockstep
	if l != s.clock.active || !s.actions.hasUnsent() && l.through > 0 && !lockstep {
		return due
	}
	stamp, ok := s.clock.stamp(now)
	switch {
	case !ok:
		return due
	case s.actions.hasUnsent():
		return min(due, l.pacer.changeAt)
	case l.through == 0 && stamp > 0:
		return soon
	case !lockstep:
		return due
	}
	// In lockstep everybody waits for the consent, so it goes the moment that a tick is over.
	if wait := s.zone.config.End(s.zone.config.TickAt(l.through)) - stamp; wait <= 0 {
		return soon
	} else if !s.zone.config.Turns {
		return min(due, max(soon, now+wait))
	}
	return due
}

// sent notes a packet, whatever it holds.
func (p *pacer) sent(now time.Duration, z *zoneState) {
	p.sentAt, p.unacked, p.quietUntil = now, 0, now+maxGap
	if z.spec == nil || z.waiting() {
		p.quietUntil = now + maxGap/2
	}
}

// schedule times what follows a packet that has a stamp, and whose actions are not marked as sent yet.
func (p *pacer) schedule(now, stamp time.Duration, changed bool, config *zones.Config, clock *clocksync.Estimator) {
	tick := config.Tick
	if changed {
		p.changeAt = max(p.changeAt, now-minGap) + minGap
	}
	if config.Mode == zones.Lockstep {
		return
	}
	// The uncertainty is half of the shortest round trip, so what the usual one adds to it is jitter.
	uplink := clock.RTT() / 2
	lead := uplink + min(margin+max(uplink-clock.Uncertainty(), 0), tick/2)
	// The margin must not cost a whole tick, where a packet from the tick's very start would be in time.
	lead = min(lead, config.End(config.TickAt(uplink))-time.Millisecond)
	latest := config.End(config.TickAt(stamp)+1) - lead%tick
	wait := latest - stamp
	if changed && now < p.lossyUntil {
		wait = minGap // most often the copy is in time for the same tick
	}
	p.quietUntil = now + min(max(wait, minGap), maxGap)
}
