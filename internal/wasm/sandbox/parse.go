package sandbox

import (
	"bytes"
	"slices"
	"strings"
)

// A signature has one byte for each parameter and result.
type signature struct{ params, results string }

type export struct {
	kind  byte
	index int
}

type global struct {
	kind    byte
	mutable bool
	init    buffer
}

// A module is a parsed file. Its indices are the file's own, except inside what is already encoded.
type module struct {
	types     []signature
	imports   []standIn
	functions []int // the type of each, the imports first
	bodies    [][]byte
	globals   []global
	exports   map[string]export
	start     int // or -1
	tables    list
	elements  list
	memory    struct{ n, min, max int }
	data      []segment
	names     map[int]string
	version   []byte // the content of VersionSection

	// What the functions turn out to need.
	references   []int // the functions that ref.func names
	usesSegments bool  // memory.init or data.drop
	changesTable bool
	effort       int64
}

// sectionOrder is the order in which the sections must come.
var sectionOrder = []byte{secType, secImport, secFunction, secTable, secMemory, secGlobal, secExport, secStart,
	secElement, secDataCount, secCode, secData}

func parse(file []byte) *module {
	switch {
	case len(file) < len(header) || !bytes.HasPrefix(file, []byte(header[:4])):
		refuse("the file is not WebAssembly")
	case !bytes.HasPrefix(file, []byte(header)):
		refuse("the file is not a core module of WebAssembly's binary version 1: it may be a component")
	}
	m := &module{start: -1, exports: map[string]export{}, names: map[int]string{}}
	var names []byte
	for r, rest := (reader{file[len(header):]}), sectionOrder; len(r.b) > 0; {
		id := r.byte()
		s := &reader{r.bytes()}
		switch i := slices.Index(rest, id); {
		case id == secCustom:
			switch s.name() {
			case "name":
				names = s.b
			case VersionSection:
				m.version = s.b
			}
		case id == secTag:
			refuseFeature("exceptions")
		case i < 0:
			malformed("section %d is unknown or out of order", id)
		default:
			rest = rest[i+1:]
			m.readSection(id, s)
			s.end()
		}
	}
	if len(m.imports)+len(m.bodies) != len(m.functions) {
		malformed("it declares %d functions, and has code for %d", len(m.functions)-len(m.imports), len(m.bodies))
	}
	m.readNames(&reader{names})
	return m
}

func (m *module) readSection(id byte, r *reader) {
	each := func(what string, limit int, read func(*reader)) {
		for range r.count(what, limit) {
			read(r)
		}
	}
	switch id {
	case secType:
		each("types", maxTypes, m.readType)
	case secImport:
		each("imports", maxImports, m.readImport)
	case secFunction:
		each("functions", maxFunctions, func(r *reader) { m.functions = append(m.functions, r.index("type", len(m.types))) })
	case secTable:
		each("tables", maxTables, m.readTable)
	case secMemory:
		each("memories", MaxSize, m.readMemory)
	case secGlobal:
		each("globals", maxGlobals, func(r *reader) {
			m.globals = append(m.globals, global{r.valueType(), r.index("kind of global", 2) == 1, m.constant(r)})
		})
	case secExport:
		each("exports", maxFunctions, func(r *reader) {
			name := r.name()
			m.exports[name] = export{r.byte(), r.index("export", MaxSize)}
		})
	case secStart:
		m.start = r.index("function", len(m.functions))
	case secElement:
		room := maxElements
		each("element segments", maxGlobals, func(r *reader) { room -= m.readElements(r, room) })
	case secDataCount:
		r.u32()
	case secCode:
		each("functions", maxFunctions, func(r *reader) { m.bodies = append(m.bodies, r.bytes()) })
	case secData:
		each("data segments", maxSegments, m.readData)
	}
}

func (m *module) readType(r *reader) {
	if r.byte() != 0x60 {
		refuseFeature("garbage collection")
	}
	types := func(what string, limit int) string {
		b := make([]byte, r.count(what, limit))
		for i := range b {
			b[i] = r.valueType()
		}
		return string(b)
	}
	m.types = append(m.types, signature{types("parameters in one function", maxParams), types("results in one function", maxResults)})
}

func (m *module) readImport(r *reader) {
	from, name := r.name(), r.name()
	s, known := findStandIn(from, name)
	if !known || r.byte() != kindFunction {
		refuse("the module imports %.100q, which is unknown to the sandbox", from+"."+name)
	}
	t := r.index("type", len(m.types))
	if !s.fits(m.types[t]) {
		refuse("the module imports %q with the wrong type", from+"."+name)
	}
	m.names[len(m.functions)] = name
	m.imports, m.functions = append(m.imports, s), append(m.functions, t)
}

