package plaza

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
)

// ButtonFire strikes, in the duel.
const ButtonFire = arena.ButtonFire

const (
	maxStick  = 50
	runSpeed  = 6 * Metre // a second, at maxStick
	turnsRate = 35        // a turn of 1 is 1/256 of a circle, this many times a second
)

// Controls packs a player's controls, as arena's are. Forward and side run from -50 to 50, the
// latter positive to the right; turn is in 1/256 of a circle for each 1/35 s, positive to the left.
func Controls(forward, side, turn int8, fire bool) game.Controls {
	return arena.Controls(forward, side, turn, fire)
}

type point struct{ x, y int32 }

func (p point) vec() game.Vec { return game.Vec{X: p.x, Y: p.y} }

func (p point) near(q point, reach int32) bool {
	return max(p.x-q.x, q.x-p.x, p.y-q.y, q.y-p.y) <= reach
}

// body is all that walking reads and writes, and an entity has all of it.
type body struct {
	pos, vel point
	angle    game.Angle
}

// walk moves within a square from the origin to an edge. One who runs into a wall turns away from it.
func (b *body) walk(c game.Controls, tick time.Duration, edge int32) {
	var sticks [3]byte
	copy(sticks[:], c.Data)
	stick := func(i int) int64 { return int64(min(max(int8(sticks[i]), -maxStick), maxStick)) }
	b.angle += game.Angle(int64(int8(sticks[2])) * 256 * turnsRate * int64(tick) / int64(time.Second))
	sin, cos := int64(b.angle.Sin()), int64(b.angle.Cos())
	stride := runSpeed * int64(tick) / int64(time.Second)
	b.vel = point{int32((stick(0)*cos + stick(1)*sin) * stride / (maxStick * game.One)), int32((stick(0)*sin - stick(1)*cos) * stride / (maxStick * game.One))}
	if x := b.pos.x + b.vel.x; x < 0 || x >= edge {
		b.vel.x, b.angle = 0, 1<<15-b.angle
	}
	if y := b.pos.y + b.vel.y; y < 0 || y >= edge {
		b.vel.y, b.angle = 0, -b.angle
	}
	b.pos = point{b.pos.x + b.vel.x, b.pos.y + b.vel.y}
}

func move(e *game.Entity, c game.Controls, tick time.Duration) {
	b := body{pos: point{e.Pos.X, e.Pos.Y}, angle: e.Angle}
	b.walk(c, tick, e.Fields[FieldEdge])
	e.Pos, e.Vel, e.Angle = b.pos.vec(), b.vel.vec(), b.angle
}
