package wasm_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

func forever(body ...code) code {
	return slices.Concat(code{0x03, 0x40}, slices.Concat(body...), code{0x0C, 0, 0x0B})
}
func grow(pages int) code { return slices.Concat(i32(pages), code{0x40, 0, 0x1A}) }

func TestARunawayStepPanicsWithItsCauseAndItsFunctions(t *testing.T) {
	for name, c := range map[string]struct {
		rule code
		want string
	}{
		"loop":               {wasmtest.Spin, "ran out of work in step, at rule < tm_call"},
		"recursion":          {wasmtest.Recurse, "ran out of stack in step, at rule"},
		"indirect recursion": {slices.Concat(i32(0), code{0x11, 0, 0}), "ran out of stack in step, at rule"},
		"allocation":         {wasmtest.Allocate, "ran out of memory in step, at rule < tm_call"},
		"huge allocation":    {grow(-1), "ran out of memory"},
		"fills":              {slices.Concat(grow(100), forever(i32(1<<17), i32(0), i32(6<<20), code{0xFC, 11, 0})), "ran out of work"},
		"copies":             {slices.Concat(grow(100), forever(i32(1<<18), i32(1<<17), i32(6<<20), code{0xFC, 10, 0, 0})), "ran out of work"},
		"table fills": {slices.Concat(code{0xD0, 0x70}, i32(60000), code{0xFC, 15, 0, 0x1A},
			forever(i32(0), code{0xD2, wasmtest.FuncRule}, i32(60000), code{0xFC, 17, 0})), "ran out of work"},
		"logs":     {forever(i32(0), i32(1000), code{0x10, wasmtest.FuncLog}), "ran out of work"},
		"trap":     {wasmtest.Trap, "trapped (unreachable) in step, at rule < tm_call"},
		"division": {slices.Concat(i32(1), i32(0), code{0x6D, 0x1A}), "integer divide by zero"},
		"address":  {slices.Concat(i32(-4), code{0x28, 0, 0, 0x1A}), "out of bounds memory access"},
		"message": {slices.Concat(i32(wasmtest.Scratch), i32('o'|'h'<<8), code{0x36, 0, 0}, i32(wasmtest.Scratch), i32(2),
			code{0x10, wasmtest.FuncLog}, wasmtest.Trap), "in step: oh, at rule"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, compile(t, rules{Rule: c.rule, From: 2}.Module()).Game(), setup)
			s.Step(&game.Step{Tick: 1})
			text := panicOf(func() { s.Step(&game.Step{Tick: 2}) })
			if wantWords(t, text, c.want); len(text) > 8<<10 {
				t.Errorf("the message has %d bytes", len(text))
			}
		})
	}
}

// Without a way out of the compiled code, the first collection would last until the step has run out.
func TestTheGarbageCollectorRunsWhileAModuleSpins(t *testing.T) {
	s := start(t, compile(t, rules{Rule: wasmtest.Spin}.Module()).Game(), setup)
	var over atomic.Bool
	go func() {
		defer over.Store(true)
		panicOf(func() { s.Step(&game.Step{}) })
	}()
	collections := 0
	for ; !over.Load(); collections++ {
		runtime.GC()
	}
	if collections < 5 {
		t.Errorf("only %d collections were made", collections)
	}
}

// The rules keep a count outside their state, and so stand for a heap that gets worse with use.
func TestOnlyANewInstanceDecidesThatACallHasRunOut(t *testing.T) {
	every := func(n int, then code) code {
		return slices.Concat(code{0x23, 0}, i32(1), code{0x6A, 0x24, 0, 0x23, 0}, i32(n), code{0x46, 0x04, 0x40}, then, code{0x0B})
	}
	for name, rule := range map[string]code{"work": every(100, wasmtest.Spin), "memory": every(100, grow(2000))} {
		for _, saves := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", saves), func(t *testing.T) {
				s := start(t, compile(t, rules{Rule: rule}.Module()).Game(), setup)
				plain := start(t, compile(t, rules{}.Module()).Game(), setup)
				for tick := range game.Tick(150) {
					s.Step(&game.Step{Tick: tick})
					if plain.Step(&game.Step{Tick: tick}); saves {
						save(t, s)
					}
				}
				if got, want := save(t, s), save(t, plain); !bytes.Equal(got, want) {
					t.Errorf("the state is %x, want %x", got, want)
				}
			})
		}
	}
}

