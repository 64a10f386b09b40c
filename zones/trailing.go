package zones

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// trailing is the scheme of Cronin, Filstrup, Kurc and Jamin. It places actions as timewarp does,
// and a tick is sealed when the last copy executes it.
type trailing struct{ timewarp }

func (trailing) due(z *Zone, now time.Duration) (shown, sealed game.Tick) {
	shown = z.ticksOver(now)
	return shown, shown - min(shown, z.config.ticks(z.config.Window))
}

// A trailer runs a few worlds at fixed delays. Its only snapshot is the buffer for copying one world
// to another.
type trailer struct {
	worlds []world // the first leads; the last is at the sealed tick
	delays []game.Tick
	buffer []byte
	sealed bool // the buffer holds the last world
}

func newTrailer(worlds []world, c Config) *trailer {
	t := &trailer{worlds: worlds}
	for _, d := range c.Delays {
		t.delays = append(t.delays, c.ticks(d))
	}
	return t
}

func (t *trailer) load(at game.Tick, snapshot []byte) error {
	t.buffer, t.sealed = append(t.buffer[:0], snapshot...), true
	for i := range t.worlds {
		if err := t.worlds[i].load(at, t.buffer); err != nil {
			return err
		}
	}
	return nil
}

// run repairs each world that has executed a tick without one of its entries, by overwriting it from
// the world behind it. The history reveals the miss as soon as the entry arrives, so the repair does
// not wait for the world behind to reach that tick.
func (t *trailer) run(s *Simulation, to game.Tick) (rollback int) {
	for i := len(t.worlds) - 2; i >= 0; i-- {
		w, behind := &t.worlds[i], &t.worlds[i+1]
		if s.dirty <= w.at || w.at < behind.at {
			if s.dirty <= w.at && w.at > behind.at {
				rollback = max(rollback, int(t.worlds[0].at-min(behind.at, t.worlds[0].at)))
			}
			if last := i+2 == len(t.worlds); !last || !t.sealed {
				t.buffer, t.sealed = behind.save(t.buffer), last
			}
			w.restore(behind.at, t.buffer)
		}
		for w.at+t.delays[i] < to {
			s.step(w)
		}
	}
	return rollback
}

func (t *trailer) seal(s *Simulation) ([]byte, bool) {
	w := &t.worlds[len(t.worlds)-1]
	s.step(w)
	t.buffer, t.sealed = w.save(t.buffer), true
	return t.buffer, w.over
}

func (t *trailer) sealedSnapshot() []byte {
	if !t.sealed {
		t.buffer, t.sealed = t.worlds[len(t.worlds)-1].save(t.buffer), true
	}
	return t.buffer
}

func (t *trailer) leading() *world        { return &t.worlds[0] }
func (t *trailer) last() *world           { return &t.worlds[len(t.worlds)-1] }
func (t *trailer) states(*Simulation) int { return len(t.worlds) }
