package main

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"log"
)

var operators = map[token.Token]int{
	token.ADD: i64Add, token.SUB: i64Sub, token.MUL: i64Mul, token.QUO: i64Div, token.REM: i64Rem,
	token.AND: i64And, token.OR: i64Or, token.XOR: i64Xor, token.SHL: i64Shl, token.SHR: i64Shr,
	token.EQL: i64Eq, token.NEQ: i64Ne, token.LSS: i64Lt, token.GTR: i64Gt, token.LEQ: i64Le, token.GEQ: i64Ge,
}

func (t *translator) require(supported bool, n ast.Node) {
	if !supported {
		log.Fatalf("%v: this %T is not supported", t.files.Position(n.Pos()), n)
	}
}

// pass returns what a variable of a type gets when it is given a value.
func (t *translator) pass(typ types.Type, v *value) *value {
	if _, ok := typ.Underlying().(*types.Pointer); ok {
		return v
	}
	return t.clone(v)
}

// inline takes a method's receiver as the first argument.
func (t *translator) inline(f *types.Signature, body *ast.BlockStmt, arguments ...*value) *value {
	if f.Recv() != nil {
		t.variables[f.Recv()], arguments = t.pass(f.Recv().Type(), arguments[0]), arguments[1:]
	}
	for i, argument := range arguments {
		t.variables[f.Params().At(i)] = t.pass(f.Params().At(i).Type(), argument)
	}
	t.require(f.Results().Len() <= 1, body)
	defer func(result *value, depth int) { t.result, t.depth = result, depth }(t.result, t.depth)
	if t.result, t.depth = nil, 0; f.Results().Len() == 1 {
		t.result = t.build(f.Results().At(0).Type(), t.zero)
	}
	t.emit(block, void)
	t.statement(body)
	t.emit(end)
	return t.result
}

func (t *translator) statement(s ast.Stmt) {
	switch s := s.(type) {
	case nil:
	case *ast.BlockStmt:
		for _, s := range s.List {
			t.statement(s)
		}
	case *ast.ExprStmt:
		t.expression(s.X)
	case *ast.DeclStmt:
		spec, ok := s.Decl.(*ast.GenDecl).Specs[0].(*ast.ValueSpec)
		t.require(ok && len(spec.Values) == 0 && len(spec.Names) == 1, s)
		t.variables[t.Defs[spec.Names[0]]] = t.build(t.TypeOf(spec.Type), t.zero)
	case *ast.IfStmt:
		t.require(s.Else == nil, s)
		t.statement(s.Init)
		t.when(t.expression(s.Cond), func() { t.statement(s.Body) })
	case *ast.ReturnStmt:
		if t.result != nil {
			t.assign(t.result, t.expression(s.Results[0]))
		}
		t.emit(br, unsigned(t.depth))
	case *ast.AssignStmt:
		t.assignment(s)
	default:
		t.require(false, s)
	}
}

func (t *translator) assignment(s *ast.AssignStmt) {
	if s.Tok != token.ASSIGN && s.Tok != token.DEFINE {
		t.assign(t.place(s.Lhs[0]), t.binary(s.Lhs[0], s.Tok-token.ADD_ASSIGN+token.ADD, s.Rhs[0], t.TypeOf(s.Lhs[0])))
		return
	}
	var values []*value
	for _, e := range s.Rhs {
		_, pointer := t.TypeOf(e).Underlying().(*types.Pointer)
		t.require(!pointer, s)
		values = append(values, t.clone(t.expression(e)))
	}
	for i, e := range s.Lhs {
		if name, ok := e.(*ast.Ident); ok && t.Defs[name] != nil {
			t.variables[t.Defs[name]] = values[i]
		} else {
			t.assign(t.place(e), values[i])
		}
	}
}

// place returns a value to assign to.
func (t *translator) place(e ast.Expr) *value {
	index, ok := e.(*ast.IndexExpr)
	t.require(!ok || t.Types[index.Index].Value != nil, e)
	return t.expression(e)
}

func (t *translator) binary(x ast.Expr, op token.Token, y ast.Expr, result types.Type) *value {
	a := t.expression(x)
	if op == token.LAND || op == token.LOR {
		a = t.clone(a)
		open := map[token.Token]int{token.LAND: i64Ne, token.LOR: i64Eq}[op]
		t.when(t.compute(open, a, t.constant(0)), func() { t.assign(a, t.expression(y)) })
		return a
	}
	t.require(operators[op] != 0 && a.parts == nil && (op != token.SHL && op != token.SHR || t.Types[y].Value != nil), x)
	return t.wrap(t.compute(operators[op], a, t.expression(y)), result)
}