func TestAStateOutlivesItsInstance(t *testing.T) {
	m := compile(t, rules{}.Module())
	s, plain := start(t, m.Game(), setup), start(t, m.Game(), setup)
	m.Close()
	for tick := range game.Tick(200) {
		s.Step(&game.Step{Tick: tick})
		if plain.Step(&game.Step{Tick: tick}); tick%70 == 3 {
			game.Release(s)
		} else if tick%70 == 9 && s.UnmarshalBinary([]byte("bad")) == nil {
			t.Fatal("a bad state was loaded")
		}
	}
	if got, want := save(t, s), save(t, plain); !bytes.Equal(got, want) || binary.LittleEndian.Uint32(got) != 200 {
		t.Errorf("the state is %x, want %x", got, want)
	}
}

func TestInstancesShareNothing(t *testing.T) {
	// The start function sets the global and the state. Each step adds the global to the sum, and clears it.
	begin := slices.Concat(i32(1000), code{0x24, 0}, i32(wasmtest.Steps), i32(5), code{0x36, 0, 0}, grow(3))
	rule := slices.Concat(i32(wasmtest.Sum), code{0x23, 0, 0x3F, 0, 0x6A, 0x36, 0, 0}, i32(0), code{0x24, 0})
	for name, more := range map[string]code{"copied": nil, "started anew": {0xFC, 13, 0}} { // elem.drop
		g := compile(t, rules{Start: begin, Rule: append(more, rule...)}.Module()).Game()
		for range 3 {
			s := start(t, g, setup)
			s.Step(&game.Step{})
			if got := s.(game.Viewer).View(nil)[0].Fields; got[0] != 6 || got[1] != 1005 {
				t.Errorf("%s: the fields are %v", name, got)
			}
		}
	}
}

func TestAnInvalidReplyPanics(t *testing.T) {
	var w abi.Writer
	outcome := func(s game.Step) []byte { return w.Outcome(&s) }
	view := func(entities ...game.Entity) []byte { return w.View(entities, nil) }
	for want, c := range map[string]struct {
		call  abi.Call
		reply []byte
	}{
		"cut short":              {abi.Step, []byte{0, 0, 1, 0, 0, 0}},
		"no admission 9":         {abi.Step, outcome(game.Step{Admission: 9})},
		"no seat 300":            {abi.Step, outcome(game.Step{Removals: []game.Removal{{Seat: 300}}})},
		"not UTF-8":              {abi.Step, outcome(game.Step{Events: []game.Event{{Kind: "\xff"}}})},
		"4294967295 events":      {abi.Step, []byte{0, 0, 255, 255, 255, 255}},
		"entity 1 twice":         {abi.View, view(game.Entity{ID: 1}, game.Entity{ID: 1})},
		"no seat 256":            {abi.View, view(game.Entity{Owner: 256})},
		"unknown flags":          {abi.View, append(view(game.Entity{})[:76], 0, 1, 0, 0)},
		"20000 entities":         {abi.View, w.U32(20000)},
		"65 bytes of text":       {abi.Globals, w.Globals(game.Globals{Text: strings.Repeat("x", 65)})},
		"33 numbers in one list": {abi.Globals, w.Globals(game.Globals{Fields: game.Numbers{}.With(32, 1)})},
	} {
		s := start(t, compile(t, rules{Features: abi.HasGlobals, Replies: map[abi.Call][]byte{c.call: c.reply}}.Module()).Game(), setup)
		wantWords(t, panicOf(func() {
			s.Step(&game.Step{})
			s.(game.Viewer).View(nil)
			s.(game.GlobalViewer).Globals()
		}), "reply to "+c.call.String()+" is invalid", want)
	}
	// The reply to save lies at address 0, where a step can spoil it.
	for want, at := range map[string][2]int{"the status 7": {0, 7}, "the limit is": {4, 5 << 20}, "outside the memory": {4, 1 << 20}} {
		s := start(t, compile(t, rules{Rule: slices.Concat(i32(at[0]), i32(at[1]), code{0x36, 0, 0})}.Module()).Game(), setup)
		s.Step(&game.Step{})
		wantWords(t, panicOf(func() { _, _ = s.AppendBinary(nil) }), want)
	}
	s := start(t, compile(t, rules{Errors: map[abi.Call]string{abi.Step: "not now"}}.Module()).Game(), setup)
	wantWords(t, panicOf(func() { s.Step(&game.Step{}) }), "not now")
}

