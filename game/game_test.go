package game_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game"
)

func TestSineAndCosine(t *testing.T) {
	for i := range 1 << 16 {
		a := game.Angle(i)
		sin, cos := math.Sincos(float64(i) * 2 * math.Pi / (1 << 16))
		if math.Abs(float64(a.Sin())-sin*game.One) >= 1 || math.Abs(float64(a.Cos())-cos*game.One) >= 1 {
			t.Fatalf("angle %d: got %d and %d, want %f and %f", i, a.Sin(), a.Cos(), sin*game.One, cos*game.One)
		}
	}
}

// Stored matches replay only while the sequence stays the same.
func TestRandIsSplitMix64(t *testing.T) {
	var r game.Rand
	if a, b := r.Uint64(), r.Uint64(); a != 0xE220A8397B1DCDAF || b != 0x6E789E6AA1B965F4 {
		t.Errorf("seed 0 gives %#x, %#x", a, b)
	}
	var counts [6]int
	for range 6000 {
		counts[r.IntN(6)]++
	}
	for face, n := range counts {
		if n < 900 || n > 1100 {
			t.Errorf("face %d came %d times of 6000", face, n)
		}
	}
}

func TestCoastEqualsSingleTicks(t *testing.T) {
	start := game.Entity{Pos: game.Vec{X: 5}, Vel: game.Vec{X: -3, Y: 1 << 20}, Acc: game.Vec{X: 2, Z: -7}}
	stepped := start
	for n := range 1 << 16 {
		at := start
		at.Coast(uint16(n))
		if at != stepped {
			t.Fatalf("after %d ticks: got %v, want %v", n, at, stepped)
		}
		stepped.Coast(1)
	}
}

func TestDecodeOptions(t *testing.T) {
	for text, want := range map[string]string{
		``: "", `null`: "", ` {"lives": 3} `: "",
		`{"livez": 3}`: `"livez"`, `{"lives": "3"}`: `"lives"`, `[1]`: "want an object", `{} {}`: "follows", `{`: "EOF",
	} {
		v := struct {
			Lives int `json:"lives"`
		}{3}
		err := game.Setup{Options: []byte(text)}.DecodeOptions(&v)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) || v.Lives != 3 {
			t.Errorf("%q: got %v and %v, want %q", text, v, err, want)
		}
	}
}

func ExampleEntity_VisibleTo() {
	spy := game.Entity{ID: 1, Owner: 200, Secret: true}
	spy.SeenBy.Add(200)
	fmt.Println(spy.VisibleTo(200), spy.VisibleTo(8), spy.VisibleTo(game.Nobody))
	// Output: true false false
}
