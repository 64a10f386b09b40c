package sandbox

import (
	"cmp"
	"slices"
	"strconv"
)

// A function rewrites one function's code.
//
// Work is charged in advance, at points: the entry, each loop, and the start of other straight runs of
// code. An instruction is charged to a point that must have been passed on the way to it, in the same turn of
// the same loop. The count is thus never too low. It is too high where a branch skips charged code.
type function struct {
	*module
	index    int
	r        reader
	locals   int // the parameters included
	code     buffer
	edits    []edit
	point    int       // the edit that is being charged
	blocks   []block   // those that are open
	operands []operand // the top of the operand stack
	probes   []probe
	lastLoop struct{ index, at int }
	dispatch dispatch
	assigned assignment
	calls    bool
	chain    int // at most how many basic blocks lie behind, since two ways last met
	shape    shape
}

type block struct {
	point  int // as it opened
	values int // how many it takes and gives
	level  int // how many blocks are around it in the rewritten code
	// A wrapped loop leaves through three added blocks to refuel, and comes back. With no call inside, it keeps
	// its values in registers.
	wrapped bool
	loops   int   // how many are around its code
	height  int64 // of the operand stack, as it opened
	chain   int   // the longest at a branch to its else or its end
}

// An edit is code to insert, which is decided only by the instructions that follow it.
type edit struct {
	at   int // in code
	kind editKind
	cost int64 // of a point

	// Of a probe.
	skip  int // how much code it replaces
	local int
	reach int64 // or 0, if the probe is not needed
}

type editKind uint8

const (
	cancelled editKind = iota
	entryPoint
	loopPoint
	wrappedPoint
	plainPoint
	canonical32
	canonical64
	probeEdit
)

// The added locals.
const (
	localStack = iota
	localZero
	localI32
	localI64
	localF32
	localF64
)

const (
	// sharedCost is the cost up to which a point also pays for branches that may not be taken. This saves
	// most points in small loops.
	sharedCost = 128
	// uncheckedCost is the cost up to which a function that calls nothing leaves the check to its caller.
	uncheckedCost = 256
	// A function's stack frame counts as frameBase, one for each local, and one for each frameShare
	// instructions. That allows fewer than the 2,000 frames at which wazero's interpreter stops.
	frameBase, frameShare = 40, 64
	// It also counts one for each frameWork units that the function can do between two checks, with the callees that
	// make none. That bounds how long the frames of a deep stack can run, as they return, without yielding.
	frameWork = 512
)

// rewrite returns the locals and the code of a function, rewritten.
func (f *function) rewrite(m *module, index int) buffer {
	t := m.types[m.functions[index]]
	*f = function{module: m, index: index, r: reader{m.bodies[index-len(m.imports)]}, locals: len(t.params),
		code: f.code[:0], edits: f.edits[:0], blocks: f.blocks[:0], operands: f.operands[:0]}
	groups := f.r.count("groups of locals in one function", maxLocals)
	out := buffer{}.uint(groups + 4)
	for range groups {
		n := f.r.count("locals in one function", maxLocals)
		if f.locals += n; f.locals > maxLocals {
			refuse("%s has more than %d locals", f.name(), maxLocals)
		}
		out = out.uint(n).op(f.r.valueType())
	}
	out = out.op(3, i32, 1, i64, 1, f32, 1, f64)
	f.newPoint(entryPoint)
	f.pay(int64(f.locals) / 4) // they start as zeros
	f.blocks = append(f.blocks, block{values: len(t.results)})
	for len(f.blocks) > 0 {
		f.instruction()
	}
	f.r.end()
	f.checkEffort()
	return f.splice(out)
}

func (f *function) name() string {
	if name := f.names[f.index]; name != "" {
		return "the function " + strconv.Quote(name)
	}
	return "function " + strconv.Itoa(f.index)
}

func (f *function) pay(cost int64) { f.edits[f.point].cost += cost }

func (f *function) newPoint(kind editKind) {
	f.point = len(f.edits)
	f.edits = append(f.edits, edit{at: len(f.code), kind: kind, cost: pointCost})
}

// branchTo goes on with code that is reached only past a point, though not always.
func (f *function) branchTo(point int) {
	if f.point = point; f.edits[point].cost >= sharedCost {
		f.newPoint(plainPoint)
	}
}

