package sandbox_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
	"github.com/tickmesh/tickmesh/internal/wasm/sandbox"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

type (
	rules = wasmtest.Rules
	code  = []byte
)

var (
	i32 = wasmtest.I32
	ctx = context.Background()
)

const scratch = wasmtest.Scratch

// A run is one step of a module, by a host that does only what the specification asks of a client.
type run struct {
	err         error
	fault, left int64
	memory      []byte
}

var engines = []wazero.RuntimeConfig{wazero.NewRuntimeConfig(), wazero.NewRuntimeConfigInterpreter()}

func step(t testing.TB, engine wazero.RuntimeConfig, file []byte, work, reserve int64) (r run) {
	rt := wazero.NewRuntimeWithConfig(ctx, engine)
	defer rt.Close(ctx)
	if _, err := rt.NewHostModuleBuilder("tickmesh").NewFunctionBuilder().WithFunc(func(_, _ uint32) {}).Export("log").Instantiate(ctx); err != nil {
		t.Fatal(err)
	}
	m, err := rt.Instantiate(ctx, file)
	if err != nil {
		return run{err: err, fault: -1}
	}
	set := func(name string, v int64) { m.ExportedGlobal(name).(api.MutableGlobal).Set(uint64(v)) }
	sandboxed := m.ExportedGlobal(sandbox.ExportWork) != nil
	if sandboxed {
		set(sandbox.ExportWork, 1e6)
		set(sandbox.ExportStack, sandbox.Stack)
		if _, err := m.ExportedFunction(sandbox.ExportStart).Call(ctx); err != nil {
			return run{err: err, fault: -1}
		}
		set(sandbox.ExportWork, work)
		set(sandbox.ExportReserve, reserve)
		set(sandbox.ExportStack, sandbox.Stack)
	}
	if _, r.err = m.ExportedFunction(sandbox.ExportCall).Call(ctx, uint64(abi.Step), 1); sandboxed {
		r.fault = int64(m.ExportedGlobal(sandbox.ExportFault).Get())
		r.left = int64(m.ExportedGlobal(sandbox.ExportWork).Get() + m.ExportedGlobal(sandbox.ExportReserve).Get())
	}
	memory, _ := m.Memory().Read(0, m.Memory().Size())
	if sandboxed {
		memory = memory[:len(memory)-sandbox.PageSize] // the module is not told of the last page
	}
	r.memory = bytes.Clone(memory)
	return r
}

