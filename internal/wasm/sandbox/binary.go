package sandbox

import (
	"encoding/binary"
	"math"
	"unicode/utf8"
)

const header = "\x00asm\x01\x00\x00\x00"

// Section IDs.
const (
	secCustom = iota
	secType
	secImport
	secFunction
	secTable
	secMemory
	secGlobal
	secExport
	secStart
	secElement
	secCode
	secData
	secDataCount
	secTag
)

// The kinds of imports and exports.
const (
	kindFunction = 0
	kindMemory   = 2
	kindGlobal   = 3
)

// Value types.
const (
	i32       = 0x7F
	i64       = 0x7E
	f32       = 0x7D
	f64       = 0x7C
	v128      = 0x7B
	funcref   = 0x70
	externref = 0x6F
	void      = 0x40 // the type of a block without a value
)

// The opcodes that the rewriter writes or treats specially.
const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0B
	opBr           = 0x0C
	opBrIf         = 0x0D
	opBrTable      = 0x0E
	opReturn       = 0x0F
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1A
	opSelect       = 0x1B
	opSelectTyped  = 0x1C
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opI32Load      = 0x28
	opI32Store     = 0x36
	opI64Store     = 0x37
	opI64Store32   = 0x3E
	opMemorySize   = 0x3F
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opI32Eqz       = 0x45
	opI32LtS       = 0x48
	opI32GtU       = 0x4B
	opI64LtS       = 0x53
	opF32Eq        = 0x5B
	opF64Eq        = 0x61
	opI32Add       = 0x6A
	opI32Sub       = 0x6B
	opI32ShrU      = 0x76
	opI64Add       = 0x7C
	opI64Sub       = 0x7D
	opI64Mul       = 0x7E
	opI64ExtendU   = 0xAD
	opLastNumeric  = 0xC4
	opRefNull      = 0xD0
	opRefIsNull    = 0xD1
	opRefFunc      = 0xD2
	opMisc         = 0xFC
	opSIMD         = 0xFD
	opAtomic       = 0xFE
)

// The opcodes after opMisc. Those below them are conversions.
const (
	miscMemoryInit = 8 + iota
	miscDataDrop
	miscMemoryCopy
	miscMemoryFill
	miscTableInit
	miscElemDrop
	miscTableCopy
	miscTableGrow
	miscTableSize
	miscTableFill
)

// A reader consumes a part of the file, and refuses the module if that is malformed.
type reader struct{ b []byte }

func malformed(what string, args ...any) { refuse("the module is malformed: "+what, args...) }

func (r *reader) take(n uint32) []byte {
	if uint64(n) > uint64(len(r.b)) {
		malformed("it is cut short")
	}
	b := r.b[:n:n]
	r.b = r.b[n:]
	return b
}

func (r *reader) byte() byte { return r.take(1)[0] }

func (r *reader) u32() uint32 {
	v, n := binary.Uvarint(r.b)
	if n == 0 {
		malformed("it is cut short")
	} else if n < 0 || n > 5 || v > math.MaxUint32 {
		malformed("a number is too large")
	}
	r.b = r.b[n:]
	return uint32(v)
}

// signed reads a signed number of so many bits.
func (r *reader) signed(bits int) (v int64) {
	for shift := 0; shift < bits; shift += 7 {
		b := r.byte()
		v |= int64(b&0x7F) << shift
		if b&0x80 != 0 {
			continue
		}
		if b&0x40 != 0 {
			v |= -1 << (shift + 7)
		}
		if v == v<<(64-bits)>>(64-bits) {
			return v
		}
		break
	}
	malformed("a number is too large")
	return 0
}

// count reads the length of a list.
func (r *reader) count(what string, limit int) int {
	n := r.u32()
	if uint64(n) > uint64(limit) {
		refuse("the module has %d %s, and the limit is %d", n, what, limit)
	}
	return int(n)
}

// index reads an index into a list of n things.
func (r *reader) index(what string, n int) int {
	i := r.u32()
	if uint64(i) >= uint64(n) {
		malformed("it has no %s %d", what, i)
	}
	return int(i)
}

func (r *reader) bytes() []byte { return r.take(r.u32()) }

func (r *reader) name() string {
	b := r.bytes()
	if !utf8.Valid(b) {
		malformed("a name is not UTF-8")
	}
	return string(b)
}

func (r *reader) valueType() byte {
	t := r.byte()
	switch {
	case t >= f64 && t <= i32, t == funcref, t == externref:
	case t == v128:
		refuseFeature("SIMD")
	case t == 0x69:
		refuseFeature("exceptions")
	case t >= 0x63 && t <= 0x74:
		refuseFeature("garbage collection")
	default:
		malformed("%#x is not a type", t)
	}
	return t
}

func (r *reader) end() {
	if len(r.b) > 0 {
		malformed("a section or a function has bytes after its end")
	}
}

// A buffer is WebAssembly being written. Its methods append, and return the result.
type buffer []byte

func (b buffer) op(code ...byte) buffer { return append(b, code...) }
func (b buffer) uint(v int) buffer      { return binary.AppendUvarint(b, uint64(v)) }
func (b buffer) bytes(v []byte) buffer  { return b.uint(len(v)).op(v...) }
func (b buffer) name(v string) buffer   { return append(b.uint(len(v)), v...) }

// offset appends a number that an int may not hold.
func (b buffer) offset(v uint32) buffer { return binary.AppendUvarint(b, uint64(v)) }

// with appends an instruction that takes an index.
func (b buffer) with(op byte, index int) buffer { return b.op(op).uint(index) }

func (b buffer) i32(v int) buffer   { return b.op(opI32Const).signed(int64(v)) }
func (b buffer) i64(v int64) buffer { return b.op(opI64Const).signed(v) }

func (b buffer) signed(v int64) buffer {
	for v < -64 || v > 63 {
		b, v = append(b, byte(v)|0x80), v>>7
	}
	return append(b, byte(v)&0x7F)
}

// A list is a section's items, already encoded.
type list struct {
	n     int
	items buffer
}

func (l *list) add(item buffer) { l.n, l.items = l.n+1, append(l.items, item...) }

func (b buffer) section(id byte, l list) buffer {
	if l.n == 0 {
		return b
	}
	count := buffer{}.uint(l.n)
	return b.op(id).uint(len(count) + len(l.items)).op(count...).op(l.items...)
}
