package sandbox

import (
	"slices"
	"strconv"
)

// The rewritten module imports the log as function 0. Then come the module's own functions, its imports
// having become stand-ins, and then the helpers. Added types and globals follow the module's own.
const logFunction = 0

func shifted(function int) int { return function + 1 }

// The added globals. Those that replace ref.func follow.
const (
	globalWork = iota
	globalReserve
	globalStack
	globalFault
	addedGlobals
)

func (m *module) added(global int) int { return len(m.globals) + global }

// write returns the rewritten module.
func (m *module) write() []byte {
	var types, functions, code list
	addType := func(s signature) int {
		types.add(buffer{0x60}.name(s.params).name(s.results))
		return types.n - 1
	}
	for _, s := range m.types {
		addType(s)
	}
	var c function // its buffers serve all functions
	for i, t := range m.functions {
		functions.add(buffer{}.uint(t))
		if i < len(m.imports) {
			code.add(buffer{}.bytes(m.imports[i].body(m).op(opEnd)))
		} else {
			code.add(buffer{}.bytes(c.rewrite(m, i)))
		}
	}
	data, load := m.writeData()
	var names list
	for i := range m.functions {
		if name := m.names[i]; name != "" {
			names.add(buffer{}.uint(shifted(i)).name(name))
		}
	}
	for i, h := range m.helpers(load) {
		functions.add(buffer{}.uint(addType(h.signature)))
		code.add(buffer{}.bytes(h.body.op(opEnd)))
		names.add(buffer{}.uint(m.helper(i)).name(HelperPrefix + h.name))
	}
	log := buffer{}.name("tickmesh").name("log").with(kindFunction, addType(signature{params: ints(2)}))

	out := buffer(header).
		section(secType, types).
		section(secImport, list{1, log}).
		section(secFunction, functions).
		section(secTable, m.tables).
		section(secMemory, list{1, buffer{1}.uint(m.memory.min + slackPages).uint(m.memory.max + slackPages)}).
		section(secGlobal, m.writeGlobals()).
		section(secExport, m.writeExports()).
		section(secElement, m.elements).
		section(secDataCount, list{n: data.n}).
		section(secCode, code).
		section(secData, data).
		op(secCustom).bytes(buffer{}.name("name").section(1, names))
	if len(m.version) > 0 {
		out = out.op(secCustom).bytes(buffer{}.name(VersionSection).op(m.version...))
	}
	return out
}

func (m *module) writeGlobals() (l list) {
	for _, g := range m.globals {
		head := buffer{g.kind, 0}
		if g.mutable {
			head[1] = 1
		}
		l.add(head.op(g.init...))
	}
	for _, counter := range [addedGlobals]buffer{
		globalWork: buffer{i64, 1}.i64(0), globalReserve: buffer{i64, 1}.i64(0),
		globalStack: buffer{i32, 1}.i32(0), globalFault: buffer{i32, 1}.i32(0),
	} {
		l.add(counter.op(opEnd))
	}
	for _, f := range m.references {
		l.add(buffer{funcref, 0}.with(opRefFunc, shifted(f)).op(opEnd))
	}
	return l
}

func (m *module) writeExports() (l list) {
	add := func(name string, kind byte, index int) { l.add(buffer{}.name(name).with(kind, index)) }
	add(ExportMemory, kindMemory, 0)
	add(ExportBuffer, kindFunction, shifted(m.exports[ExportBuffer].index))
	add(ExportCall, kindFunction, shifted(m.exports[ExportCall].index))
	add(ExportStart, kindFunction, m.helper(helperStart))
	add(ExportRun, kindFunction, m.helper(helperRun))
	add(ExportWork, kindGlobal, m.added(globalWork))
	add(ExportReserve, kindGlobal, m.added(globalReserve))
	add(ExportStack, kindGlobal, m.added(globalStack))
	add(ExportFault, kindGlobal, m.added(globalFault))
	holdsReference := func(g global) bool { return g.mutable && (g.kind == funcref || g.kind == externref) }
	if m.usesSegments || m.changesTable || slices.ContainsFunc(m.globals, holdsReference) {
		return l
	}
	add(ExportCopyable, kindGlobal, m.added(globalFault))
	n := 0
	for i, g := range m.globals {
		if g.mutable {
			add(ExportGlobal+strconv.Itoa(n), kindGlobal, i)
			n++
		}
	}
	return l
}
