package main

import (
	"go/ast"
	"go/types"
	"log"
	stdbits "math/bits"
)

// WebAssembly's opcodes and types.
const (
	block, ifOp, end, br, returnOp, selectOp = 0x02, 0x04, 0x0b, 0x0c, 0x0f, 0x1b
	localGet, localSet                       = 0x20, 0x21
	i32Store, i32Const, i64Const             = 0x36, 0x41, 0x42
	i32Eqz, i32Wrap, i64Extend               = 0x45, 0xa7, 0xad
	i64Eq, i64Ne, i64Lt, i64Gt, i64Le, i64Ge = 0x51, 0x52, 0x53, 0x55, 0x57, 0x59
	i64Add, i64Sub, i64Mul, i64Div, i64Rem   = 0x7c, 0x7d, 0x7e, 0x7f, 0x81
	i64And, i64Or, i64Xor                    = 0x83, 0x84, 0x85
	i64Shl, i64Shr, i64ShrUnsigned           = 0x86, 0x87, 0x88
	void, i32, i64                           = 0x40, 0x7f, 0x7e
)

// The instructions for 1, 2, 4 and 8 bytes of memory.
var loads, stores = [...]int{0x31, 0x33, 0x35, 0x29}, [...]int{0x3c, 0x3d, 0x3e, 0x37}

// A value is an integer or a bool in a local of 64 bits, the parts of a struct or an array, or a function literal.
// A pointer is the value that it points to.
type value struct {
	local    int
	parts    []*value
	function *ast.FuncLit
}

// A translator writes one function without loops, into which every call is inlined. So each local starts at zero.
type translator struct {
	*source
	code      []byte
	locals    int
	variables map[types.Object]*value
	result    *value // of the call that is being inlined
	depth     int    // of the ifs within that
}

func (t *translator) emit(parts ...any) { t.code = append(t.code, encode(parts...)...) }

func (t *translator) push(values ...*value) {
	for _, v := range values {
		t.emit(localGet, unsigned(v.local))
	}
}

func (t *translator) zero(*types.Basic) *value {
	t.locals++
	return &value{local: t.locals - 1}
}

// pop emits instructions, and keeps their result in a new local.
func (t *translator) pop(instructions ...any) *value {
	v := t.zero(nil)
	t.emit(encode(instructions...), localSet, unsigned(v.local))
	return v
}

func (t *translator) constant(n int64) *value { return t.pop(i64Const, signed(n)) }

func (t *translator) compute(op int, a, b *value) *value {
	if t.push(a, b); op <= i64Ge {
		return t.pop(op, i64Extend)
	}
	return t.pop(op)
}

func (t *translator) choose(condition, a, b *value) *value {
	t.push(a, b, condition)
	return t.pop(i32Wrap, selectOp)
}

func bits(typ *types.Basic) int {
	n := 8 * int(types.SizesFor("gc", "wasm").Sizeof(typ))
	if typ.Info()&(types.IsInteger|types.IsBoolean) == 0 || n == 64 && typ.Info()&types.IsUnsigned != 0 {
		log.Fatalf("the type %v is not supported", typ)
	}
	return n
}

// wrap cuts a number down to its type.
func (t *translator) wrap(v *value, typ types.Type) *value {
	basic := types.Default(typ).Underlying().(*types.Basic)
	spare, back := signed(int64(64-bits(basic))), i64Shr
	if basic.Info()&types.IsUnsigned != 0 {
		back = i64ShrUnsigned
	}
	if bits(basic) == 64 || basic.Kind() == types.Bool {
		return v
	}
	t.push(v)
	return t.pop(i64Const, spare, i64Shl, i64Const, spare, back)
}

func (t *translator) load(address *value, offset int, typ *types.Basic) *value {
	t.push(address)
	return t.wrap(t.pop(i32Wrap, loads[stdbits.TrailingZeros(uint(bits(typ)/8))], 0, unsigned(offset)), typ)
}

func (t *translator) store(address *value, offset int, typ *types.Basic, v *value) {
	t.push(address)
	t.emit(i32Wrap, localGet, unsigned(v.local), stores[stdbits.TrailingZeros(uint(bits(typ)/8))], 0, unsigned(offset))
}

// build makes a value of a type from its numbers, in order.
func (t *translator) build(typ types.Type, number func(*types.Basic) *value) *value {
	v := new(value)
	switch typ := typ.Underlying().(type) {
	case *types.Basic:
		return number(typ)
	case *types.Struct:
		for field := range typ.Fields() {
			v.parts = append(v.parts, t.build(field.Type(), number))
		}
	case *types.Array:
		for range typ.Len() {
			v.parts = append(v.parts, t.build(typ.Elem(), number))
		}
	default:
		log.Fatalf("the type %v is not supported", typ)
	}
	return v
}

func (t *translator) clone(v *value) *value {
	if v.function != nil {
		return v
	} else if v.parts == nil {
		t.push(v)
		return t.pop()
	}
	c := new(value)
	for _, part := range v.parts {
		c.parts = append(c.parts, t.clone(part))
	}
	return c
}

func (t *translator) assign(to, from *value) {
	if to.parts == nil {
		t.emit(localGet, unsigned(from.local), localSet, unsigned(to.local))
	}
	for i, part := range to.parts {
		t.assign(part, from.parts[i])
	}
}

func (t *translator) when(condition *value, then func()) {
	t.push(condition)
	t.emit(i32Wrap, ifOp, void)
	t.depth++
	then()
	t.depth--
	t.emit(end)
}
