package sandbox

// wazero checks the bounds of every access to memory, which takes most of a game's time. It leaves a check out
// if it has already made one for the same address value and a larger offset. So before the first of several
// accesses through one local, the rewriter adds a probe: a load at their largest offset, whose value is dropped.
// The probe may reach past the object, and so the memory has one more page than the module is told.
// Constant addresses become offsets from a local that is always zero, and so share a probe too.
const slackPages = 1

// An operand is what is known of a value on the operand stack.
type operand struct {
	canonical int // the edit that canonicalizes it, or 0
	form      form
	local     int
	addend    int64
	from, to  int // the code that computes it
}

type form uint8

const (
	unknownForm    form = iota
	localForm           // the value of a local
	constantForm        // the i32 in addend
	comparisonForm      // the result of comparing integers
	// Go's compiler computes an address on its stack in 64 bits, in these steps.
	extendedForm
	longConstantForm
	sumForm
	wrappedForm // also a local plus a constant, in 32 bits
)

// A probe is an edit that later accesses through a local can join.
type probe struct {
	local, edit int
	depth       int   // how many blocks were open
	first       int64 // where the first access ends
}

// maxProbes bounds the search for a local's probe.
const maxProbes = 32

func (f *function) pop() (o operand) {
	if last := len(f.operands) - 1; last >= 0 {
		o, f.operands = f.operands[last], f.operands[:last]
	}
	return o
}

// push notes the value that the code from a position on has given.
func (f *function) push(o operand) {
	o.to = len(f.code)
	f.operands = append(f.operands, o)
}

// address follows an instruction's effect on the form of its operands. B is the last, and a the one before.
func address(op byte, a, b operand, at int) operand {
	// A sum becomes an offset, which traps where the sum would wrap around. It would then be an address below the
	// addend, where no compiler puts data.
	const opI32Wrap, maxAddend, maxShortAddend = 0xA7, 4096, 1024
	switch {
	case b.to != at:
	case op == opI32Add && a.form == localForm && a.from < a.to && b.form == constantForm && a.to == b.from && b.addend >= 0 && b.addend < maxShortAddend:
		return operand{form: wrappedForm, local: a.local, addend: b.addend, from: a.from}
	case op == opI64ExtendU && b.form == localForm && b.from < b.to:
		return operand{form: extendedForm, local: b.local, from: b.from}
	case op == opI64Add && a.form == extendedForm && b.form == longConstantForm && a.to == b.from && b.addend >= 0 && b.addend < maxAddend:
		return operand{form: sumForm, local: a.local, addend: b.addend, from: a.from}
	case op == opI32Wrap && b.form == sumForm:
		return operand{form: wrappedForm, local: b.local, addend: b.addend, from: b.from}
	}
	return operand{}
}

// access prepares a load or a store, and returns the offset that it must have.
func (f *function) access(base operand, offset uint32) uint32 {
	const widest = 8
	e := edit{at: base.from, skip: base.to - base.from, kind: probeEdit, local: base.local}
	switch {
	case base.form == localForm:
		e.at, e.skip = base.to, 0
	case base.form == constantForm && base.addend >= 0 && base.addend+int64(offset)+widest <= int64(f.memory.min)*PageSize:
		e.local, offset = f.locals+localZero, offset+uint32(base.addend)
	case base.form == wrappedForm && offset == 0:
		offset = uint32(base.addend)
	default:
		return offset
	}
	end := int64(offset) + widest
	for _, p := range f.probes {
		if p.local != e.local {
			continue
		}
		if end > p.first && (end < p.first+PageSize/2 || e.local == f.locals+localZero) {
			f.edits[p.edit].reach = max(f.edits[p.edit].reach, end)
		}
		if e.skip > 0 {
			f.edits = append(f.edits, e)
		}
		return offset
	}
	if len(f.probes) == maxProbes {
		f.probes = f.probes[1:]
	}
	f.probes = append(f.probes, probe{e.local, len(f.edits), len(f.blocks), end})
	f.edits = append(f.edits, e)
	return offset
}

func writeProbe(b buffer, e edit) buffer {
	const opI32Load8 = 0x2D
	if e.skip > 0 {
		b = b.get(e.local)
	}
	if e.reach > 0 && e.reach < MaxMemory {
		b = b.get(e.local).op(opI32Load8, 0).offset(uint32(e.reach | 255)).op(opDrop)
	}
	return b
}
