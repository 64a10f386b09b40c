package sandbox_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/wasm/sandbox"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

func withSection(id byte, content ...byte) []byte {
	return rules{Edit: func(s map[byte][]byte) { s[id] = content }}.Module()
}

func withRule(rule ...byte) []byte { return rules{Rule: rule}.Module() }

func importing(from, name string, rest ...byte) []byte {
	return withSection(2, wasmtest.List(wasmtest.Named(from, wasmtest.Named(name, rest...)...))...)
}

func exporting(exports ...code) []byte { return withSection(7, wasmtest.List(exports...)...) }

func refusals(t testing.TB) [][2]string {
	memory, buffer, call := wasmtest.Named("memory", 2, 0), wasmtest.Named("tm_buffer", 0, 2), wasmtest.Named("tm_call", 0, 3)
	var cases [][2]string
	for _, c := range []struct {
		want string
		file []byte
	}{
		{"not WebAssembly", nil},
		{"not WebAssembly", []byte("#!/bin/sh\necho hello\n")},
		{"component", []byte("\x00asm\x0d\x00\x01\x00")},
		{"cut short", withRule()[:100]},
		{"sandboxed already", rewrite(t, rules{})},
		{`imports "env.now"`, importing("env", "now", 0, 0)},
		{`imports "wasi_snapshot_preview1.sock_send"`, importing("wasi_snapshot_preview1", "sock_send", 0, 3)},
		{`imports "env.memory"`, importing("env", "memory", 2, 0, 1)},
		{`"tickmesh.log" with the wrong type`, importing("tickmesh", "log", 0, 0)},
		{`lacks the export "tm_call"`, exporting(memory, buffer)},
		{`lacks the export "tm_buffer"`, exporting(memory, call)},
		{`lacks the export "memory"`, exporting(buffer, call)},
		{`"tm_call" must be a function of type`, exporting(memory, buffer, wasmtest.Named("tm_call", 0, 1))},
		{"threads", withSection(5, 1, 3, 1, 1)},
		{"threads", withRule(0xFE, 3, 0)},
		{"uses SIMD", withRule(0xFD, 12)},
		{"uses SIMD", withSection(6, 1, 0x7B, 0)},
		{"relaxed SIMD", withRule(0xFD, 0x80, 2)},
		{"tail calls", withRule(0x12, 1)},
		{"exceptions", withRule(0x1F, 0x40, 0, 0x0B)},
		{"exceptions", withSection(13, 1, 0, 0)},
		{"garbage collection", withRule(0xFB, 0)},
		{"64-bit memory", withSection(5, 1, 4, 1)},
		{"multiple memories", withSection(5, 2, 0, 1, 0, 1)},
		{"multiple memories", withRule(0x41, 0, 0x28, 0x40, 1, 0)},
		{"1025 pages of initial memory", withSection(5, 1, 0, 0x81, 8)},
		{"elements in a table", withSection(4, 1, 0x70, 0, 0xFF, 0xFF, 0x7F)},
		{"outside the initial memory", withSection(11, 1, 0, 0x41, 0x7F, 0x0B, 1, 0)},
		// What the rewriter adds comes right after the module's own.
		{"no global 1", withRule(0x42, 0, 0x24, 1)},
		{"no local 5", withRule(0x41, 0, 0x21, 5)},
		{"no function 5", withRule(0x10, 5)},
		{"no function 5", withRule(0xD2, 5, 0x1A)},
		{"no function 5", withSection(9, 1, 0, 0x41, 0, 0x0B, 1, 5)},
		{"after its end", withRule(0x0B, 0x01)},
	} {
		cases = append(cases, [2]string{c.want, string(c.file)})
	}
	return cases
}

func TestABadFileIsRefusedByName(t *testing.T) {
	for _, c := range append(refusals(t),
		[2]string{"too large", string(make([]byte, sandbox.MaxSize+1))},
		[2]string{`"rule" would take too long to compile`, string(withRule(bytes.Repeat(code{0x01}, 300_000)...))},
		[2]string{`"rule" would take too long to compile`, string(withRule(bytes.Repeat(code{0x03, 0x40, 0x0B}, 30_000)...))},
		[2]string{"more than 100 loops", string(withRule(slices.Concat(times(101, code{0x03, 0x40}), times(101, code{0x0B}))...))},
		[2]string{"nests more than", string(withRule(slices.Concat(bytes.Repeat(code{0x02, 0x40}, 9000), bytes.Repeat(code{0x0B}, 9000))...))},
	) {
		if _, err := sandbox.Rewrite([]byte(c[1])); !strings.Contains(fmt.Sprint(err), c[0]) {
			t.Errorf("got %v, want %q", err, c[0])
		}
	}
}

func FuzzRewrite(f *testing.F) {
	f.Add(rules{Start: count, Rule: wasmtest.Allocate}.Module())
	for _, c := range refusals(f) {
		f.Add([]byte(c[1]))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if code, err := sandbox.Rewrite(file); err == nil {
			step(t, engines[1], code, 20_000, 0)
		}
	})
}
