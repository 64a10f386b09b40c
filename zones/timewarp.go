package zones

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// timewarp executes every tick on time, guessing any missing input. An action goes into the tick in
// which it was issued. If that tick has already run, the Simulation rolls back.
type timewarp struct{}

func (t timewarp) late(z *Zone, _ Action, tick game.Tick) bool { return tick < t.open(z) }

func (timewarp) open(z *Zone) game.Tick { return z.sim.sealed + 1 }

// due seals a tick once every peer's input for it is in, or it has left the window.
func (timewarp) due(z *Zone, now time.Duration) (shown, sealed game.Tick) {
	shown = z.ticksOver(now)
	return shown, max(z.completeForAll(shown), shown-min(shown, z.config.ticks(z.config.Window)))
}

func (timewarp) uplink(Config, []time.Duration) time.Duration { return 0 }
