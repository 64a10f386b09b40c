package sim

import (
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// Published returns the key events that backends have been given.
func (m *Match) Published() []*pb.Event { return m.stream }

// Records returns the main zone's journal.
func (m *Match) Records() [][]byte { return m.main.records }

// History returns the main zone's final entries, by tick.
func (m *Match) History() []zones.Entry { return m.main.entries }

// Actions returns a client's actions in the final history.
func (m *Match) Actions(c *Client) (actions []zones.Entry) {
	seated := false
	for _, e := range m.main.entries {
		switch {
		case e.Seat != c.pass.Seat:
		case e.Kind == zones.Join:
			seated = protocol.Ticket(e.Ticket) == c.pass.Ticket
		case seated && e.Kind.IsAction():
			actions = append(actions, e)
		}
	}
	return actions
}

// inGame reports whether a client's player was in the game in a tick of the final history. One who is about to leave
// does not count.
func (m *Match) inGame(c *Client, tick game.Tick) bool {
	joined := slices.ContainsFunc(m.main.entries, func(e zones.Entry) bool {
		return e.Kind == zones.Join && protocol.Ticket(e.Ticket) == c.pass.Ticket && e.Tick <= tick
	})
	return joined && c.Session.Refusal().GetReason() != protocol.Removed && !c.dismissed
}

// Replay executes the final history on one machine, one tick after another, with no scheme and no
// rollback. It lends each tick, and the state after it.
func (m *Match) Replay(each func(zones.Sealed, game.State)) error {
	setup := game.Setup{Seed: m.main.spec.Seed, Tick: m.Zone().Tick, Options: m.main.spec.Options}
	g, _ := m.versions().Find(m.main.spec.Game, m.main.spec.GameVersion)
	s, err := zones.NewSimulation(g, setup, zones.Config{})
	defer func() { s.Release() }()
	entries := m.main.entries
	for tick := game.Tick(1); err == nil && int(tick) < len(m.main.ticks); tick++ {
		if s, err = m.cross(s, setup); err != nil {
			break
		}
		n := slices.IndexFunc(entries, func(e zones.Entry) bool { return e.Tick != tick })
		if n < 0 {
			n = len(entries)
		}
		for _, e := range entries[:n] {
			s.Add(e)
		}
		entries = entries[n:]
		err = s.Seal(tick, func(t zones.Sealed) { each(t, s.State()) })
	}
	return err
}
