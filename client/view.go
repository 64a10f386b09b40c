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
			dst = append(dst, Drawn{e.Pos.X, e.Pos.Y, e.Pos.Z, e.Angle, e.State})
		}
	})
	return dst
}
