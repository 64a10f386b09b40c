package sandbox

// The sign and the payload of a NaN that arithmetic produces differ between processors, and are the only
// part of WebAssembly's floats that does. So each such result is replaced by the canonical NaN, unless it goes
// straight into more arithmetic or a comparison, where its bits cannot matter. Loads, stores and moves stay
// exact, because compilers also use them for bytes that are no floats.

// numeric describes an instruction from i32.eqz to i64.extend32_s: how many operands it takes, whether it
// ignores the bits of a NaN among them, and the edit that its result needs.
func numeric(op byte) (operands int, blind bool, result editKind) {
	within := func(first, last byte) bool { return op >= first && op <= last }
	switch {
	case within(0x5B, 0x66): // comparisons of floats
		return 2, true, cancelled
	case within(0x8D, 0x91), op == 0xB6: // f32.ceil to f32.sqrt, f32.demote_f64
		return 1, true, canonical32
	case within(0x92, 0x97): // f32.add to f32.max
		return 2, true, canonical32
	case within(0x9B, 0x9F), op == 0xBB: // f64.ceil to f64.sqrt, f64.promote_f32
		return 1, true, canonical64
	case within(0xA0, 0xA5): // f64.add to f64.max
		return 2, true, canonical64
	case within(0x46, 0x4F), within(0x51, 0x5A), within(0x6A, 0x78), within(0x7C, 0x8A), op == 0x98, op == 0xA6:
		return 2, false, cancelled // integers, and copysign
	}
	return 1, false, cancelled
}

// compute rewrites an instruction that numeric describes.
func (f *function) compute(op byte) {
	operands, blind, result := numeric(op)
	var a operand
	b, at := f.pop(), len(f.code)
	if operands == 2 {
		a = f.pop()
	}
	for _, e := range [...]int{a.canonical, b.canonical} {
		if blind && e != 0 {
			f.edits[e].kind = cancelled
		}
	}
	if !f.divide(op, b) {
		f.code = f.code.op(op)
	}
	o := address(op, a, b, at)
	if op >= opI32Eqz && op <= opI64GeU {
		o.form = comparisonForm
	}
	if result != cancelled {
		o.canonical = len(f.edits)
		f.edits = append(f.edits, edit{at: len(f.code), kind: result})
	}
	f.push(o)
}

// canonicalize replaces the float on the stack by nan, unless it equals itself.
func canonicalize(b buffer, local int, equal byte, nan ...byte) buffer {
	return b.with(opLocalTee, local).op(nan...).get(local).get(local).op(equal, opSelect)
}
