package sandbox_test

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/internal/wasm/sandbox"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

func i64(v int64) code {
	b := code{0x42}
	for ; v < -64 || v > 63; v >>= 7 {
		b = append(b, byte(v)|0x80)
	}
	return append(b, byte(v)&0x7F)
}

// A table is code that stores one result after another.
type table struct {
	code
	n int
}

func (t *table) next() code { t.n++; return i32(scratch + 8*t.n) }

func (t *table) add(parts ...code) { t.code = append(t.code, slices.Concat(parts...)...) }

// check compares the rewritten code, in both engines, with the original in the interpreter.
func (t *table) check(tb testing.TB) {
	tb.Helper()
	r := rules{Rule: t.code}
	want := step(tb, engines[1], r.Module(), 0, 0)
	for _, engine := range engines {
		if got := step(tb, engine, rewrite(tb, r), 1e7, 0); got.err != nil || want.err != nil || !bytes.Equal(got.memory, want.memory) {
			tb.Errorf("the memory differs; %v, %v", got.err, want.err)
		}
	}
}

func TestEveryComparisonBranchesAsItDid(t *testing.T) {
	for op := byte(0x45); op <= 0x5A; op++ {
		var rule table
		number := i64
		if op < 0x50 {
			number = func(v int64) code { return i32(int(v)) }
		}
		for a := int64(-1); a <= 1; a++ {
			for b := int64(-1); b <= 1; b++ {
				compare := slices.Concat(number(a), number(b), code{op})
				if op == 0x45 || op == 0x50 {
					compare = append(number(a), op)
				}
				// The comparison comes right before the branch, or has something else in between.
				for _, between := range []code{nil, {0x45}, slices.Concat(i32(0x46), code{0x21, 1}), {0x22, 0}} {
					rule.add(code{0x02, 0x40}, compare, between, code{0x0D, 0}, rule.next(), i32(1), code{0x36, 0, 0, 0x0B})
				}
			}
		}
		rule.check(t)
	}
}

func TestDivisionsRoundAsTheyDid(t *testing.T) {
	var rule table
	for _, d := range []int64{-4, 1, 2, 3, 1 << 16, 1 << 30, math.MinInt32} {
		for _, n := range []int64{math.MinInt32, -65537, -65536, -1, 0, 1, 65535, math.MaxInt32} {
			rule.add(rule.next(), i32(int(n)), i32(int(d)), code{0x6D, 0x36, 0, 0})
			rule.add(rule.next(), i64(n), i64(d), code{0x7F, 0x37, 0, 0})
			rule.add(rule.next(), i64(n<<32), i64(d<<32), code{0x7F, 0x37, 0, 0})
		}
	}
	rule.check(t)
}

func TestSmallFillsWriteWhatTheyDid(t *testing.T) {
	var rule table
	rule.add(i32(scratch), i32(7), i32(20_000), code{0xFC, 11, 0})
	for i, size := range []int{0, 7, 8, 9, 15, 16, 100, 256, 257} {
		rule.add(i32(scratch+1000*i+1), i32(0), i32(size), code{0xFC, 11, 0})
		rule.add(i32(scratch+1000*i+500), i32(1), i32(size), code{0xFC, 11, 0})
	}
	rule.check(t)
}

func TestOnlyASumThatWrapsAroundToALowAddressTraps(t *testing.T) {
	for _, c := range []struct {
		addend, offset int
		traps          bool
	}{{8, 0, true}, {8, 100, false}, {scratch, 0, false}} {
		rule := slices.Concat(i32(-4), code{0x21, 0, 0x20, 0}, i32(c.addend), code{0x6A, 0x28, 0, byte(c.offset), 0x24, 0})
		for _, engine := range engines {
			if r := step(t, engine, rewrite(t, rules{Rule: rule}), 1e6, 0); (r.err != nil) != c.traps {
				t.Errorf("%+v: got %v", c, r.err)
			}
		}
	}
}

// Each frame pays for its fills on the way in, and does them on the way out, where nothing checks or yields.
func TestADeepStackCannotHoldMuchWork(t *testing.T) {
	const fills, size = 1000, 1024
	rule := slices.Concat(count, wasmtest.Recurse, times(fills, i32(1<<16), i32(1), i32(size), code{0xFC, 11, 0}))
	r := step(t, engines[1], rewrite(t, rules{Rule: rule}), 1e10, 0)
	if depth := int(r.memory[scratch]) | int(r.memory[scratch+1])<<8; r.fault != sandbox.OutOfStack || depth*fills*size > 100<<20 {
		t.Errorf("fault %d at a depth of %d", r.fault, depth)
	}
}