// limits reads the size of a table or a memory, and lowers its maximum to the limit.
func (r *reader) limits(what string, limit int) (least, most int) {
	flags := r.byte()
	switch {
	case flags > 7:
		malformed("a size has the flags %#x", flags)
	case flags&2 != 0:
		refuseFeature("threads (shared memory)")
	case flags&4 != 0:
		refuseFeature("64-bit memory")
	}
	least, most = r.count(what, limit), limit
	if flags == 1 {
		most = int(min(r.u32(), uint32(limit)))
	}
	return least, most
}

func (m *module) readTable(r *reader) {
	kind := r.valueType()
	least, most := r.limits("elements in a table", maxElements)
	m.tables.add(buffer{kind, 1}.uint(least).uint(most))
}

func (m *module) readMemory(r *reader) {
	if m.memory.n++; m.memory.n > 1 {
		refuseFeature("multiple memories")
	}
	m.memory.min, m.memory.max = r.limits("pages of initial memory (64 kB each)", MaxMemory/PageSize)
}

// constant reads a constant expression, and returns it rewritten.
func (m *module) constant(r *reader) (b buffer) {
	switch op := r.byte(); op {
	case opI32Const:
		b = b.i32(int(r.signed(32)))
	case opI64Const:
		b = b.i64(r.signed(64))
	case opF32Const:
		b = b.op(op).op(r.take(4)...)
	case opF64Const:
		b = b.op(op).op(r.take(8)...)
	case opRefNull:
		b = b.op(op, r.valueType())
	case opRefFunc:
		b = b.with(op, shifted(r.index("function", len(m.functions))))
	case opSIMD:
		refuseFeature("SIMD")
	}
	if b == nil || r.byte() != opEnd {
		refuseFeature("extended constant expressions")
	}
	return b.op(opEnd)
}

// readElements reads an element segment, and returns how many elements it has.
func (m *module) readElements(r *reader, room int) int {
	const passive, explicit, expressions = 1, 2, 4
	flags := r.index("kind of element segment", 8)
	b := buffer{}.uint(flags)
	if flags&passive == 0 {
		if flags&explicit != 0 {
			b = b.uint(r.index("table", m.tables.n))
		}
		b = b.op(m.constant(r)...)
	}
	switch {
	case flags&(passive|explicit) == 0:
	case flags&expressions != 0:
		b = b.op(r.valueType())
	default:
		b = b.uint(r.index("kind of element", 1))
	}
	n := r.count("more table elements", room)
	b = b.uint(n)
	for range n {
		if flags&expressions != 0 {
			b = b.op(m.constant(r)...)
		} else {
			b = b.uint(shifted(r.index("function", len(m.functions))))
		}
	}
	m.elements.add(b)
	return n
}

// readNames keeps the names of the functions, for stack traces.
func (m *module) readNames(r *reader) {
	for len(r.b) > 0 {
		id := r.byte()
		if s := (reader{r.bytes()}); id == 1 {
			for range s.count("names", maxImports+maxFunctions) {
				i, name := s.index("function", len(m.functions)), s.bytes()
				m.names[i] = strings.ToValidUTF8(string(name[:min(len(name), maxName)]), "")
			}
		}
	}
}

func (m *module) checkExports() {
	if _, again := m.exports[ExportWork]; again {
		refuse("the module exports %q, so it is sandboxed already: use the file as it was built", ExportWork)
	}
	for _, want := range []struct {
		name, text string
		signature
	}{
		{ExportCall, "(i32, i32) -> i32", signature{ints(2), ints(1)}},
		{ExportBuffer, "(i32) -> i32", signature{ints(1), ints(1)}},
		{exportInitialize, "() -> ()", signature{}},
	} {
		switch e, ok := m.exports[want.name]; {
		case !ok && want.name == exportInitialize:
		case !ok:
			refuse("the module lacks the export %q", want.name)
		case e.kind != kindFunction || e.index >= len(m.functions) || m.types[m.functions[e.index]] != want.signature:
			refuse("the export %q must be a function of type %s", want.name, want.text)
		}
	}
	if m.memory.n == 0 || m.exports[ExportMemory] != (export{kindMemory, 0}) {
		refuse("the module lacks the export %q", ExportMemory)
	}
	if m.start >= 0 && m.types[m.functions[m.start]] != (signature{}) {
		malformed("its start function has parameters or results")
	}
}

const exportInitialize = "_initialize"

func ints(n int) string { return strings.Repeat(string(rune(i32)), n) }
