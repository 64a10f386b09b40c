package client

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
)

// Drawn is an entity interpolated between two ticks, ready to draw.
type Drawn struct {
	X, Y, Z float64 // in the game's unit of length
	Angle   float64 // in radians, from -π to π
	// State is the entity at the last tick before the moment that is drawn.
	State game.Entity
	// Extras are those of State. Private is zero unless the player owns the entity.
	Extras game.Extras
}

// View appends the entities to dst as the player should see them now, sorted by ID. It works under
// either kind of replication, and at any frame rate. The player's avatar is predicted. The others are
// interpolated slightly in the past, and commands carry that delay for lag compensation. Team-mates
// who are linked by package mesh are drawn in the present.
//
// It appends nothing until the first entities have arrived, or if the game is not a [game.Viewer].
func (c *Client) View(dst []Drawn) []Drawn {
	c.conn.Do(func(m *connection.Machine, now time.Duration) {
		for _, e := range m.Session.View(now) {
			dst = append(dst, Drawn{e.Pos.X, e.Pos.Y, e.Pos.Z, e.Angle, e.State, m.Session.Extras(&e.State)})
		}
	})
	return dst
}

// Globals returns the part of the view that belongs to no entity. Under state replication it is the
// newest that the zone has sent, and under input replication that of [Client.State]. It is zero until
// then, or if the game is not a [game.GlobalViewer].
func (c *Client) Globals() (g game.Globals) {
	c.conn.Do(func(m *connection.Machine, now time.Duration) { g = m.Session.Globals(now) })
	return g
}

// Setup returns what the game's NewMove gets in the player's zone: its Tick, Zone and Level, and the
// public options. It changes when the player changes zones. Do not change its slices.
func (c *Client) Setup() (s game.Setup) {
	c.conn.Do(func(m *connection.Machine, _ time.Duration) { s = m.Session.Setup() })
	return s
}
