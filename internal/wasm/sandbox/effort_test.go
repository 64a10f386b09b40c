package sandbox_test

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"slices"
	"sort"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/tickmesh/tickmesh/internal/wasm/sandbox"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

func times(n int, parts ...code) code { return bytes.Repeat(slices.Concat(parts...), n) }

func numbered(n int, each func(index code) code) (c code) {
	for i := range n {
		c = append(c, each(binary.AppendUvarint(nil, uint64(i)))...)
	}
	return c
}

var (
	anyValue = code{0x23, 0, 0x28, 0, 0}
	anyIf    = slices.Concat(anyValue, code{0x04, 0x40, 0x10, 1, 0x0B})
)

// costlyShapes are functions that are hard on a compiler, by their size.
var costlyShapes = map[string]struct {
	locals, globals int
	rule            func(n int) code
}{
	"accesses": {0, 1, func(n int) code { return times(n, anyValue, code{0x24, 0}) }},
	"calls":    {0, 1000, func(n int) code { return times(n, code{0x10, 1}) }},
	"branches": {0, 1, func(n int) code { return times(n, anyIf) }},
	"loops":    {0, 1, func(n int) code { return times(n, code{0x03, 0x40}, anyValue, code{0x0D, 0, 0x0B}) }},
	"nested loops": {0, 1, func(n int) code {
		return slices.Concat(times(n, code{0x03, 0x40}), times(n, anyValue, code{0x0D, 0, 0x0B}))
	}},
	"one label": {0, 1, func(n int) code {
		return slices.Concat(code{0x02, 0x40}, times(n, anyValue, code{0x0D, 0}), code{0x0B})
	}},
	"long chain": {0, 1, func(n int) code {
		return slices.Concat(code{0x02, 0x40}, times(n/20, anyValue, code{0x0D, 0}), anyValue, times(n, code{0x28, 0, 0}), code{0x24, 0, 0x0B})
	}},
	"checked addresses": {0, 1, func(n int) code {
		return slices.Concat(anyValue, times(2*n, code{0x28, 0, 0}), code{0x24, 0}, times(n, anyIf))
	}},
	"switches": {0, 1, func(n int) code {
		return slices.Concat(times(n, code{0x02, 0x40}), anyValue, binary.AppendUvarint(code{0x0E}, uint64(n)),
			numbered(n+1, func(i code) code { return i }), times(n, code{0x0B}, anyValue, code{0x24, 0}))
	}},
	"fills":         {0, 1, func(n int) code { return times(n, anyValue, i32(1), i32(100), code{0xFC, 11, 0}) }},
	"floats":        {0, 1, func(n int) code { return times(n, anyValue, code{0xBE, 0x91, 0xA8, 0x24, 0}) }},
	"divisions":     {0, 1, func(n int) code { return slices.Concat(anyValue, times(n, code{0x23, 0, 0x6D}), code{0x24, 0}) }},
	"live values":   {0, 1, func(n int) code { return slices.Concat(times(n, anyValue), times(n, anyIf), times(n, code{0x24, 0})) }},
	"deep operands": {0, 1, func(n int) code { return slices.Concat(times(n, anyValue), times(n, code{0x24, 0})) }},
	"live locals": {1000, 1, func(n int) code {
		return slices.Concat(times(n, anyIf), numbered(1000, func(i code) code { return slices.Concat(code{0x20}, i, code{0x24, 0}) }))
	}},
	"phis": {300, 1, func(n int) code {
		change := numbered(300, func(i code) code { return slices.Concat(code{0x20}, i, code{0x28, 0, 0, 0x21}, i) })
		return slices.Concat(times(n, code{0x03, 0x40}), change, times(n, anyValue, code{0x0D, 0, 0x0B}))
	}},
	"known bounds": {1000, 1, func(n int) code {
		return slices.Concat(numbered(1000, func(i code) code { return slices.Concat(anyValue, code{0x28, 0, 0, 0x22}, i, code{0x28, 0, 0, 0x1A}) }), times(n, anyIf))
	}},
}

func costly(name string, n, copies int) []byte {
	s := costlyShapes[name]
	body := wasmtest.Sized(binary.AppendUvarint(code{1}, uint64(s.locals)), code{0x7F}, s.rule(n), code{0x0B})
	stub := wasmtest.Sized(code{0}, i32(0), code{0x0B})
	return rules{Edit: func(sections map[byte][]byte) {
		sections[3] = wasmtest.List(append([]code{{0}, {2}, {3}}, slices.Repeat([]code{{0}}, copies-1)...)...)
		sections[6] = wasmtest.List(slices.Repeat([]code{{0x7F, 1, 0x41, 0, 0x0B}}, s.globals)...)
		sections[10] = wasmtest.List(append([]code{body, stub, stub}, slices.Repeat([]code{body}, copies-1)...)...)
	}}.Module()
}

// largest returns the largest size of a shape that is accepted.
func largest(name string) int {
	return sort.Search(1<<17, func(n int) bool {
		_, err := sandbox.Rewrite(costly(name, n+1, 1))
		return err != nil
	})
}

func TestAModuleOfManyCostlyFunctionsIsRefused(t *testing.T) {
	_, err := sandbox.Rewrite(costly("branches", largest("branches"), 100))
	if err == nil || !strings.Contains(err.Error(), "the module would take too long to compile") {
		t.Errorf("got %v", err)
	}
}

// Each of these would take the compiler several seconds, or more than its memory.
func TestAFunctionOfACostlyShapeIsRefused(t *testing.T) {
	for name, n := range map[string]int{"one label": 6000, "live values": 2600, "calls": 4000, "phis": 100, "checked addresses": 3000} {
		if _, err := sandbox.Rewrite(costly(name, n, 1)); err == nil || !strings.Contains(err.Error(), "too long to compile") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// BenchmarkCostliestFunction compiles the largest function of each shape that is accepted. It calibrates the
// estimate of the effort, so run it when wazero changes.
func BenchmarkCostliestFunction(b *testing.B) {
	for name := range costlyShapes {
		b.Run(name, func(b *testing.B) {
			n := largest(name)
			file, err := sandbox.Rewrite(costly(name, n, 1))
			if err != nil {
				b.Fatal(err)
			}
			runtime.GC()
			b.ReportAllocs()
			for b.Loop() {
				rt := wazero.NewRuntime(ctx)
				if _, err := rt.CompileModule(ctx, file); err != nil {
					b.Fatal(err)
				}
				rt.Close(ctx)
			}
			b.ReportMetric(float64(n), "size")
		})
	}
}
