package wasmtest

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
)

// Counter returns a tiny game that needs no toolchain. Its state is two u32: how many steps it has made, and the
// sum of the bytes of their requests. Its view is entity 1, with these as Fields 0 and 1.
func Counter(name, version string, upgradesFrom ...string) []byte {
	return Rules{Game: game.Game{Name: name, Version: version, UpgradesFrom: upgradesFrom}}.Module()
}

// Rules is a variation of Counter. Code is WebAssembly's instructions, without the final end.
type Rules struct {
	// Game is the description. The default name is "counter", and the default version "1".
	Game game.Game
	// Features are added to state and view.
	Features abi.Features
	// Rule is the code of the function "rule", which each step calls after counting, from the step From on.
	// Its locals 0 and 1 are i32, 2 is i64, 3 is f32 and 4 is f64. It may use a mutable i32 global 0, table 0,
	// and the memory from Scratch on.
	Rule []byte
	From int
	// Start is the code of the start function, if there is to be one.
	Start []byte
	// Replies replaces the replies to these calls, and Errors makes them errors.
	Replies map[abi.Call][]byte
	Errors  map[abi.Call]string
	// Edit changes the sections' contents, by ID, before they are joined.
	Edit func(sections map[byte][]byte)
}

// The functions and addresses that a Rule may use.
const (
	FuncLog  = 0
	FuncRule = 1
	Steps    = 8  // of the state
	Sum      = 12 // likewise
	Scratch  = 32 << 10

	replies, requests = 1 << 10, 64 << 10
)

// Code for hostile rules.
var (
	Spin    = []byte{0x03, 0x40, 0x0C, 0, 0x0B}
	Recurse = []byte{0x10, FuncRule}
	Trap    = []byte{0x00}
	// Allocate grows the memory by a page and fills that, without end.
	Allocate = slices.Concat([]byte{0x03, 0x40}, I32(1), []byte{0x40, 0}, I32(16), []byte{0x74}, I32(1), I32(1<<16),
		[]byte{0xFC, 11, 0, 0x0C, 0, 0x0B})
)

// I32 returns the instruction i32.const.
func I32(v int) []byte {
	b := []byte{0x41}
	for ; v < -64 || v > 63; v >>= 7 {
		b = append(b, byte(v)|0x80)
	}
	return append(b, byte(v)&0x7F)
}

// Sized puts the size before some bytes.
func Sized(parts ...[]byte) []byte {
	b := slices.Concat(parts...)
	return append(binary.AppendUvarint(nil, uint64(len(b))), b...)
}

// List puts the count before some items.
func List(items ...[]byte) []byte {
	return append(binary.AppendUvarint(nil, uint64(len(items))), slices.Concat(items...)...)
}

// Named puts a name before some bytes.
func Named(name string, rest ...byte) []byte { return append(Sized([]byte(name)), rest...) }

// Module returns the module's file.
func (r Rules) Module() []byte {
	call, data := r.calls()
	end := []byte{0x0B}
	sections := map[byte][]byte{
		1: List([]byte{0x60, 0, 0}, []byte{0x60, 2, 0x7F, 0x7F, 0}, []byte{0x60, 1, 0x7F, 1, 0x7F}, []byte{0x60, 2, 0x7F, 0x7F, 1, 0x7F}),
		2: List(Named("tickmesh", Named("log", 0, 1)...)),
		3: {4, 0, 2, 3, 0},
		4: {1, 0x70, 0, 1},
		5: {1, 0, 2},
		6: {1, 0x7F, 1, 0x41, 0, 0x0B},
		7: List(Named("memory", 2, 0), Named("tm_buffer", 0, 2), Named("tm_call", 0, 3)),
		9: {1, 0, 0x41, 0, 0x0B, 1, FuncRule},
		10: List(Sized([]byte{4, 2, 0x7F, 1, 0x7E, 1, 0x7D, 1, 0x7C}, r.Rule, end), Sized([]byte{0}, I32(requests), end),
			Sized([]byte{0}, call, end), Sized([]byte{0}, r.Start, end)),
		11: List(slices.Concat([]byte{0}, I32(4), end, Sized([]byte{8})), slices.Concat([]byte{0}, I32(replies), end, Sized(data))),
		0: slices.Concat(Named("name", 1), Sized(List(append([]byte{FuncRule}, Named("rule")...),
			append([]byte{3}, Named("tm_call")...)))),
	}
	if r.Start != nil {
		sections[8] = []byte{4}
	}
	if r.Edit != nil {
		r.Edit(sections)
	}
	file := []byte("\x00asm\x01\x00\x00\x00")
	for _, id := range []byte{1, 2, 3, 4, 5, 13, 6, 7, 8, 9, 12, 10, 11, 0} {
		if content := sections[id]; content != nil {
			file = append(append(file, id), Sized(content)...)
		}
	}
	return file
}

// calls returns the code of tm_call, and the replies that it points to. The reply to save is at address 0.
func (r Rules) calls() (code, data []byte) {
	type b = []byte
	reply := func(status uint32, content []byte) int {
		at := replies + len(data)
		data = abi.Writer(data).U32(status).Bytes(content)
		return at
	}
	on := func(c abi.Call, replyAt int, work ...[]byte) {
		code = slices.Concat(code, b{0x20, 0}, I32(int(c)), b{0x46, 0x04, 0x40}, slices.Concat(work...), I32(replyAt), b{0x0F, 0x0B})
	}
	for c := range abi.Move + 1 {
		if text, ok := r.Errors[c]; ok {
			on(c, reply(abi.Failure, b(text)))
		} else if content, ok := r.Replies[c]; ok {
			on(c, reply(abi.Success, content))
		}
	}
	g := r.Game
	g.Name, g.Version = cmp.Or(g.Name, "counter"), cmp.Or(g.Version, "1")
	empty := reply(abi.Success, nil)
	load32, store32, load64, store64, add := b{0x28, 0, 0}, b{0x36, 0, 0}, b{0x29, 0, 0}, b{0x37, 0, 0}, b{0x6A}
	on(abi.Describe, reply(abi.Success, abi.Writer{}.Description(&g, abi.HasState|abi.HasView|r.Features)))
	on(abi.Save, 0)
	on(abi.Load, empty, b{0x20, 1}, I32(8), b{0x47, 0x04, 0x40}, I32(reply(abi.Failure, b("a state has 8 bytes"))), b{0x0F, 0x0B},
		I32(Steps), I32(requests), load64, store64)
	view := reply(abi.Success, abi.Writer{}.View([]game.Entity{{ID: 1, Owner: game.Nobody}}, nil))
	on(abi.View, view, I32(view+abi.ReplyHeader+4+48), I32(Steps), load64, store64)
	on(abi.Step, reply(abi.Success, abi.Writer{}.Outcome(&game.Step{})),
		I32(Steps), I32(Steps), load32, I32(1), add, store32,
		b{0x03, 0x40}, I32(Sum), I32(Sum), load32, b{0x20, 1}, I32(requests-1), add, b{0x2D, 0, 0}, add, store32,
		b{0x20, 1}, I32(-1), add, b{0x22, 1, 0x0D, 0, 0x0B},
		I32(Steps), load32, I32(r.From), b{0x4F, 0x04, 0x40, 0x10, FuncRule, 0x0B})
	if r.Features&abi.OfClient != 0 { // move returns the entity as it came, and ignores what follows it
		on(abi.Move, requests-abi.ReplyHeader, I32(requests-4), b{0x20, 1}, store32, b{0x10, FuncRule})
	}
	return append(code, I32(empty)...), data
}