func TestAModuleThatCannotDescribeItselfIsRefused(t *testing.T) {
	describe := func(reply []byte) rules { return rules{Replies: map[abi.Call][]byte{abi.Describe: reply}} }
	var w abi.Writer
	for want, r := range map[string]rules{
		"ran out of work in its start": {Start: wasmtest.Spin},
		"not valid WebAssembly":        {Rule: code{0x6A}},
		"version 2 of the module":      describe(w.U32(2)),
		"cut short":                    describe(w.U32(1)),
		"feature bits 0x10000":         {Features: 1 << 16},
		`the name "a b"`:               {Game: game.Game{Name: "a b"}},
		"printable":                    {Game: game.Game{Version: "1\n"}},
		"257 players":                  {Game: game.Game{MaxPlayers: 257}},
		"negative":                     {Game: game.Game{Interest: game.Interest{Far: -1}}},
		"without the feature state":    describe(w.Description(&game.Game{Name: "a"}, abi.HasView)),
		"globals without view":         describe(w.Description(&game.Game{Name: "a"}, abi.HasState|abi.HasGlobals)),
		"no description today":         {Errors: map[abi.Call]string{abi.Describe: "no description today"}},
	} {
		_, err := wasm.Compile(r.Module())
		wantWords(t, fmt.Sprint(err), want)
	}
	_, err := wasm.CompileSandboxed(rules{}.Module())
	wantWords(t, fmt.Sprint(err), "not sandboxed")
}

func TestClientsGetTheSameGame(t *testing.T) {
	file := wasm.WithVersion(wasmtest.Counter("counter", "1"), "dev-2", []string{"dev-1"})
	m := compile(t, file)
	if rewritten, err := wasm.Sandbox(file); err != nil || !bytes.Equal(rewritten, m.Sandboxed()) {
		t.Errorf("Sandbox gives other bytes, or %v", err)
	}
	client, err := wasm.CompileSandboxed(m.Sandboxed())
	if err != nil {
		t.Fatal(err)
	}
	for _, g := range []game.Game{m.Game(), client.Game()} {
		if g.Name != "counter" || g.Version != "dev-2" || !slices.Equal(g.UpgradesFrom, []string{"dev-1"}) {
			t.Errorf("the game is %+v", g)
		}
		if err := start(t, g, setup).(game.Upgrader).Upgrade("dev-1", make([]byte, 8)); err != nil {
			t.Error(err)
		}
	}
}

func TestMatchesShareNoInstanceForTheirMoves(t *testing.T) {
	// It traps in its second move.
	rule := slices.Concat(code{0x23, 0, 0x04, 0x40, 0x00, 0x0B}, i32(1), code{0x24, 0})
	g := compile(t, rules{Features: abi.HasMove, Rule: rule}.Module()).Game()
	for range 2 {
		move, _ := g.NewMove(setup)
		once := func() { move(new(game.Entity), new(game.Extras), game.Controls{}, setup.Tick) }
		if text := panicOf(once); text != "" {
			t.Fatal(text)
		}
	}
}

func TestASmallModuleThatFillsItsMemoryIsNotKeptStarted(t *testing.T) {
	file := rules{Start: slices.Concat(grow(1000), i32(60<<20), i32(1), code{0x36, 0, 0})}.Module()
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	before := heap()
	m := compile(t, file)
	if after := heap(); after > before+30<<20 {
		t.Errorf("the module keeps %d bytes", after-before)
	}
	start(t, m.Game(), setup).Step(&game.Step{})
}
