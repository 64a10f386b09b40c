package compat

import (
	"fmt"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// private matches the packages that users do not import, and the generated one, which buf looks after.
var private = regexp.MustCompile(`/(internal|actors|cluster|examples|tests|bench|deploy|tools|proto)(/|$)`)

func TestGoAPI(t *testing.T) {
	t.Parallel()
	var lines []string
	for path := range source().syntax {
		pkg := source().packages[path]
		if private.MatchString(strings.TrimPrefix(path, module)) || pkg.Name() == "main" {
			continue
		}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				for _, feature := range features(object) {
					lines = append(lines, shortPath(pkg)+"."+name+feature)
				}
			}
		}
	}
	keeps(t, "go.txt", lines)
}

func shortPath(pkg *types.Package) string {
	return strings.TrimPrefix(strings.TrimPrefix(pkg.Path(), module+"/"), "github.com/tickmesh/")
}

// features lists what a program may rely on, a line for each thing that can break it.
func features(object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf(" const %s = %s", spell(object.Type()), object.Val().ExactString())}
	case *types.Var:
		return []string{" var " + spell(object.Type())}
	case *types.Func:
		return []string{" " + spell(object.Type())}
	}
	var lines []string
	typ := types.Unalias(object.Type())
	if named, ok := typ.(*types.Named); ok && named.TypeParams().Len() > 0 {
		lines = append(lines, " has the parameters "+parameters(named.TypeParams()))
	}
	switch under := typ.Underlying().(type) {
	case *types.Struct:
		if lines = append(lines, " struct"); types.Comparable(typ) {
			lines = append(lines, " is comparable")
		}
		lines = append(lines, fields(under)...)
	case *types.Interface:
		// One more method breaks every implementation, so they share a line.
		var names []string
		for method := range under.Methods() {
			names = append(names, method.Name())
		}
		lines = append(lines, " interface { "+strings.Join(names, ", ")+" }")
	default:
		lines = append(lines, " type "+spell(under))
	}
	for receiver, of := range map[string]types.Type{"method": typ, "pointer method": types.NewPointer(typ)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				lines = append(lines, fmt.Sprintf(".%s %s %s", method.Obj().Name(), receiver, spell(method.Type())))
			}
		}
	}
	return lines
}

func fields(s *types.Struct) (lines []string) {
	for field := range s.Fields() {
		if field.Exported() {
			lines = append(lines, fmt.Sprintf(".%s field %s", field.Name(), spell(field.Type())))
		}
		if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			lines = append(lines, fields(inner)...)
		}
	}
	return lines
}

// spell leaves the names of parameters out, as no caller depends on them.
func spell(typ types.Type) string {
	f, ok := typ.(*types.Signature)
	if !ok {
		return types.TypeString(typ, shortPath)
	}
	list := func(tuple *types.Tuple, variadic bool) string {
		var words []string
		for v := range tuple.Variables() {
			words = append(words, spell(v.Type()))
		}
		if variadic {
			words[len(words)-1] = "..." + strings.TrimPrefix(words[len(words)-1], "[]")
		}
		return "(" + strings.Join(words, ", ") + ")"
	}
	return strings.TrimSuffix("func"+parameters(f.TypeParams())+list(f.Params(), f.Variadic())+" "+list(f.Results(), false), " ()")
}

func parameters(list *types.TypeParamList) (text string) {
	for p := range list.TypeParams() {
		text += "[" + p.Obj().Name() + " " + spell(p.Constraint()) + "]"
	}
	return text
}

func TestTypeScriptAPI(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat(filepath.Join(root, "web/node_modules/typescript")); err != nil {
		clitest.Skip(t, "run `npm ci` in web")
	}
	out := clitest.StartProgram(t, "node", nil, "declarations.mjs", filepath.Join(root, "web")).Exits(0).Stdout()
	keeps(t, "typescript.txt", strings.Split(strings.TrimSpace(out), "\n"))
}

func TestProtobuf(t *testing.T) {
	t.Parallel()
	buf, err := exec.LookPath(filepath.Join(root, ".tools/bin/buf"))
	if err != nil {
		clitest.Skip(t, "run `tools/install buf`")
	}
	const image = "testdata/proto.binpb"
	if *release != "" {
		clitest.StartProgram(t, buf, nil, "build", root, "--exclude-source-info", "-o", image).Exits(0)
	}
	clitest.StartProgram(t, buf, nil, "breaking", root, "--against", image).Exits(0)
}
