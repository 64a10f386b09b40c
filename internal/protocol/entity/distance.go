package entity

import (
	"github.com/tickmesh/tickmesh/game"
)

// Distance is as in game.Interest.
func Distance(a, b game.Vec) int64 { return max(Apart(a.X, b.X), Apart(a.Y, b.Y)) }

// Apart returns the distance of two numbers.
func Apart(a, b int32) int64 { return int64(max(a, b)) - int64(min(a, b)) }
