package game

import (
	"math"
	"math/bits"
)

// Everything here gives the same result on every platform, and in the TypeScript client. Nothing overflows: a
// result that does not fit is the nearest one that does.

func saturate(n int64) int32 { return int32(min(max(n, math.MinInt32), math.MaxInt32)) }

func abs(n int32) int64 { return max(int64(n), -int64(n)) }

// MulDiv returns a*b/c, rounded toward zero. With One as b or c, it divides or multiplies fixed-point numbers. It
// panics if c is zero.
func MulDiv(a, b, c int32) int32 { return saturate(int64(a) * int64(b) / int64(c)) }

// Sqrt returns the square root, rounded down.
func Sqrt(n uint64) uint32 {
	// The float is only a guess, which the loops make exact.
	root := min(uint64(math.Sqrt(float64(n))), math.MaxUint32)
	for root*root > n {
		root--
	}
	for root < math.MaxUint32 && (root+1)*(root+1) <= n {
		root++
	}
	return uint32(root)
}

// Atan2 returns the direction of the point (x, y), off by less than 0.53. It is exact along the axes and the
// diagonals, and 0 at the origin.
func Atan2(y, x int32) Angle {
	small, large := min(abs(x), abs(y)), max(abs(x), abs(y))
	if large == 0 {
		return 0
	}
	// An odd polynomial fitted to the first eighth. The slope has 30 bits after the point, and the angle 16.
	slope := small << 30 / large
	square, sum := slope*slope>>30, int64(0)
	for _, term := range [...]int64{8012205, 35991981, 79589467, 132299589, 227369854, 683549731} {
		sum = term - sum*square>>30
	}
	a := Angle((sum*slope>>30 + 1<<15) >> 16)
	if abs(y) > abs(x) {
		a = quarterTurn - a
	}
	if x < 0 {
		a = 2*quarterTurn - a
	}
	if y < 0 {
		a = -a
	}
	return a
}

// Vec returns the flat vector that has this direction and a length.
func (a Angle) Vec(length int32) Vec { return Vec{X: length}.Rotate(a) }

// Angle returns the direction of X and Y, as Atan2 does.
func (v Vec) Angle() Angle { return Atan2(v.Y, v.X) }

// Rotate turns v about the Z axis, and rounds to the nearest. Its precision is that of Sin and Cos.
func (v Vec) Rotate(a Angle) Vec {
	// Halves go away from zero, so that opposite vectors stay opposite.
	round := func(n int64) int32 { return saturate((n + (n>>63|1)*(One/2)) / One) }
	x, y, sin, cos := int64(v.X), int64(v.Y), int64(a.Sin()), int64(a.Cos())
	return Vec{round(x*cos - y*sin), round(x*sin + y*cos), v.Z}
}

// Add returns v+w.
func (v Vec) Add(w Vec) Vec {
	return Vec{saturate(int64(v.X) + int64(w.X)), saturate(int64(v.Y) + int64(w.Y)), saturate(int64(v.Z) + int64(w.Z))}
}

// Sub returns v-w.
func (v Vec) Sub(w Vec) Vec {
	return Vec{saturate(int64(v.X) - int64(w.X)), saturate(int64(v.Y) - int64(w.Y)), saturate(int64(v.Z) - int64(w.Z))}
}

// Scale returns v*num/den, as MulDiv does.
func (v Vec) Scale(num, den int32) Vec {
	return Vec{MulDiv(v.X, num, den), MulDiv(v.Y, num, den), MulDiv(v.Z, num, den)}
}

// Dot returns the dot product.
func (v Vec) Dot(w Vec) int64 {
	var sum, high uint64 // 128 bits, in two's complement
	for _, product := range [...]int64{int64(v.X) * int64(w.X), int64(v.Y) * int64(w.Y), int64(v.Z) * int64(w.Z)} {
		var carry uint64
		sum, carry = bits.Add64(sum, uint64(product), 0)
		high += uint64(product>>63) + carry
	}
	if int64(high) != int64(sum)>>63 {
		return math.MaxInt64 ^ int64(high)
	}
	return int64(sum)
}

// Cross returns the Z of the cross product, which always fits. It is positive if the shortest turn from v to w is.
func (v Vec) Cross(w Vec) int64 { return int64(v.X)*int64(w.Y) - int64(v.Y)*int64(w.X) }

func square(n int32) uint64 { return uint64(int64(n) * int64(n)) }

func (v Vec) square() uint64 { return square(v.X) + square(v.Y) + square(v.Z) }

// Len returns the length, rounded down.
func (v Vec) Len() int32 { return saturate(int64(Sqrt(v.square()))) }

// Dist returns the distance between two points, rounded down.
func (v Vec) Dist(w Vec) int32 { return v.Sub(w).Len() }

// WithLen returns the vector that has v's direction and a length, with each part rounded toward zero. The zero
// vector stays as it is, and a negative length reverses the direction.
func (v Vec) WithLen(length int32) Vec {
	whole := v.square()
	if whole == 0 {
		return v
	}
	// The root comes last, since the length of a short vector would lose most of its precision.
	part := func(n int32) int32 {
		high, low := bits.Mul64(square(n), square(length))
		share, _ := bits.Div64(high, low, whole)
		size := int64(Sqrt(share))
		if (n < 0) != (length < 0) {
			size = -size
		}
		return saturate(size)
	}
	return Vec{part(v.X), part(v.Y), part(v.Z)}
}

// Limit returns v, shortened if it is longer than a length. A negative length counts as zero.
func (v Vec) Limit(length int32) Vec {
	if length = max(length, 0); v.square() > square(length) {
		return v.WithLen(length)
	}
	return v
}