func (f *function) open(op byte, values int, wrapped bool) {
	if len(f.blocks) > maxNesting {
		refuse("%s nests more than %d blocks", f.name(), maxNesting)
	}
	level := f.blocks[len(f.blocks)-1].level + 1
	if wrapped {
		level += 3
	}
	loops := f.blocks[len(f.blocks)-1].loops
	if op == opLoop {
		if loops++; loops > maxLoops {
			refuse("%s nests more than %d loops", f.name(), maxLoops)
		}
	}
	f.blocks = append(f.blocks, block{f.point, values, level, wrapped, loops, f.shape.height, 0})
	f.shape.edge(values)
	switch op {
	case opLoop:
		f.shape.edges, f.shape.loops = f.shape.edges+2, f.shape.loops+1
		f.shape.depth, f.probes = max(f.shape.depth, int64(loops)), f.probes[:0]
		if f.newPoint(loopPoint); wrapped {
			f.edits[f.point].kind, f.chain = wrappedPoint, 0
		} else {
			f.lengthenChain(1)
		}
	case opIf:
		f.shape.edges++
		f.blocks[len(f.blocks)-1].chain = f.chain
		f.branchTo(f.point)
		f.lengthenChain(1)
	}
}

func (f *function) close(op byte) {
	last := len(f.blocks) - 1
	point := f.blocks[last].point
	f.chain = max(f.chain, f.blocks[last].chain)
	f.blocks[last].chain = f.chain
	f.shape.height = f.blocks[last].height + int64(f.blocks[last].values)
	f.probes = slices.DeleteFunc(f.probes, func(p probe) bool { return p.depth > last })
	if op == opEnd && f.blocks[last].wrapped {
		f.code = f.code.op(opBr, 2, opEnd).with(opCall, f.helper(helperRefuel)).op(opBr, 0, opEnd, opEnd)
	}
	if op == opEnd {
		f.blocks, f.dispatch.open = f.blocks[:last], min(f.dispatch.open, last)
	}
	if len(f.blocks) > 0 {
		f.branchTo(point)
		f.lengthenChain(1)
	}
}

// beforeCall hands the callee what is left of the stack. The caller keeps its own share in a local, so nothing
// has to be given back on return.
func (f *function) beforeCall(t signature) {
	f.calls = true
	f.stack(len(t.results) - len(t.params))
	f.shape.calls++
	f.shape.values += int64(len(t.params) + len(t.results))
	f.pay(int64(callCost + len(t.params) + len(t.results)))
	f.code = f.code.get(f.locals+localStack).with(opGlobalSet, f.added(globalStack))
}

// splice appends the code with its edits.
func (f *function) splice(out buffer) buffer {
	var total int64
	for _, e := range f.edits {
		total += e.cost
	}
	if s := f.shape; f.calls {
		frame := frameBase + f.locals + int((s.instructions+s.values)/frameShare+(total+s.calls*uncheckedCost)/frameWork)
		out = out.with(opGlobalGet, f.added(globalStack)).i32(frame).op(opI32Sub).with(opLocalTee, f.locals+localStack)
		out = f.failIf(out.i32(0).op(opI32LtS), OutOfStack)
	}
	slices.SortStableFunc(f.edits, func(a, b edit) int { return cmp.Or(a.at-b.at, a.skip-b.skip) })
	done := 0
	for _, e := range f.edits {
		out, done = out.op(f.code[done:e.at]...), e.at+e.skip
		switch {
		case e.kind == cancelled, e.kind == plainPoint && e.cost == pointCost:
		case e.kind == wrappedPoint:
			out = f.charge(out.with(opGlobalGet, f.added(globalWork)).i64(0).op(opI64LtS, opBrIf, 1), e.cost)
		case e.kind == probeEdit:
			out = writeProbe(out, e)
		case e.kind == canonical32:
			out = canonicalize(out, f.locals+localF32, opF32Eq, opF32Const, 0, 0, 0xC0, 0x7F)
		case e.kind == canonical64:
			out = canonicalize(out, f.locals+localF64, opF64Eq, opF64Const, 0, 0, 0, 0, 0, 0, 0xF8, 0x7F)
		case e.kind == plainPoint, e.kind == entryPoint && !f.calls && total <= uncheckedCost:
			out = f.charge(out, e.cost)
		default:
			out = f.check(f.charge(out, e.cost))
		}
	}
	return out.op(f.code[done:]...)
}
