package sandbox

// The functions that the rewriter adds.
const (
	helperRefuel = iota
	helperSpend
	helperSpendBytes
	helperGrow
	helperFill
	helperCopy
	helperStart
	helperRun
	helperCount
)

// What the operations cost that are not one instruction's worth of work.
const (
	pointCost = 4    // a count of the work itself
	callCost  = 4    // and one for each parameter and result
	bulkCost  = 16   // and one for each element, or for each 1<<bytesShift bytes
	hostCost  = 256  // a call that leaves the compiled code
	pageCost  = 4096 // a page of new memory

	bytesShift = 2
	// chunk is the most bytes that are filled or copied at once, since nothing can interrupt that.
	chunk = 256 << 10
)

type helper struct {
	name string
	signature
	body buffer // the locals and the code
}

func (m *module) helper(h int) int { return shifted(len(m.functions)) + h }

func (b buffer) get(local int) buffer { return b.with(opLocalGet, local) }

// add adds a constant to an i32 local.
func (b buffer) add(local, n int) buffer {
	return b.get(local).i32(n).op(opI32Add).with(opLocalSet, local)
}

// charge subtracts a constant from the work that is left.
func (m *module) charge(b buffer, cost int64) buffer {
	work := m.added(globalWork)
	return b.with(opGlobalGet, work).i64(cost).op(opI64Sub).with(opGlobalSet, work)
}

// check refuels if the work is used up.
func (m *module) check(b buffer) buffer {
	return b.with(opGlobalGet, m.added(globalWork)).i64(0).op(opI64LtS, opIf, void).with(opCall, m.helper(helperRefuel)).op(opEnd)
}

// failIf traps with a fault if the i32 on the stack is not zero.
func (m *module) failIf(b buffer, fault int) buffer {
	return b.op(opIf, void).i32(fault).with(opGlobalSet, m.added(globalFault)).op(opUnreachable, opEnd)
}

// spend charges for as many units as local 0 says.
func (m *module) spend(b buffer, shift int, price int64) buffer {
	work := m.added(globalWork)
	b = b.with(opGlobalGet, work).get(0).i32(shift).op(opI32ShrU, opI64ExtendU).i64(price).op(opI64Mul, opI64Sub)
	return m.check(b.with(opGlobalSet, work))
}

// helpers returns the added functions. Load is the code that fills the memory.
func (m *module) helpers(load buffer) [helperCount]helper {
	unary, ternary := signature{ints(1), ints(1)}, signature{params: ints(3)}
	grow := m.spend(m.tooLarge(buffer{0}), 0, pageCost).get(0).op(opMemoryGrow, 0).with(opLocalTee, 0).i32(0).op(opI32LtS)
	return [...]helper{
		helperRefuel:     {"refuel", signature{}, m.refuel()},
		helperSpend:      {"spend", unary, m.spend(buffer{0}, 0, 1).get(0)},
		helperSpendBytes: {"spend_bytes", unary, m.spend(buffer{0}, bytesShift, 1).get(0)},
		helperGrow:       {"grow", unary, m.failIf(grow, OutOfMemory).get(0).i32(slackPages).op(opI32Sub)},
		helperFill:       {"fill", ternary, m.inChunks(buffer{0}, false, opMisc, miscMemoryFill, 0)},
		helperCopy:       {"copy", ternary, m.copy()},
		helperStart:      {"start", signature{}, m.writeStart(load)},
		helperRun:        {"run", signature{string([]byte{i32, i32, i64}), ints(1)}, m.writeRun()},
	}
}

// tooLarge reports a huge memory.grow as a lack of memory, before its cost makes it a lack of work.
func (m *module) tooLarge(b buffer) buffer {
	return m.failIf(b.get(0).i32(m.memory.max).op(opI32GtU), OutOfMemory)
}

// refuel moves a Slice from the reserve to the work, or traps if the two together are used up. Go cannot
// preempt compiled code, so it also logs nothing, at YieldAddress. The scheduler and the garbage collector then get
// their turn.
func (m *module) refuel() buffer {
	const left = 0
	work, reserve := m.added(globalWork), m.added(globalReserve)
	b := buffer{1, 1, i64}.with(opGlobalGet, work).with(opGlobalGet, reserve).op(opI64Add).with(opLocalTee, left)
	b = m.failIf(b.i64(0).op(opI64LtS), OutOfWork)
	b = b.get(left).i64(Slice).get(left).i64(Slice).op(opI64LtS, opSelect).with(opGlobalSet, work)
	b = b.get(left).with(opGlobalGet, work).op(opI64Sub).with(opGlobalSet, reserve)
	return b.i32(YieldAddress).i32(0).with(opCall, logFunction)
}

// The parameters of memory.fill and memory.copy.
const (
	bulkTo = iota
	bulkFrom
	bulkSize
)

// inChunks does a bulk operation from the lowest address up.
func (m *module) inChunks(b buffer, copies bool, op ...byte) buffer {
	spend := m.helper(helperSpendBytes)
	b = b.op(opLoop, void).get(bulkSize).i32(chunk).op(opI32GtU, opIf, void)
	b = b.get(bulkTo).get(bulkFrom).i32(chunk).with(opCall, spend).op(op...).add(bulkTo, chunk).add(bulkSize, -chunk)
	if copies {
		b = b.add(bulkFrom, chunk)
	}
	b = b.op(opBr, 1, opEnd, opEnd)
	work := m.added(globalWork)
	b = b.with(opGlobalGet, work).get(bulkSize).i32(bytesShift).op(opI32ShrU, opI64ExtendU, opI64Sub).with(opGlobalSet, work)
	return m.check(b.get(bulkTo).get(bulkFrom).get(bulkSize).op(op...))
}

// copy goes from the highest address down where the ranges may overlap that way.
func (m *module) copy() buffer {
	op := []byte{opMisc, miscMemoryCopy, 0, 0}
	b := buffer{0}.op(opLoop, void).get(bulkSize).i32(chunk).op(opI32GtU, opIf, void)
	b = b.get(bulkTo).get(bulkFrom).op(opI32GtU, opIf, void).add(bulkSize, -chunk)
	b = b.get(bulkTo).get(bulkSize).op(opI32Add).get(bulkFrom).get(bulkSize).op(opI32Add)
	b = b.i32(chunk).with(opCall, m.helper(helperSpendBytes)).op(op...).op(opBr, 2, opEnd, opEnd, opEnd)
	return m.inChunks(b, true, op...)
}

func (m *module) writeStart(load buffer) buffer {
	b := buffer{0}.op(load...)
	if m.start >= 0 {
		b = b.with(opCall, shifted(m.start))
	}
	if e, ok := m.exports[exportInitialize]; ok {
		b = b.i32(Stack).with(opGlobalSet, m.added(globalStack)).with(opCall, shifted(e.index))
	}
	return b
}

// writeRun sets the counters and makes a call, which is quicker than a host setting them.
func (m *module) writeRun() buffer {
	const call, size, work = 0, 1, 2
	b := buffer{0}.i64(Slice).with(opGlobalSet, m.added(globalWork))
	b = b.get(work).i64(Slice).op(opI64Sub).with(opGlobalSet, m.added(globalReserve))
	b = b.i32(Stack).with(opGlobalSet, m.added(globalStack))
	return b.get(call).get(size).with(opCall, shifted(m.exports[ExportCall].index))
}