func rewrite(t testing.TB, r rules) []byte {
	t.Helper()
	file, err := sandbox.Rewrite(r.Module())
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// count adds 1 to the number at scratch.
var count = slices.Concat(i32(scratch), i32(scratch), code{0x28, 0, 0}, i32(1), code{0x6A, 0x36, 0, 0})

// The numbers belong to version 1 of the interface: with others, a match that ran out on one node might not in a
// replay on a newer one.
func TestAModuleRunsOutAtTheSamePlaceEverywhere(t *testing.T) {
	// A tree of calls, 40 deep, has no loop and needs little stack.
	tree := slices.Concat(count, code{0x23, 0}, i32(40), code{0x48, 0x04, 0x40, 0x23, 0}, i32(1), code{0x6A, 0x24, 0},
		wasmtest.Recurse, wasmtest.Recurse, code{0x23, 0}, i32(1), code{0x6B, 0x24, 0, 0x0B})
	for name, c := range map[string]struct {
		rule        code
		fault, want int64
	}{
		"loop":      {slices.Concat(code{0x03, 0x40}, count, code{0x0C, 0, 0x0B}), sandbox.OutOfWork, 90901},
		"tree":      {tree, sandbox.OutOfWork, 30300},
		"recursion": {slices.Concat(count, wasmtest.Recurse), sandbox.OutOfStack, 1455},
		"fill":      {slices.Concat(code{0x03, 0x40}, count, i32(1<<16), i32(0), i32(1<<16), code{0xFC, 11, 0, 0x0C, 0, 0x0B}), sandbox.OutOfWork, 61},
		"grow":      {slices.Concat(code{0x03, 0x40}, count, i32(1), code{0x40, 0, 0x1A, 0x0C, 0, 0x0B}), sandbox.OutOfWork, 230},
	} {
		file := rewrite(t, rules{Rule: c.rule})
		for _, engine := range engines {
			for _, reserve := range []int64{0, 999_000} {
				r := step(t, engine, file, 1_000_000-reserve, reserve)
				if got := int64(binary.LittleEndian.Uint32(r.memory[scratch:])); r.fault != c.fault || got != c.want {
					t.Errorf("%s, reserve %d: fault %d after %d rounds, want %d after %d", name, reserve, r.fault, got, c.fault, c.want)
				}
			}
		}
	}
}

func TestEveryInstructionThatRunsIsCounted(t *testing.T) {
	const n = 1000
	work := bytes.Repeat(code{0x01}, n)
	for name, rule := range map[string]code{
		"straight":      work,
		"then":          slices.Concat(i32(1), code{0x04, 0x40}, work, code{0x05, 0x0B}),
		"else":          slices.Concat(i32(0), code{0x04, 0x40}, work[:100], code{0x05}, work, code{0x0B}),
		"after a block": slices.Concat(code{0x02, 0x40, 0x0C, 0, 0x03, 0x40, 0x0B, 0x0B}, work),
		"after an if":   slices.Concat(work[:60], i32(0), code{0x04, 0x40, 0x01, 0x0B}, work),
		"in a loop": slices.Concat(code{0x03, 0x40, 0x02, 0x40, 0x0B}, work[:n/10], code{0x20, 0}, i32(1), code{0x6A, 0x22, 0},
			i32(10), code{0x48, 0x0D, 0, 0x0B}),
	} {
		if r := step(t, engines[0], rewrite(t, rules{Rule: rule}), 1e6, 0); r.err != nil || 1e6-r.left < n || 1e6-r.left > 2*n {
			t.Errorf("%s: %d was counted for %d instructions; %v", name, 1e6-r.left, n, r.err)
		}
	}
}

func TestEveryNaNFromArithmeticIsCanonical(t *testing.T) {
	const odd32, odd64, nan32, nan64 = 0xFFC12345, 0xFFF8000000012345, 0x7FC00000, 0x7FF8000000000000
	f32 := func(bits uint32) code { return binary.LittleEndian.AppendUint32(code{0x43}, bits) }
	f64 := func(bits uint64) code { return binary.LittleEndian.AppendUint64(code{0x44}, bits) }
	one, store32, store64 := f32(math.Float32bits(1)), code{0x38, 0, 0}, code{0x39, 0, 0}
	check := func(want uint64, parts ...code) {
		t.Helper()
		rule := slices.Concat(i32(scratch), slices.Concat(parts...))
		for _, engine := range engines {
			r := step(t, engine, rewrite(t, rules{Rule: rule}), 1e6, 0)
			if r.err != nil {
				t.Fatalf("%x: %v", rule, r.err)
			} else if got := binary.LittleEndian.Uint64(r.memory[scratch:]); got != want {
				t.Errorf("%x gives %#x, want %#x", rule, got, want)
			}
		}
	}
	for op := byte(0x8D); op <= 0x91; op++ {
		check(nan32, f32(odd32), code{op}, store32)
		check(nan64, f64(odd64), code{op + 14}, store64)
	}
	for op := byte(0x92); op <= 0x97; op++ {
		check(nan32, f32(odd32), f32(odd32), code{op}, store32)
		check(nan64, f64(odd64), f64(odd64), code{op + 14}, store64)
	}
	invalid := slices.Concat(f32(0), f32(0), code{0x95}) // 0/0 is negative on amd64, and positive on arm64
	check(nan32, f64(odd64), code{0xB6}, store32)
	check(nan64, f32(odd32), code{0xBB}, store64)
	check(nan32, invalid, one, code{0x92}, store32)
	check(nan32, invalid, code{0xBC, 0x36, 0, 0})                                 // reinterpreted
	check(nan32|1<<31, invalid, code{0x8C}, store32)                              // negated
	check(uint64(math.Float32bits(1)), one, invalid, code{0x98}, store32)         // its sign copied
	check(nan32, invalid, code{0x22, 3}, one, code{0x92, 0x1A, 0x20, 3}, store32) // kept in a local on the way
	check(nan32, invalid, one, one, code{0x92, 0x1A}, store32)                    // below other operands
	check(nan32, invalid, one, one, one, code{0x5B, 0x1B}, store32)               // selected
	check(odd32, f32(odd32), code{0x21, 3, 0x20, 3}, store32)                     // only moved, so unchanged
	check(uint64(math.Float32bits(2)), one, one, code{0x92}, store32)
}

func TestLargeCopiesAndFillsDoWhatTheyDid(t *testing.T) {
	const from, size = 1 << 18, 700_001
	pattern := slices.Concat(i32(32), code{0x40, 0, 0x1A, 0x03, 0x40, 0x20, 0}, i32(from), code{0x6A, 0x20, 0, 0x36, 0, 0, 0x20, 0},
		i32(4), code{0x6A, 0x22, 0}, i32(size), code{0x48, 0x0D, 0, 0x0B})
	for _, op := range []code{
		slices.Concat(i32(from+5), i32(from), i32(size), code{0xFC, 10, 0, 0}),
		slices.Concat(i32(from-5), i32(from), i32(size), code{0xFC, 10, 0, 0}),
		slices.Concat(i32(from+5), i32(from), i32(2000), code{0xFC, 10, 0, 0}),
		slices.Concat(i32(from+5), i32(9), i32(size-100), code{0xFC, 11, 0}),
	} {
		r := rules{Rule: slices.Concat(pattern, op)}
		got, want := step(t, engines[0], rewrite(t, r), 1e9, 0), step(t, engines[0], r.Module(), 0, 0)
		if got.err != nil || want.err != nil || !bytes.Equal(got.memory, want.memory) {
			t.Errorf("%x: the memory differs; %v, %v", op, got.err, want.err)
		}
	}
}

func TestDataSegmentsFillTheMemoryAsTheyDid(t *testing.T) {
	random := game.Rand(1)
	var segments []code
	for range 2000 {
		content := binary.LittleEndian.AppendUint64(nil, random.Uint64())[:random.IntN(9)]
		segments = append(segments, slices.Concat(code{0}, i32(random.IntN(2<<16-8)), code{0x0B}, wasmtest.Sized(content)))
	}
	segments = append(segments, code{1, 2, 'h', 'i'})
	for _, rule := range []code{nil, slices.Concat(i32(scratch), i32(0), i32(2), code{0xFC, 8, 0xD0, 15, 0, 0xFC, 9, 0xD0, 15})} {
		r := rules{Rule: rule, Edit: func(s map[byte][]byte) { s[11], s[12] = wasmtest.List(segments...), code{0xD1, 15} }}
		got, want := step(t, engines[0], rewrite(t, r), 1e9, 0), step(t, engines[0], r.Module(), 0, 0)
		if got.err != nil || want.err != nil || !bytes.Equal(got.memory, want.memory) {
			t.Errorf("%x: the memory differs; %v, %v", rule, got.err, want.err)
		}
	}
}

// FuzzRule checks that rewritten code always stops, and does what it did before.
func FuzzRule(f *testing.F) {
	for _, rule := range []code{count, wasmtest.Spin, wasmtest.Recurse, wasmtest.Allocate, {0x02, 0x7F, 0x41, 0, 0x41, 0, 0x0E, 1, 0, 0, 0x0B, 0x1A}} {
		f.Add(rule)
	}
	f.Fuzz(func(t *testing.T, rule []byte) {
		original := rules{Rule: rule}.Module()
		file, err := sandbox.Rewrite(original)
		if err != nil {
			return
		}
		got := step(t, engines[1], file, 20_000, 0)
		if got.err != nil {
			return
		}
		// It has ended, so the original does. Only the bits of a NaN may differ, and the size of a table.
		floats := slices.ContainsFunc(rule, func(b byte) bool { return b >= 0x8D && b <= 0xBB || b == 0xFC })
		if floats {
			return
		}
		want := step(t, engines[1], original, 0, 0)
		if want.err != nil && strings.Contains(want.err.Error(), "out of bounds memory access") {
			return // it may have been within the page that the rewriter adds
		}
		if want.fault == 0 && (want.err != nil || !bytes.Equal(got.memory, want.memory)) {
			t.Errorf("the rewritten code does something else; the original ended with %v", want.err)
		}
	})
}

// A program is random code in the shapes that the rewriter changes: accesses through locals and constants, some of
// them at the very end of the memory, loops, and the jumps that Go's compiler makes.
type program struct{ game.Rand }

func (p *program) address() code {
	return [...]code{
		{0x20, 1},
		i32(scratch + p.IntN(2000)),
		slices.Concat(code{0x20, 1}, i32(p.IntN(60)), code{0x6A}),
		{0x20, 1, 0xAD, 0x42, byte(p.IntN(60)), 0x7C, 0xA7},
		slices.Concat(i32([...]int{scratch, scratch + 500, 2<<16 - 200}[p.IntN(3)]), code{0x22, 1}),
	}[p.IntN(5)]
}

func (p *program) offset() code { return code{0, byte(p.IntN(2) * p.IntN(128))} }

// statements may branch out of the blocks that they open, and so jump forward only.
func (p *program) statements(depth int) (c code) {
	for range 1 + p.IntN(4) {
		value := slices.Concat(p.address(), code{0x28}, p.offset(), i32(p.IntN(1000)), code{0x6A})
		switch n := p.IntN(8); {
		case n < 3 && depth < 4:
			open := [...]code{{0x02, 0x40}, slices.Concat(value, i32(1), code{0x71, 0x04, 0x40}), {0x02, 0x40, 0x03, 0x40}}[n]
			c = slices.Concat(c, open, p.statements(depth+1))
			if n == 2 { // go round while a count, which never falls, is below 200 and no multiple of 3
				c = slices.Concat(c, code{0x23, 0}, i32(1), code{0x6A, 0x24, 0, 0x23, 0}, i32(3), code{0x70}, i32(0), code{0x23, 0}, i32(200), code{0x48, 0x1B, 0x0D, 0},
					value, i32(1), code{0x71, 0x0D, 1}, count, code{0x0B})
			}
			c = append(c, 0x0B)
		case n == 3:
			c = slices.Concat(c, p.address(), code{0x3F, 0, 0x36}, p.offset())
		default:
			c = slices.Concat(c, p.address(), value, code{0x36}, p.offset())
		}
	}
	return c
}

// dispatch jumps between cases by local 0, and backward only a few times.
func (p *program) dispatch() code {
	const cases = 5
	c := slices.Concat(i32(scratch), code{0x21, 1, 0x03, 0x40}, bytes.Repeat(code{0x02, 0x40}, cases), code{0x20, 0, 0x0E, cases - 1, 0, 1, 2, 3, 4})
	for i := range cases {
		to := p.IntN(cases + 2)
		often := slices.Concat(code{0x20, 2, 0x42, 1, 0x7C, 0x22, 2, 0x42, 20, 0x53, 0x04, 0x40}, i32(to), code{0x21, 0, 0x0C, byte(cases - i), 0x0B})
		c = slices.Concat(c, code{0x0B}, p.statements(0), often[:p.IntN(2)*len(often)])
	}
	return append(c, 0x0B)
}

func TestRewrittenCodeDoesWhatItDid(t *testing.T) {
	for seed := range game.Rand(150) {
		p := program{seed}
		r := rules{Rule: p.dispatch()}
		// With no work to begin with, each check refuels at least once.
		got, want := step(t, engines[0], rewrite(t, r), 0, 1e7), step(t, engines[1], r.Module(), 0, 0)
		if got.err != nil || want.err != nil || !bytes.Equal(got.memory, want.memory) {
			t.Fatalf("seed %d: the memory differs; %v, %v", seed, got.err, want.err)
		}
	}
}
