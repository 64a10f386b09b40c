package game_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/big"
	"os"
	"testing"

	"github.com/tickmesh/tickmesh/game"
)

var update = flag.Bool("update", false, "rewrite the TypeScript client's test vectors")

// anyInt returns numbers of every size, and often the extreme ones.
func anyInt(r *game.Rand) int32 {
	if r.IntN(4) == 0 {
		return []int32{0, 1, -1, math.MinInt32, math.MaxInt32, -math.MaxInt32}[r.IntN(6)]
	}
	return int32(r.Uint64()) >> r.IntN(32)
}

func anyVec(r *game.Rand) game.Vec { return game.Vec{X: anyInt(r), Y: anyInt(r), Z: anyInt(r)} }

func wide(n int32) *big.Int { return big.NewInt(int64(n)) }

func product(a, b int32) *big.Int { return new(big.Int).Mul(wide(a), wide(b)) }

func sum(terms ...*big.Int) *big.Int {
	total := new(big.Int)
	for _, n := range terms {
		total.Add(total, n)
	}
	return total
}

func nearest64(n *big.Int) int64 {
	if n.IsInt64() {
		return n.Int64()
	} else if n.Sign() > 0 {
		return math.MaxInt64
	}
	return math.MinInt64
}

func nearest32(n *big.Int) int32 { return int32(min(max(nearest64(n), math.MinInt32), math.MaxInt32)) }

func eachPart(v, w game.Vec, f func(a, b int32) *big.Int) game.Vec {
	return game.Vec{X: nearest32(f(v.X, w.X)), Y: nearest32(f(v.Y, w.Y)), Z: nearest32(f(v.Z, w.Z))}
}

func TestVectorsAgreeWithBigIntegers(t *testing.T) {
	var r game.Rand
	for range 30_000 {
		v, w, n, d := anyVec(&r), anyVec(&r), anyInt(&r), anyInt(&r)|1
		dot := func(v, w game.Vec) *big.Int { return sum(product(v.X, w.X), product(v.Y, w.Y), product(v.Z, w.Z)) }
		minus := func(a, b int32) *big.Int { return sum(wide(a), product(b, -1)) }
		withLen := eachPart(v, v, func(a, _ int32) *big.Int {
			p := product(a, n)
			if p.Sign() == 0 {
				return p
			}
			size := new(big.Int).Mul(p, p)
			return size.Mul(size.Sqrt(size.Quo(size, dot(v, v))), big.NewInt(int64(p.Sign())))
		})
		limited := v
		if n <= 0 {
			limited = game.Vec{}
		} else if dot(v, v).Cmp(product(n, n)) > 0 {
			limited = withLen
		}
		apart := sum(dot(v, v), dot(w, w), new(big.Int).Mul(dot(v, w), wide(-2)))
		for name, c := range map[string][2]any{
			"Add":     {v.Add(w), eachPart(v, w, func(a, b int32) *big.Int { return sum(wide(a), wide(b)) })},
			"Sub":     {v.Sub(w), eachPart(v, w, minus)},
			"Scale":   {v.Scale(n, d), eachPart(v, v, func(a, _ int32) *big.Int { return new(big.Int).Quo(product(a, n), wide(d)) })},
			"Dot":     {v.Dot(w), nearest64(dot(v, w))},
			"Cross":   {v.Cross(w), nearest64(new(big.Int).Sub(product(v.X, w.Y), product(v.Y, w.X)))},
			"Len":     {v.Len(), nearest32(new(big.Int).Sqrt(dot(v, v)))},
			"Dist":    {v.Dist(w), nearest32(apart.Sqrt(apart))},
			"WithLen": {v.WithLen(n), withLen},
			"Limit":   {v.Limit(n), limited},
		} {
			if c[0] != c[1] {
				t.Fatalf("%s of %v, %v, %d and %d is %v, want %v", name, v, w, n, d, c[0], c[1])
			}
		}
	}
	low, high := game.Vec{X: math.MinInt32, Y: math.MinInt32, Z: math.MinInt32}, game.Vec{X: math.MaxInt32, Y: math.MaxInt32, Z: math.MaxInt32}
	if low.Dot(low) != math.MaxInt64 || low.Dot(high) != math.MinInt64 {
		t.Errorf("the extreme dot products are %d and %d", low.Dot(low), low.Dot(high))
	}
}

