// Command translate writes the modules of package moves. Run it in the root of the checkout.
//
// It knows only as much Go as the bundled games' Move functions use, and fails at anything else. A studio's game
// gets its client module from "tickmesh game build".
package main

import (
	"encoding/binary"
	"errors"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
)

const root = "github.com/tickmesh/tickmesh/"

// source is the games' packages, with their types.
type source struct {
	types.Info
	files     *token.FileSet
	packages  map[string]*types.Package
	functions map[types.Object]*ast.FuncDecl
}

// Import leaves out the packages that no Move needs, and so the errors that their absence causes are ignored.
func (s *source) Import(path string) (p *types.Package, err error) {
	if p = s.packages[path]; p != nil {
		return p, nil
	}
	dir, own := strings.CutPrefix(path, root)
	if path == "time" {
		s.packages[path], err = importer.Default().Import(path)
		return s.packages[path], err
	} else if !own {
		return nil, errors.ErrUnsupported
	}
	names, _ := filepath.Glob(filepath.Join(dir, "*.go"))
	var files []*ast.File
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(s.files, name, nil, 0)
		if err != nil {
			log.Fatal(err)
		}
		files = append(files, file)
	}
	s.packages[path], _ = (&types.Config{Importer: s, Error: func(error) {}}).Check(path, s.files, files, &s.Info)
	for _, file := range files {
		for _, d := range file.Decls {
			if f, ok := d.(*ast.FuncDecl); ok {
				s.functions[s.Defs[f.Name]] = f
			}
		}
	}
	return s.packages[path], nil
}

func main() {
	s := &source{files: token.NewFileSet(), packages: map[string]*types.Package{}, functions: map[types.Object]*ast.FuncDecl{},
		Info: types.Info{Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{}}}
	for _, g := range []game.Game{arena.Game, plaza.V2} {
		name := runtime.FuncForPC(reflect.ValueOf(g.Move).Pointer()).Name()
		dot := strings.LastIndexByte(name, '.')
		p, err := s.Import(name[:dot])
		if err == nil {
			err = os.WriteFile("internal/tools/demo/moves/"+g.Name+".wasm", module(s, g, p.Scope().Lookup(name[dot+1:])), 0o644) //nolint:gosec // it is a source file
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}

// buffer is the address of the request. A move is done in place, so the reply's header lies just before it.
const buffer = 1024

// offsets says where an Entity's fields are in a request.
var offsets = map[string]int{"ID": 0, "Kind": 4, "Owner": 6, "Pos": 8, "Vel": 20, "Acc": 32, "Angle": 44, "Teleports": 46, "Fields": 48}

// module returns a client module that has only describe and move.
func module(s *source, g game.Game, move types.Object) []byte {
	t := &translator{source: s, locals: 2, variables: map[types.Object]*value{}}
	t.emit(localGet, 0, i32Eqz, ifOp, void, i32Const, 0, returnOp, end) // the description is at address 0
	t.emit(i32Const, signed(buffer-4), localGet, 1, i32Store, 0, 0)

	// The controls follow the parts of the entity that its flags announce.
	next, flags := t.constant(buffer+76), t.load(t.constant(buffer), 72, types.Typ[types.Uint32])
	skipList := func(itemSize int64) {
		size := t.compute(i64Mul, t.load(next, 0, types.Typ[types.Uint32]), t.constant(itemSize))
		t.assign(next, t.compute(i64Add, next, t.compute(i64Add, size, t.constant(4))))
	}
	t.when(t.compute(i64And, flags, t.constant(8)), func() { t.assign(next, t.compute(i64Add, next, t.constant(32))) })
	for i, itemSize := range []int64{4, 4, 1} {
		t.when(t.compute(i64And, flags, t.constant(16<<i)), func() { skipList(itemSize) })
	}
	buttons := t.load(next, 0, types.Typ[types.Uint32])
	t.assign(next, t.compute(i64Add, next, t.constant(4)))
	controls := &value{parts: []*value{buttons, t.clone(next)}} // a slice is the address of its length
	skipList(1)
	tick := t.load(next, 0, types.Typ[types.Int64])

	fields := move.Type().(*types.Signature).Params().At(0).Type().(*types.Pointer).Elem().Underlying().(*types.Struct)
	entity, base := &value{parts: make([]*value, fields.NumFields())}, t.constant(buffer)
	var stores []func()
	for i := range entity.parts {
		at, ok := offsets[fields.Field(i).Name()]
		if ok {
			entity.parts[i] = t.build(fields.Field(i).Type(), func(typ *types.Basic) *value {
				v, offset := t.load(base, at, typ), at
				stores, at = append(stores, func() { t.store(base, offset, typ, v) }), at+bits(typ)/8
				return v
			})
		}
	}
	f := s.functions[move]
	t.inline(move.Type().(*types.Signature), f.Body, entity, controls, tick)
	for _, store := range stores {
		store()
	}
	t.emit(i32Const, signed(buffer-abi.ReplyHeader), end)

	description := abi.Writer{}.Description(&g, abi.HasMove)
	return encode("\x00asm\x01\x00\x00\x00",
		1, sized(2, 0x60, 1, i32, 1, i32, 0x60, 2, i32, i32, 1, i32), // types
		3, sized(2, 0, 1), // functions
		5, sized(1, 0, 1), // one page of memory
		7, sized(3, sized("memory"), 2, 0, sized("tm_buffer"), 0, 0, sized("tm_call"), 0, 1), // exports
		10, sized(2, sized(0, i32Const, signed(buffer), end), sized(1, unsigned(t.locals-2), i64, t.code)), // code
		11, sized(1, 0, i32Const, 0, end, sized([]byte(abi.Writer{}.U32(abi.Success).U32(uint32(len(description)))), []byte(description)))) // data
}

// encode joins bytes, given as ints, strings and slices.
func encode(parts ...any) (b []byte) {
	for _, part := range parts {
		switch part := part.(type) {
		case int:
			b = append(b, byte(part))
		case string:
			b = append(b, part...)
		default:
			b = append(b, part.([]byte)...)
		}
	}
	return b
}

func sized(parts ...any) []byte {
	b := encode(parts...)
	return append(unsigned(len(b)), b...)
}

func unsigned(n int) []byte { return binary.AppendUvarint(nil, uint64(n)) }

func signed(n int64) (b []byte) {
	for ; n < -64 || n > 63; n >>= 7 {
		b = append(b, byte(n)|0x80)
	}
	return append(b, byte(n)&0x7f)
}