func (t *translator) expression(e ast.Expr) (v *value) {
	if known := t.Types[e].Value; known != nil {
		n, ok := constant.Int64Val(constant.ToInt(known))
		t.require(ok, e)
		return t.constant(n)
	}
	switch e := e.(type) {
	case *ast.Ident:
		v = t.variables[t.Uses[e]]
	case *ast.ParenExpr:
		v = t.expression(e.X)
	case *ast.StarExpr:
		v = t.expression(e.X)
	case *ast.FuncLit:
		v = &value{function: e}
	case *ast.BinaryExpr:
		v = t.binary(e.X, e.Op, e.Y, t.TypeOf(e))
	case *ast.UnaryExpr:
		switch e.Op {
		case token.AND:
			v = t.place(e.X)
		case token.SUB:
			v = t.wrap(t.compute(i64Sub, t.constant(0), t.expression(e.X)), t.TypeOf(e))
		default:
			t.require(false, e)
		}
	case *ast.SelectorExpr:
		v = t.field(t.expression(e.X), t.TypeOf(e.X), e.Sel)
	case *ast.IndexExpr:
		v = t.item(e)
	case *ast.CompositeLit:
		v = t.build(t.TypeOf(e), t.zero)
		for i, item := range e.Elts {
			to := v.parts[i]
			if pair, ok := item.(*ast.KeyValueExpr); ok {
				to, item = t.field(v, t.TypeOf(e), pair.Key.(*ast.Ident)), pair.Value
			}
			t.assign(to, t.expression(item))
		}
	case *ast.CallExpr:
		return t.call(e)
	}
	t.require(v != nil, e)
	return v
}

func (t *translator) field(v *value, of types.Type, name *ast.Ident) *value {
	_, path, _ := types.LookupFieldOrMethod(of, true, t.Uses[name].Pkg(), name.Name)
	for _, i := range path {
		v = v.parts[i]
	}
	return v
}

func (t *translator) item(e *ast.IndexExpr) *value {
	items := t.expression(e.X).parts
	t.require(items != nil, e)
	if known := t.Types[e.Index].Value; known != nil {
		i, _ := constant.Int64Val(known)
		return items[i]
	}
	t.require(items[0].parts == nil, e)
	v, index := items[0], t.expression(e.Index)
	for i := 1; i < len(items); i++ {
		v = t.choose(t.compute(i64Eq, index, t.constant(int64(i))), items[i], v)
	}
	return v
}

func (t *translator) call(e *ast.CallExpr) *value {
	var arguments []*value
	name, _ := e.Fun.(*ast.Ident)
	if t.Types[e.Fun].IsType() {
		return t.wrap(t.expression(e.Args[0]), t.TypeOf(e))
	} else if t.Types[e.Fun].IsBuiltin() {
		return t.builtin(name.Name, e)
	} else if selector, ok := e.Fun.(*ast.SelectorExpr); ok {
		if name = selector.Sel; t.Uses[name].Type().(*types.Signature).Recv() != nil {
			arguments = append(arguments, t.expression(selector.X))
		}
	}
	for _, argument := range e.Args {
		arguments = append(arguments, t.expression(argument))
	}
	if f := t.functions[t.Uses[name]]; f != nil {
		return t.inline(t.Uses[name].Type().(*types.Signature), f.Body, arguments...)
	}
	f := t.expression(e.Fun).function
	return t.inline(t.TypeOf(f).(*types.Signature), f.Body, arguments...)
}

// builtin knows min, max, and copy from the controls' data to a whole array.
func (t *translator) builtin(name string, e *ast.CallExpr) *value {
	if to, ok := e.Args[0].(*ast.SliceExpr); ok && name == "copy" && to.Low == nil && to.High == nil {
		data := t.expression(e.Args[1])
		size := t.load(data, 0, types.Typ[types.Uint32])
		for i, item := range t.expression(to.X).parts {
			t.when(t.compute(i64Gt, size, t.constant(int64(i))), func() { t.assign(item, t.load(data, 4+i, types.Typ[types.Uint8])) })
		}
		return nil
	}
	better, ok := map[string]int{"min": i64Lt, "max": i64Gt}[name]
	t.require(ok, e)
	v := t.expression(e.Args[0])
	for _, argument := range e.Args[1:] {
		other := t.expression(argument)
		v = t.choose(t.compute(better, other, v), other, v)
	}
	return v
}