func TestSqrtIsExactBesideSquares(t *testing.T) {
	var r game.Rand
	for i := range 200_000 {
		root := []uint64{r.Uint64() >> (32 + r.IntN(32)), math.MaxUint32 - uint64(i)}[i%2] | 1
		for n, want := range map[uint64]uint64{root*root - 1: root - 1, root * root: root, root * (root + 2): root} {
			if got := game.Sqrt(n); uint64(got) != want {
				t.Fatalf("Sqrt(%d) is %d, want %d", n, got, want)
			}
		}
	}
	if got := game.Sqrt(math.MaxUint64); got != math.MaxUint32 {
		t.Errorf("the largest root is %d", got)
	}
}

func TestAtan2(t *testing.T) {
	var r game.Rand
	for i := range 1 << 19 {
		x, y := anyInt(&r), anyInt(&r)
		want := math.Atan2(float64(y), float64(x)) / (2 * math.Pi) * (1 << 16)
		if got := game.Atan2(y, x); math.Abs(math.Remainder(float64(got)-want, 1<<16)) >= 0.53 {
			t.Fatalf("Atan2(%d, %d) is %d, want %f", y, x, got, want)
		}
		if a := game.Angle(i); a.Vec(game.One).Angle() != a {
			t.Fatalf("the angle %d comes back as %d", a, a.Vec(game.One).Angle())
		}
	}
}

func TestRotate(t *testing.T) {
	var r game.Rand
	for range 100_000 {
		v, a := anyVec(&r), game.Angle(r.Uint64())
		x, y := float64(v.X), float64(v.Y)
		sin, cos := math.Sincos(float64(a) * 2 * math.Pi / (1 << 16))
		near := func(got int32, want float64) bool {
			return math.Abs(float64(got)-min(max(want, math.MinInt32), math.MaxInt32)) <= 0.5+(math.Abs(x)+math.Abs(y))/game.One
		}
		if got := v.Rotate(a); !near(got.X, x*cos-y*sin) || !near(got.Y, x*sin+y*cos) || got.Z != v.Z {
			t.Fatalf("%v turned by %d is %v", v, a, got)
		}
		if n := anyInt(&r) / 2; a.Vec(n).Add(a.Vec(-n)) != (game.Vec{}) || a.Vec(-n) != (a+1<<15).Vec(n) {
			t.Fatalf("at %d, the lengths %d and %d are not opposite", a, n, -n)
		}
	}
}

// The file also keeps the results as they are, which stored matches need.
func TestSharedVectors(t *testing.T) {
	const file = "../web/test/vectors/math.jsonl"
	var r game.Rand
	var want bytes.Buffer
	for range 150 {
		v, w, n, d, a, big := anyVec(&r), anyVec(&r), anyInt(&r), anyInt(&r)|1, game.Angle(r.Uint64()), r.Uint64()>>r.IntN(64)
		parts := func(v game.Vec) [3]int32 { return [3]int32{v.X, v.Y, v.Z} }
		_ = json.NewEncoder(&want).Encode([][]any{
			{parts(v), parts(w), n, d, a, fmt.Sprint(big)},
			{parts(v.Add(w)), parts(v.Sub(w)), parts(v.Scale(n, d)), fmt.Sprint(v.Dot(w)), fmt.Sprint(v.Cross(w)), v.Len(), v.Dist(w),
				parts(v.WithLen(n)), parts(v.Limit(n)), parts(v.Rotate(a)), parts(a.Vec(n)), v.Angle(), game.MulDiv(w.X, n, d), game.Sqrt(big)},
		})
	}
	if *update {
		if err := os.WriteFile(file, want.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(file); !bytes.Equal(got, want.Bytes()) {
		t.Errorf("%s has other results (%v)", file, err)
	}
}

func ExampleVec_Limit() {
	hunter, prey := game.Vec{X: 100, Y: 100}, game.Vec{X: 400, Y: 500}
	way := prey.Sub(hunter)
	fmt.Println(way.Len(), way.Angle(), hunter.Add(way.Limit(50)))
	// Output: 500 9672 {130 140 0}
}
