package view

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/clocksync"
)

// ClockWantedFor is how long a node's clock is followed after WantClock.
const ClockWantedFor = 15 * time.Second

// remoteClock is what is known of another node's clock. Only those of the neighbours, and those that are wanted, are
// measured by round trips. Of the others there is the time in their last heartbeats, which is late by one way.
type remoteClock struct {
	estimator   *clocksync.Estimator
	wantedUntil time.Duration
	rough       [2]time.Duration
	heard       bool
	echo        echo
	unechoed    bool
}

func (c *remoteClock) takeEcho(to string) []echo {
	if !c.unechoed {
		return nil
	}
	c.echo.To, c.unechoed = to, false
	return []echo{c.echo}
}

func (v *View) timeBeat(now time.Duration, n *node, b *beat) {
	c := &n.clock
	c.echo, c.unechoed = echo{Sent: b.Sent, Received: now}, true
	if !c.heard {
		c.heard, c.rough[0] = true, b.Sent-now
	}
	c.rough = [2]time.Duration{b.Sent - now, c.rough[0]}
	for _, e := range b.Echoes {
		if (e.To == "" || e.To == v.self.address) && (n.watched || now < c.wantedUntil) {
			if c.estimator == nil {
				c.estimator = new(clocksync.Estimator)
			}
			c.estimator.Add(clocksync.Sample{Sent: e.Sent, Received: e.Received, Replied: b.Sent, Returned: now})
		}
	}
}

// Offset returns another node's clock less this one's.
func (v *View) Offset(now time.Duration, address string) (time.Duration, bool) {
	n := v.nodes[address]
	if n == nil {
		return 0, false
	}
	if e := n.clock.estimator; e != nil && e.Ready() {
		return e.Remote(now) - now, true
	}
	return max(n.clock.rough[0], n.clock.rough[1]), n.clock.heard
}

// WantClock has a node's clock measured, at once if it is not yet, and then in turn with the others that are wanted.
func (v *View) WantClock(now time.Duration, address string) {
	n := v.nodes[address]
	if n == nil || n == v.self || n.dead {
		return
	}
	n.clock.wantedUntil = now + ClockWantedFor
	if !slices.Contains(v.clocks, n) {
		v.clocks = append(v.clocks, n)
		v.sampleClock(now, n)
	}
}

func (v *View) sampleClock(now time.Duration, n *node) {
	if !n.watched && !n.dead {
		v.beatTo(now, n, &beat{Ask: true})
	}
}

// sampleClocks measures one clock, however many are wanted.
func (v *View) sampleClocks(now time.Duration) {
	if len(v.clocks) == 0 {
		return
	}
	n := v.clocks[0]
	v.clocks = v.clocks[1:]
	if now < n.clock.wantedUntil {
		v.clocks = append(v.clocks, n)
		v.sampleClock(now, n)
	} else if !n.watched {
		v.releaseClock(now, n)
	}
}

func (v *View) releaseClock(now time.Duration, n *node) {
	if now >= n.clock.wantedUntil {
		n.clock.estimator = nil
	}
}
