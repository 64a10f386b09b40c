package sim

import (
	"bytes"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

// checkPrivate demands that a client holds nothing that is private to another.
func (c *Client) checkPrivate() {
	entities, extras := c.Session.Entities()
	for _, x := range extras {
		owned := func(e game.Entity) bool { return e.ID == x.ID && e.OwnedBy(c.Session.Info().Seat) }
		if x.Private.Len() > 0 && !slices.ContainsFunc(entities, owned) {
			c.match.Fault("%s holds what is private to the owner of entity %d", c.name, x.ID)
		}
	}
}

// auditSetups demands that each client has the level and the public options of its last zone and, under state
// replication, neither the seed nor the other options.
func (m *Match) auditSetups() {
	for _, c := range m.Clients {
		told := c.Session.Info().Spec
		if told == nil {
			continue
		}
		if told.StateReplication && (told.Seed != 0 || len(told.Options) > 0) {
			m.Fault("%s is told the seed or the options", c.name)
		}
		g, _ := m.Cluster.config.Games.Find(told.Game, told.GameVersion)
		if g.Level == nil && g.PublicOptions == nil {
			continue
		}
		s, err := protocol.Simulate(g, m.zone(told.Zone).spec)
		s.Release()
		if got := c.Session.Setup(); err != nil || !bytes.Equal(got.Level, s.Prepared().Public.Level) || !bytes.Equal(got.Options, s.Prepared().Public.Options) {
			m.Fault("%s has another level or other public options than its zone: %v", c.name, err)
		}
	}
}
