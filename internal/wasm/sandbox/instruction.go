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
	f.stack(stackEffect(op))
	if followed := f.expression(op); !followed {
		f.statement(op, f.pop())
		f.operands = f.operands[:0]
	}
}

// expression rewrites an instruction if it is one whose effect on the operand stack is followed.
func (f *function) expression(op byte) bool {
	r, o := &f.r, operand{from: len(f.code)}
	switch {
	case op >= opI32Eqz && op <= opLastNumeric:
		f.compute(op)
		return true
	case op >= opI32Load && op <= opI64Store32:
		align := r.u32()
		if align >= 64 {
			refuseFeature("multiple memories")
		}
		if op >= opI32Store {
			f.pop()
		}
		f.shape.accesses++
		if f.code = f.code.op(op, byte(align)).offset(f.access(f.pop(), r.u32())); op >= opI32Store {
			return true
		}
	case op == opI32Const:
		o.form, o.addend = constantForm, r.signed(32)
		f.code = f.code.i32(int(o.addend))
	case op == opI64Const:
		o.form, o.addend = longConstantForm, r.signed(64)
		f.code = f.code.i64(o.addend)
	case op == opF32Const:
		f.code = f.code.op(op).op(r.take(4)...)
	case op == opF64Const:
		f.code = f.code.op(op).op(r.take(8)...)
	case op == opLocalGet:
		o.form, o.local = localForm, r.index("local", f.locals)
		f.code = f.code.with(op, o.local)
	case op == opLocalSet, op == opLocalTee:
		local, value := r.index("local", f.locals), f.pop()
		f.probes = slices.DeleteFunc(f.probes, func(p probe) bool { return p.local == local })
		if f.code = f.code.with(op, local); op == opLocalTee {
			o = operand{form: localForm, local: local, from: len(f.code)} // no code that could be replaced
			break
		}
		if value.form == constantForm {
			f.assigned = assignment{local, value.addend, len(f.code)}
		}
		return true
	case op == opGlobalGet:
		f.code = f.code.with(op, r.index("global", len(f.globals)))
	default:
		return false
	}
	f.push(o)
	return true
}

// statement rewrites any other instruction. Last is its last operand.
func (f *function) statement(op byte, last operand) {
	r := &f.r
	switch op {
	case opUnreachable, opNop, opReturn, opDrop, opSelect, opRefIsNull:
		f.code = f.code.op(op)
	case opBlock, opLoop, opIf:
		wrapped := op == opLoop && len(r.b) > 0 && r.b[0] == void
		if wrapped {
			f.code = f.code.op(opBlock, void, opLoop, void, opBlock, void)
		}
		if op == opLoop {
			f.lastLoop.index, f.lastLoop.at = len(f.blocks), len(f.code)
		}
		f.code = f.code.op(op)
		f.open(op, f.blockType(), wrapped)
	case opElse, opEnd:
		f.code = f.code.op(op)
		f.close(op)
	case opBr:
		f.code = f.code.with(op, f.depth(f.shortcut(f.label())))
	case opBrIf:
		f.branchIf(f.label(), last)
		f.lengthenChain(2)
	case opBrTable:
		depths := make([]int, 1+r.count("cases in one switch", maxEdges))
		for i := range depths {
			depths[i] = f.label()
		}
		f.noteSwitch(last, depths)
		f.code = f.code.with(op, len(depths)-1)
		for _, depth := range depths {
			f.code = f.code.uint(f.depth(depth))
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
	case opGlobalSet:
		f.code = f.code.with(op, r.index("global", len(f.globals)))
	case opTableGet, opTableSet:
		f.changesTable = f.changesTable || op == opTableSet
		f.shape.accesses++
		f.code = f.code.with(op, r.index("table", f.tables.n))
	case opMemorySize:
		f.code = f.code.op(op, f.memoryIndex()).i32(slackPages).op(opI32Sub)
	case opMemoryGrow:
		f.memoryIndex()
		f.callHelper(helperGrow, hostCost)
	case opRefNull:
		f.code = f.code.op(op, r.valueType())
	case opRefFunc:
		f.code = f.code.with(opGlobalGet, f.reference(r.index("function", len(f.functions))))
	case opMisc:
		f.misc(r.u32(), last)
	default:
		f.unknown(op)
	}
}

// misc rewrites an instruction with the prefix opMisc.
func (f *function) misc(op uint32, size operand) {
	const smallSize = 1024
	r := &f.r
	code := buffer{opMisc, byte(op)}
	switch op {
	case 0, 1, 2, 3, 4, 5, 6, 7: // saturating conversions
	case miscMemoryCopy, miscMemoryFill:
		f.stack(-3)
		helper := helperFill
		if code = code.op(f.memoryIndex()); op == miscMemoryCopy {
			code, helper = code.op(f.memoryIndex()), helperCopy
		}
		if op == miscMemoryFill && f.clear(f.pop(), size) {
			return
		}
		if size.form != constantForm || size.addend < 0 || size.addend > smallSize {
			f.callHelper(helper, bulkCost)
			return
		}
		f.shape.calls++
		f.shape.edges += 4
		f.pay(bulkCost + size.addend>>bytesShift)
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
		f.stack(1)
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
	target := &f.blocks[len(f.blocks)-1-depth]
	f.shape.edge(target.values)
	f.shape.branches++
	target.chain = max(target.chain, f.chain+1)
	return depth
}

// depth returns a label's depth in the rewritten code.
func (f *function) depth(label int) int {
	last := len(f.blocks) - 1
	return f.blocks[last].level - f.blocks[last-label].level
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
