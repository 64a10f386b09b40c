package sandbox

import "slices"

// instruction rewrites the next instruction. It encodes every immediate anew, so the engine cannot read the
// bytes as other instructions than were counted.
func (f *function) instruction() {
	op := f.r.byte()
	if op != opBlock && op != opEnd && op != opElse {
		f.pay(1)
	}
	if f.shape.instructions++; f.shape.instructions > maxInstructions {
		f.checkEffort()
	}
	constant := f.constant
	f.constant = -1
	if forget := f.translate(op, constant); forget {
		f.floats = f.floats[:0]
	}
}

// translate reports whether the instruction's effect on the operand stack is not followed.
func (f *function) translate(op byte, constant int64) (forget bool) {
	r := &f.r
	switch {
	case op >= opI32Eqz && op <= opLastNumeric:
		f.code = f.code.op(op)
		return f.compute(numeric(op))
	case op >= opI32Load && op <= opI64Store32:
		align := r.u32()
		if align >= 64 {
			refuseFeature("multiple memories")
		}
		f.shape.accesses++
		f.code = f.code.op(op, byte(align)).offset(r.u32())
		return op >= opI32Store || f.compute(1, false, cancelled)
	}
	switch op {
	case opI32Const:
		v := r.signed(32)
		f.code, f.constant = f.code.i32(int(v)), v
	case opI64Const:
		f.code = f.code.i64(r.signed(64))
	case opF32Const:
		f.code = f.code.op(op).op(r.take(4)...)
	case opF64Const:
		f.code = f.code.op(op).op(r.take(8)...)
	case opLocalGet:
		f.code = f.code.with(op, r.index("local", f.locals))
	case opGlobalGet:
		f.code = f.code.with(op, r.index("global", len(f.globals)))
	default:
		f.statement(op, constant)
		return true
	}
	return f.compute(0, false, cancelled)
}

func (f *function) statement(op byte, constant int64) {
	r := &f.r
	switch op {
	case opUnreachable, opNop, opReturn, opDrop, opSelect, opRefIsNull:
		f.code = f.code.op(op)
	case opBlock, opLoop, opIf:
		f.code = f.code.op(op)
		f.open(op, f.blockType())
	case opElse, opEnd:
		f.code = f.code.op(op)
		f.close(op)
	case opBr, opBrIf:
		f.code = f.code.with(op, f.label())
	case opBrTable:
		n := r.count("cases in one switch", maxEdges)
		f.code = f.code.with(op, n)
		for range n + 1 {
			f.code = f.code.uint(f.label())
		}
	case opCall:
		callee := r.index("function", len(f.functions))
		f.beforeCall(f.types[f.functions[callee]])
		f.code = f.code.with(op, shifted(callee))
	case opCallIndirect:
		t := r.index("type", len(f.types))
		f.beforeCall(f.types[t])
		f.shape.accesses += 3
		f.code = f.code.with(op, t).uint(r.index("table", f.tables.n))
	case opSelectTyped:
		if r.u32() != 1 {
			malformed("a select has not one type")
		}
		f.code = f.code.op(op, 1, r.valueType())
	case opLocalSet, opLocalTee:
		f.code = f.code.with(op, r.index("local", f.locals))
	case opGlobalSet:
		f.code = f.code.with(op, r.index("global", len(f.globals)))
	case opTableGet, opTableSet:
		f.changesTable = f.changesTable || op == opTableSet
		f.shape.accesses++
		f.code = f.code.with(op, r.index("table", f.tables.n))
	case opMemorySize:
		f.code = f.code.op(op, f.memoryIndex())
	case opMemoryGrow:
		f.memoryIndex()
		f.callHelper(helperGrow, hostCost)
	case opRefNull:
		f.code = f.code.op(op, r.valueType())
	case opRefFunc:
		f.code = f.code.with(opGlobalGet, f.reference(r.index("function", len(f.functions))))
	case opMisc:
		f.misc(r.u32(), constant)
	default:
		f.unknown(op)
	}
}

