package entity

import "github.com/tickmesh/tickmesh/game"

// MovedAs returns an entity with the place, speed and direction of another.
func MovedAs(e game.Entity, other *game.Entity) game.Entity {
	e.Pos, e.Vel, e.Acc, e.Angle = other.Pos, other.Vel, other.Acc, other.Angle
	return e
}
