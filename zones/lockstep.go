package zones

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// lockstep runs a tick only once every player's input for it is complete, so nothing is ever rolled
// back. No frame carries an entry before its tick is complete, so faking lag reveals nothing early.
// Zone.markAbsentees marks a player absent if it delays the others for longer than the timeout.
type lockstep struct{ bucket }

// late is true only of a peer that the zone did not wait for.
func (lockstep) late(z *Zone, _ Action, tick game.Tick) bool { return tick <= z.shown }

func (lockstep) due(z *Zone, now time.Duration) (shown, sealed game.Tick) {
	limit := z.ticksOver(now)
	if z.config.Turns {
		// A turn is not driven by the clock. It runs only if some player has ended it or is leaving.
		limit = z.shown
		if slices.ContainsFunc(z.queue, func(q queued) bool { return q.Kind == Leave }) {
			limit = z.shown + 1
		}
		for i := range z.seats {
			if s := &z.seats[i]; s.awaited && z.completeTick(s) > z.shown {
				limit = z.shown + 1
			}
		}
	}
	closed := z.completeForAll(limit)
	for i := range z.seats {
		if s := &z.seats[i]; s.awaited && z.completeTick(s) <= closed && (closed < limit || z.config.Turns) {
			z.waitingFor = append(z.waitingFor, game.Seat(i))
		}
	}
	return closed, closed
}

// uplink is the slowest peer's: with any less, every tick would stall.
func (lockstep) uplink(_ Config, sorted []time.Duration) time.Duration {
	const limit = 500 * time.Millisecond
	return min(max(sorted[len(sorted)-1], 1), limit)
}
