package render

import (
	"math"

	"github.com/tickmesh/tickmesh/game"
)

// Vec is a position in the game's unit of length.
type Vec struct{ X, Y, Z float64 }

// VecOf converts a game's vector.
func VecOf(v game.Vec) Vec { return Vec{float64(v.X), float64(v.Y), float64(v.Z)} }

// Plus returns v + w*k.
func (v Vec) Plus(w Vec, k float64) Vec { return Vec{v.X + w.X*k, v.Y + w.Y*k, v.Z + w.Z*k} }

// Distance returns how far w is from v.
func (v Vec) Distance(w Vec) float64 {
	d := v.Plus(w, -1)
	return math.Sqrt(d.X*d.X + d.Y*d.Y + d.Z*d.Z)
}

// Entity is an entity as it is to be drawn.
type Entity struct {
	Pos   Vec
	Angle float64 // in radians, from -π to π
	// State is the entity at a tick next to the moment that is drawn.
	State game.Entity
}

// Radians is a unit of game.Angle.
const Radians = 2 * math.Pi / (1 << 16)

// Still returns an entity as it is at its tick.
func Still(e *game.Entity) Entity {
	return Entity{Pos: VecOf(e.Pos), Angle: Wrap(float64(e.Angle) * Radians), State: *e}
}

// Wrap brings an angle to between -π and π.
func Wrap(angle float64) float64 {
	if math.Abs(angle) <= math.Pi {
		return angle
	}
	return math.Remainder(angle, 2*math.Pi)
}

// same reports whether b is where a has moved to, and not a jump or another thing.
func same(a, b *game.Entity) bool {
	return a.ID == b.ID && a.Teleports == b.Teleports && a.Kind == b.Kind
}

// place returns where a is some ticks later or earlier: on its way to next, which is span ticks from it, or
// by dead reckoning if next is nil or has jumped.
func (s *Scene) place(a, next *game.Entity, ticks, span float64) Entity {
	e := Still(a)
	switch {
	case ticks == 0:
	case next != nil && same(a, next):
		e.Pos = e.Pos.Plus(VecOf(next.Pos).Plus(e.Pos, -1), ticks/span)
		e.Angle = Wrap(e.Angle + float64(next.Angle.Sub(a.Angle))*Radians*ticks/span)
	default:
		t := min(ticks, s.horizon)
		e.Pos = e.Pos.Plus(VecOf(a.Vel), t).Plus(VecOf(a.Acc), t*(t+1)/2)
	}
	return e
}

// carryOn extrapolates what dead reckoning cannot, from the two tables before: the angle, and the position of an entity
// that has no velocity.
func (e *Entity) carryOn(before, earlier *game.Entity, ticks float64) {
	a := &e.State
	e.Angle = Wrap(e.Angle + steady(float64(a.Angle.Sub(before.Angle)), float64(before.Angle.Sub(earlier.Angle)))*Radians*ticks)
	if a.Vel == (game.Vec{}) {
		p := VecOf(before.Pos)
		v, w := VecOf(a.Pos).Plus(p, -1), p.Plus(VecOf(earlier.Pos), -1)
		e.Pos = e.Pos.Plus(Vec{steady(v.X, w.X), steady(v.Y, w.Y), steady(v.Z, w.Z)}, ticks)
	}
}

// steady returns the shorter of two steps in one direction, and otherwise zero. So a single step is not overshot.
func steady(a, b float64) float64 { return min(max(0, min(a, b)), max(a, b)) }
