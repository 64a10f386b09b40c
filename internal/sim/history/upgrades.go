package history

import (
	"errors"
	"hash/crc32"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
)

// revisions returns two more versions of each game. The second fails to load some states, so that an upgrade can pass
// its trial and then fail, in one zone of many.
func revisions(games protocol.Games) (all protocol.Games) {
	for _, g := range games {
		all = append(all, sim.Revise(g, "sure", nil), sim.Revise(g, "fussy", func(_ game.Setup, state []byte) error {
			if crc32.ChecksumIEEE(state)%6 == 0 {
				return errors.New("this state is refused")
			}
			return nil
		}, "sure"))
	}
	return all
}

// planUpgrades pushes new versions of a match's game amid the faults, and upgrades the match to each.
func (h *history) planUpgrades(m *sim.Match, name string) {
	for _, g := range h.modules {
		if g.Name != name || !h.Chance(0.7) {
			continue
		}
		h.unsettled++
		first := true
		h.After(h.Between(0, h.length/2), func() {
			h.Push(sim.ModuleOf(g), func(_ api.GameVersion, err error) {
				if err != nil {
					h.Fault("the push of %s version %s fails: %w", g.Name, g.Version, err)
				}
				if first {
					first = false
					h.upgrade(m, g.Version)
				}
			})
		})
	}
}

func (h *history) upgrade(m *sim.Match, version string) {
	first := true
	m.Upgrade(version, func(_ api.Match, err error) {
		if first {
			first, h.unsettled = false, h.unsettled-1
		}
		// A node that was out of reach during the push may lack the version for a moment.
		if code := api.Code(err); err != nil && code != protocol.Invalid && code != protocol.Conflict && (code != protocol.Ended || m.Ending() == nil) {
			h.Fault("the upgrade of %s to version %s fails: %w", m.ID(), version, err)
		}
	})
}
