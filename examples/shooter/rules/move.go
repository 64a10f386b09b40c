package rules

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Tile is the side of one square of the level. Speeds are in the same unit, per tick.
const Tile = 400

const radius = 150 // of a player

// The tiles that are not open ground.
const (
	Wall = '#'
	Bush = '*'
)

const garden = `######################
#....................#
#......###..###......#
#.**..............**.#
#.**.#...****...#.**.#
#.**.#..........#.**.#
#.**.#..........#.**.#
#.**.#...****...#.**.#
#.**..............**.#
#......###..###......#
#....................#
######################`

// Level is rows of tiles.
type Level [][]byte

// ParseLevel reads the bytes of game.Setup.Level.
func ParseLevel(b []byte) Level { return bytes.Split(b, []byte("\n")) }

// At returns the tile under a point. All around the level is wall.
func (l Level) At(p game.Vec) byte {
	x, y := int(p.X/Tile), int(p.Y/Tile)
	if p.X < 0 || p.Y < 0 || y >= len(l) || x >= len(l[y]) {
		return Wall
	}
	return l[y][x]
}

func (l Level) fits(p game.Vec) bool {
	for _, corner := range [...]game.Vec{{X: -radius, Y: -radius}, {X: radius, Y: -radius}, {X: -radius, Y: radius}, {X: radius, Y: radius}} {
		if l.At(p.Add(corner)) == Wall {
			return false
		}
	}
	return true
}

// Controls encodes a direction to walk in, each part from -127 to 127, the aim, and the trigger.
func Controls(walk game.Vec, aim game.Angle, fire bool) game.Controls {
	c := game.Controls{Data: binary.LittleEndian.AppendUint16([]byte{byte(walk.X), byte(walk.Y)}, uint16(aim))}
	if fire {
		c.Buttons = 1
	}
	return c
}

// move is all that Step and prediction share. It takes one axis at a time, so a player slides along a wall.
func (l Level) move(e *game.Entity, c game.Controls) {
	var data [4]byte
	copy(data[:], c.Data)
	way := game.Vec{X: int32(int8(data[0])), Y: int32(int8(data[1]))}.WithLen(heroes[e.Fields[Hero]].speed)
	for _, part := range [...]game.Vec{{X: way.X}, {Y: way.Y}} {
		if to := e.Pos.Add(part); l.fits(to) {
			e.Pos = to
		}
	}
	e.Angle = game.Angle(binary.LittleEndian.Uint16(data[2:]))
}

func newMove(setup game.Setup) (game.MoveFunc, error) {
	level := ParseLevel(setup.Level)
	return func(e *game.Entity, _ *game.Extras, c game.Controls, _ time.Duration) { level.move(e, c) }, nil
}
