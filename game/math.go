package game

import "math/bits"

// Rand is a source of random numbers (SplitMix64) whose whole state is its value. Start it as
// Rand(setup.Seed), keep it in the State, and encode it with the rest. It is not for secrets.
type Rand uint64

// Uint64 returns the next 64 random bits.
func (r *Rand) Uint64() uint64 {
	*r += 0x9E3779B97F4A7C15
	z := uint64(*r)
	z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return z ^ z>>31
}

// IntN returns a number from 0 to n-1. It panics if n is not positive.
func (r *Rand) IntN(n int) int {
	if n <= 0 {
		panic("game: IntN needs a positive bound")
	}
	hi, _ := bits.Mul64(r.Uint64(), uint64(n))
	return int(hi)
}

// Angle is a direction in 1/65536 of a circle, from the X axis toward the Y axis. It wraps around
// as a circle does.
type Angle uint16

// One is what Sin and Cos return for 1.
const One = 1 << 16

const quarterTurn = 1 << 14

// Sin returns the sine, from -One to One, off by less than 1, and the same on every platform.
func (a Angle) Sin() int32 {
	x := int64(a % (2 * quarterTurn))
	if x > quarterTurn {
		x = 2*quarterTurn - x
	}
	// An odd polynomial fitted to the first quarter, with 30 bits after the point.
	x <<= 16
	xx := x * x >> 30
	y := 85291978 - 4652626*xx>>30
	y = 693522166 - y*xx>>30
	y = 1686624005 - y*xx>>30
	sin := int32((y*x>>30 + 1<<13) >> 14)
	if a >= 2*quarterTurn {
		return -sin
	}
	return sin
}

// Cos returns the cosine, as Sin does the sine.
func (a Angle) Cos() int32 { return (a + quarterTurn).Sin() }

// Sub returns the shortest turn from b to a, which is negative if it is clockwise.
func (a Angle) Sub(b Angle) int32 { return int32(int16(a - b)) }
