package zones

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Mode names a scheme.
type Mode string

// The schemes.
const (
	Bucket   Mode = "bucket"
	Timewarp Mode = "timewarp"
	Trailing Mode = "trailing"
	Lockstep Mode = "lockstep"
)

// A scheme holds the rules that differ between modes.
type scheme interface {
	// late reports whether an action, which belongs in the tick given, has come too late for it.
	late(z *Zone, a Action, tick game.Tick) bool
	// open returns the earliest tick that can still take an entry.
	open(z *Zone) game.Tick
	// due returns how far the zone may show and seal at a match time.
	due(z *Zone, now time.Duration) (shown, sealed game.Tick)
	// uplink picks, from the peers' sorted uplinks, the one that the playout delay must cover.
	uplink(c Config, sorted []time.Duration) time.Duration
}

var schemes = map[Mode]scheme{
	Bucket:   bucket{},
	Timewarp: timewarp{},
	Trailing: trailing{},
	Lockstep: lockstep{},
}

// Config is a zone's settings. A zero field takes its default.
type Config struct {
	Mode Mode          // default Timewarp
	Tick time.Duration // default 40 ms
	// Playout is how long an action waits in Bucket and Lockstep. Zero adapts it to the players'
	// latency.
	Playout time.Duration
	// DropLate drops a late action, where the default is to defer it.
	DropLate bool
	// MaxDefer is the age at which a late action is dropped in any case; default 1 s.
	MaxDefer time.Duration
	// Window limits rollback in Timewarp, and prediction in any client; default 400 ms.
	Window time.Duration
	// Delays are those of Trailing's copies, rising from 0. The last one is the Window.
	Delays []time.Duration
	// Timeout is how long a silent player is waited for; default 1 s, or 1 min with Turns.
	Timeout time.Duration
	// Turns makes a Lockstep tick last until every player has ended its turn.
	Turns bool
	// MaxRewind caps Command.Rewind; default 200 ms.
	MaxRewind time.Duration
}

const maxCopies = 8

// Normalize fills in the defaults. Its error names the setting that is wrong, as match.create
// spells it.
func (c Config) Normalize() (Config, error) {
	c.Mode = cmp.Or(c.Mode, Timewarp)
	if schemes[c.Mode] == nil {
		return c, fmt.Errorf("mode: %q is none of %q", c.Mode, slices.Sorted(maps.Keys(schemes)))
	}
	switch {
	case c.Turns && c.Mode != Lockstep:
		return c, errors.New("turns: only lockstep can wait for a player to think")
	case c.Playout != 0 && (c.Mode == Timewarp || c.Mode == Trailing || c.Turns):
		return c, errors.New("playout: only bucket, and lockstep without turns, delay commands")
	case len(c.Delays) > 0 && c.Mode != Trailing:
		return c, errors.New("delays: only trailing has copies at delays")
	}
	c.Tick = cmp.Or(c.Tick, 40*time.Millisecond)
	c.MaxDefer = cmp.Or(c.MaxDefer, time.Second)
	c.MaxRewind = cmp.Or(c.MaxRewind, 200*time.Millisecond)
	if c.Turns {
		c.Timeout = cmp.Or(c.Timeout, time.Minute)
	}
	c.Timeout = cmp.Or(c.Timeout, time.Second)
	if n := len(c.Delays); n > 0 {
		if n < 2 || n > maxCopies || c.Delays[0] != 0 || !slices.IsSorted(c.Delays) || c.Delays[1] == 0 {
			return c, fmt.Errorf("delays: give 2 to %d, rising from 0s", maxCopies)
		}
		c.Window = cmp.Or(c.Window, c.Delays[n-1])
		if c.Window != c.Delays[n-1] {
			return c, errors.New("window: in trailing it is the last of the delays")
		}
	}
	c.Window = cmp.Or(c.Window, 400*time.Millisecond)
	if c.Mode == Trailing && len(c.Delays) == 0 {
		c.Delays = []time.Duration{0, c.Window / 4, c.Window / 2, c.Window}
	}
	const ms = time.Millisecond
	return c, cmp.Or(
		within("tick", c.Tick, (time.Second/128).Truncate(time.Microsecond), time.Second),
		within("playout", c.Playout, 0, 2*time.Second),
		within("max_defer", c.MaxDefer, ms, 10*time.Second),
		within("window", c.Window, ms, 2*time.Second),
		within("timeout", c.Timeout, 100*ms, map[bool]time.Duration{false: 10 * time.Second, true: time.Hour}[c.Turns]),
		within("max_rewind", c.MaxRewind, ms, time.Second))
}

func within(name string, d, low, high time.Duration) error {
	if d < low || d > high {
		return fmt.Errorf("%s: %v is not from %v to %v", name, d, low, high)
	}
	return nil
}

// ticks rounds a duration up to whole ticks.
func (c Config) ticks(d time.Duration) game.Tick { return game.Tick((d + c.Tick - 1) / c.Tick) }

// TickAt returns the tick whose period holds a match time.
func (c Config) TickAt(t time.Duration) game.Tick { return game.Tick(max(t, 0)/c.Tick) + 1 }

// End returns the match time at which a tick's period ends, and it is due.
func (c Config) End(t game.Tick) time.Duration { return time.Duration(t) * c.Tick }

// Horizon returns how many ticks a client may predict beyond what the zone has shown, besides the
// playout delay.
func (c Config) Horizon() game.Tick { return c.ticks(c.Window) }

// CapRewind clamps a claimed Command.Rewind to MaxRewind.
func (c Config) CapRewind(ticks uint8) uint8 { return min(ticks, uint8(c.MaxRewind/c.Tick)) }
