package sandbox

import "math/bits"

// wazero compiles each instruction by itself, where the compilers of C and Rust expect an engine that optimizes.
// These rewrites replace the idioms that it is slowest at.

// The comparisons of integers.
const (
	opI32Eq  = 0x46
	opI64Eqz = 0x50
	opI64Eq  = 0x51
	opI64Ne  = 0x52
	opI64GeU = 0x5A
)

// opposites gives the opposite of each comparison from eq to ge_u, as its distance from eq.
var opposites = [...]byte{1, 0, 8, 9, 6, 7, 4, 5, 2, 3}

// branchIf writes a br_if as an if. wazero makes one comparison and one jump of that, but four instructions and a
// detour of a br_if whose target has other ways in. It lays out the then first, so that gets the likelier way: round
// the loop again, or else straight on.
func (f *function) branchIf(label int, condition operand) {
	target, depth, last := f.blocks[len(f.blocks)-1-label], f.depth(label), len(f.code)-1
	if target.values > 0 {
		f.code = f.code.with(opBrIf, depth)
		return
	} else if target.wrapped {
		f.code = f.code.op(opIf, void).with(opBr, depth+1).op(opEnd)
		return
	}
	switch {
	case condition.form != comparisonForm || condition.to != len(f.code):
		f.code = f.code.op(opI32Eqz)
	case f.code[last] == opI32Eqz:
		f.code = f.code[:last]
	case f.code[last] == opI64Eqz:
		f.code = f.code[:last].i64(0).op(opI64Ne)
	case f.code[last] < opI64Eqz:
		f.code[last] = opI32Eq + opposites[f.code[last]-opI32Eq]
	default:
		f.code[last] = opI64Eq + opposites[f.code[last]-opI64Eq]
	}
	f.code = f.code.op(opIf, void, opElse).with(opBr, depth+1).op(opEnd)
}

// divide writes a signed division by a power of two as a shift, or reports false.
func (f *function) divide(op byte, divisor operand) bool {
	const opI32DivS, opI32And, opI32ShrS, opI64DivS, opI64And, opI64ShrS = 0x6D, 0x71, 0x75, 0x7F, 0x83, 0x87
	d := divisor.addend
	if divisor.to != len(f.code) || d < 2 || d&(d-1) != 0 {
		return false
	}
	// A negative number gets d-1 added, so that it is rounded toward zero.
	shift, b := bits.TrailingZeros64(uint64(d)), f.code[:divisor.from]
	switch {
	case op == opI32DivS && divisor.form == constantForm:
		b = b.with(opLocalTee, f.locals+localI32).get(f.locals + localI32)
		f.code = b.i32(31).op(opI32ShrS).i32(int(d-1)).op(opI32And, opI32Add).i32(shift).op(opI32ShrS)
	case op == opI64DivS && divisor.form == longConstantForm:
		b = b.with(opLocalTee, f.locals+localI64).get(f.locals + localI64)
		f.code = b.i64(63).op(opI64ShrS).i64(d-1).op(opI64And, opI64Add).i64(int64(shift)).op(opI64ShrS)
	default:
		return false
	}
	f.shape.instructions += 8
	return true
}

// clear writes a small memory.fill with zeros as stores, or reports false. wazero would call memmove once for each
// bit of the size.
func (f *function) clear(value, size operand) bool {
	const word, most = 8, 256
	if value.form != constantForm || value.addend != 0 || value.to != size.from ||
		size.form != constantForm || size.addend < word || size.addend > most || size.to != len(f.code) {
		return false
	}
	// The last word comes first, so that one check of the bounds covers all.
	f.code = f.code[:value.from].with(opLocalSet, f.locals+localI32)
	for end := int(size.addend); end > 0; end -= word {
		f.code = f.code.get(f.locals+localI32).i64(0).op(opI64Store, 0).uint(max(end-word, 0))
		f.shape.instructions += 3
	}
	f.shape.accesses++
	f.pay(size.addend >> bytesShift)
	return true
}