// misc rewrites an instruction with the prefix opMisc. Constant is its last operand, if that is known.
func (f *function) misc(op uint32, constant int64) {
	const smallSize = 1024
	r := &f.r
	code := buffer{opMisc, byte(op)}
	switch op {
	case 0, 1, 2, 3, 4, 5, 6, 7: // saturating conversions
	case miscMemoryCopy, miscMemoryFill:
		helper := helperFill
		if code = code.op(f.memoryIndex()); op == miscMemoryCopy {
			code, helper = code.op(f.memoryIndex()), helperCopy
		}
		if constant < 0 || constant > smallSize {
			f.callHelper(helper, bulkCost)
			return
		}
		f.shape.calls++
		f.shape.edges += 4
		f.pay(bulkCost + constant>>bytesShift)
	case miscMemoryInit:
		f.usesSegments = true
		code = code.uint(r.index("data segment", len(f.data))).op(f.memoryIndex())
		f.callHelper(helperSpendBytes, bulkCost)
	case miscDataDrop:
		f.usesSegments = true
		code = code.uint(r.index("data segment", len(f.data)))
	case miscElemDrop:
		f.changesTable = true
		code = code.uint(r.index("element segment", f.elements.n))
	case miscTableSize:
		code = code.uint(r.index("table", f.tables.n))
	case miscTableInit, miscTableCopy, miscTableGrow, miscTableFill:
		f.changesTable = true
		switch op {
		case miscTableInit:
			code = code.uint(r.index("element segment", f.elements.n))
		case miscTableCopy:
			code = code.uint(r.index("table", f.tables.n))
		}
		code = code.uint(r.index("table", f.tables.n))
		f.shape.edges += 4
		f.callHelper(helperSpend, hostCost)
	default:
		malformed("%s has the unknown instruction 0xfc %d", f.name(), op)
	}
	f.shape.accesses += 2
	f.code = f.code.op(code...)
}

func (f *function) unknown(op byte) {
	const firstRelaxed = 0x100
	switch op {
	case opAtomic:
		refuseFeature("threads (atomic instructions)")
	case opSIMD:
		if f.r.u32() >= firstRelaxed {
			refuseFeature("relaxed SIMD")
		}
		refuseFeature("SIMD")
	case 0x06, 0x07, 0x08, 0x09, 0x0A, 0x18, 0x19, 0x1F:
		refuseFeature("exceptions")
	case 0x12, 0x13, 0x15:
		refuseFeature("tail calls")
	case 0x14, 0xD3, 0xD4, 0xD5, 0xD6, 0xFB:
		refuseFeature("garbage collection")
	}
	malformed("%s has the unknown instruction %#x", f.name(), op)
}

// callHelper needs no stack, since helpers call nothing of the module's.
func (f *function) callHelper(h int, cost int64) {
	f.shape.calls++
	f.pay(cost)
	f.code = f.code.with(opCall, f.helper(h))
}

// blockType copies a block's type, and returns how many values the block takes and gives.
func (f *function) blockType() int {
	if next := f.r; next.byte()&0xC0 != void { // not a negative number of one byte, so an index
		t := f.r.signed(33)
		if t < 0 || t >= int64(len(f.types)) {
			malformed("it has no type %d", t)
		}
		f.code = f.code.signed(t)
		return len(f.types[t].params) + len(f.types[t].results)
	}
	if f.r.b[0] == void {
		f.code = f.code.op(f.r.byte())
		return 0
	}
	f.code = f.code.op(f.r.valueType())
	return 1
}

func (f *function) label() int {
	depth := f.r.index("label", len(f.blocks))
	f.shape.edge(f.blocks[len(f.blocks)-1-depth].values)
	return depth
}

func (f *function) memoryIndex() byte {
	if f.r.u32() != 0 {
		refuseFeature("multiple memories")
	}
	return 0
}

// reference returns a global that holds a reference to a function. It replaces ref.func, for which wazero
// allocates memory that it keeps as long as the instance.
func (m *module) reference(function int) int {
	i := slices.Index(m.references, function)
	if i < 0 {
		if i = len(m.references); i == maxGlobals {
			refuse("the module uses ref.func on more than %d functions", maxGlobals)
		}
		m.references = append(m.references, function)
	}
	return m.added(addedGlobals + i)
}
