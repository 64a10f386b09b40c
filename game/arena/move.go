package arena

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// ButtonFire shoots bullets while it is held.
const ButtonFire = 1 << 0

// The ranges of the sticks. Anything beyond them counts as the limit.
const (
	MaxForward = 50
	MaxSide    = 40
)

const (
	runSpeed  = 6 * Metre              // a second, at MaxForward
	inertia   = 150 * time.Millisecond // the time constant with which speed follows the sticks
	turnsRate = 35                     // a turn of 1 is 1/256 of a circle, this many times a second
)

// Controls packs a player's controls. Forward runs from -50 to 50; side from -40 to 40, positive
// to the right; turn is in 1/256 of a circle for each 1/35 s, positive to the left.
func Controls(forward, side, turn int8, fire bool) game.Controls {
	c := game.Controls{Data: []byte{byte(forward), byte(side), byte(turn)}}
	if fire {
		c.Buttons = ButtonFire
	}
	return c
}

type point struct{ x, y int32 }

func (p point) add(q point) point { return point{p.x + q.x, p.y + q.y} }
func (p point) sub(q point) point { return point{p.x - q.x, p.y - q.y} }
func (p point) dot(q point) int64 { return int64(p.x)*int64(q.x) + int64(p.y)*int64(q.y) }
func (p point) vec() game.Vec     { return game.Vec{X: p.x, Y: p.y} }
func (p point) inField() bool     { return uint32(p.x) <= Size && uint32(p.y) <= Size }

// toward returns the vector of a length in a direction.
func toward(a game.Angle, length int32) point {
	return point{int32(int64(a.Cos()) * int64(length) / game.One), int32(int64(a.Sin()) * int64(length) / game.One)}
}

// body holds everything that movement reads and writes. The entity carries all of it, which makes
// client-side prediction exact.
type body struct {
	pos, vel point
	angle    game.Angle
}

// motion holds the rates for one length of tick, each times game.One.
type motion struct {
	speed int64 // distance a tick, for each unit of a stick
	turn  int64 // angle a tick, for each unit of turn
	grip  int64 // the share of the way to the wanted speed that a tick covers
}

func newMotion(tick time.Duration) motion {
	t := int64(min(max(tick, minTick), maxTick))
	return motion{
		speed: runSpeed * game.One / MaxForward * t / int64(time.Second),
		turn:  256 * turnsRate * game.One * t / int64(time.Second),
		grip:  min(game.One, 2*t*game.One/(2*int64(inertia)+t)), // close to 1 - exp(-t/inertia)
	}
}

func (m motion) move(b *body, c game.Controls) {
	var sticks [3]byte
	copy(sticks[:], c.Data)
	forward := int64(min(max(int8(sticks[0]), -MaxForward), MaxForward))
	side := int64(min(max(int8(sticks[1]), -MaxSide), MaxSide))
	b.angle += game.Angle(int64(int8(sticks[2])) * m.turn / game.One)
	sin, cos := int64(b.angle.Sin()), int64(b.angle.Cos())
	m.slide(&b.pos.x, &b.vel.x, forward*cos+side*sin)
	m.slide(&b.pos.y, &b.vel.y, forward*sin-side*cos)
}

// slide moves along one axis, where push is the sticks' part in it, times game.One.
func (m motion) slide(pos, vel *int32, push int64) {
	want := (push*m.speed + game.One*game.One/2) >> 32
	// Rounding away from zero lets the speed arrive, however short the tick.
	change := (want - int64(*vel)) * m.grip
	if change > 0 {
		change += game.One - 1
	}
	next := min(max(int64(*pos)+int64(*vel)+change>>16, 0), Size)
	*pos, *vel = int32(next), int32(next)-*pos
}

func moveAvatar(e *game.Entity, c game.Controls, tick time.Duration) {
	if e.Fields[FieldHealth] <= 0 {
		return
	}
	b := body{point{e.Pos.X, e.Pos.Y}, point{e.Vel.X, e.Vel.Y}, e.Angle}
	newMotion(tick).move(&b, c)
	e.Pos, e.Vel, e.Angle = b.pos.vec(), b.vel.vec(), b.angle
}
