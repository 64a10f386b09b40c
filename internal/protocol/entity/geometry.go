package entity

import "github.com/tickmesh/tickmesh/game"

// Distance is as in game.Interest.
func Distance(a, b game.Vec) int64 { return max(Apart(a.X, b.X), Apart(a.Y, b.Y)) }

// Apart returns the distance of two numbers.
func Apart(a, b int32) int64 { return int64(max(a, b)) - int64(min(a, b)) }

// MovedAs returns an entity with the place, speed and direction of another.
func MovedAs(e game.Entity, other *game.Entity) game.Entity {
	e.Pos, e.Vel, e.Acc, e.Angle = other.Pos, other.Vel, other.Acc, other.Angle
	return e
}
