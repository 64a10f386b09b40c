package layout

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// pure gives each pure tree or file, and what it may import besides itself and what is harmless.
var pure = map[string][]string{
	"internal/encoding/lenient":       nil,
	"game":                            {"internal/encoding/lenient"},
	"clocksync":                       nil,
	"zones":                           {"game"},
	"internal/protocol":               {"game", "clocksync", "zones", "proto"},
	"internal/storage/streams":        nil,
	"internal/storage/journal/schema": {"internal/protocol", "internal/storage/streams"},
	"cluster/journalwriter/machine":   {"internal/protocol", "internal/storage/streams", "internal/storage/journal/schema"},
	"cluster/view":                    {"clocksync", "cluster/placement", "internal/protocol"},
	"cluster/takeover":                {"internal/protocol"},
	"cluster/drain":                   nil,
	"cluster/balance":                 {"cluster/capacity", "cluster/placement", "internal/protocol", "proto"},
	"cluster/capacity":                {"internal/protocol", "proto"},
	"cluster/placement":               {"internal/protocol"},
}

// harmless is what a pure package may import from elsewhere.
var harmless = strings.Fields(`bytes cmp compress/gzip context crypto/sha256 encoding encoding/binary encoding/json errors fmt hash/crc32 io maps math math/bits
	reflect regexp runtime/debug slices sort strconv strings sync/atomic time unicode/utf8 unicode/utf16 github.com/cespare/xxhash/v2
	google.golang.org/protobuf/encoding/protowire google.golang.org/protobuf/proto`)

var forbidden = strings.Fields(`time.Now time.Since time.Until time.Sleep time.After time.AfterFunc time.Tick time.NewTimer
	time.NewTicker fmt.Print fmt.Printf fmt.Println context.WithTimeout context.WithDeadline context.AfterFunc`)

// impurities lists what is impure in a file of a tree. With no source it reads the file.
func impurities(tree, name string, source any) (found []string) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, source, parser.SkipObjectResolution)
	if err != nil {
		return []string{err.Error()}
	}
	note := func(n ast.Node, what string) {
		found = append(found, fmt.Sprintf("%v: %s", files.Position(n.Pos()), what))
	}
	imported := map[string]string{}
	for _, spec := range file.Imports {
		full := strings.Trim(spec.Path.Value, `"`)
		below := func(dir string) bool { return strings.HasPrefix(strings.TrimPrefix(full, module)+"/", dir+"/") }
		if !slices.Contains(harmless, full) && !below(tree) && !slices.ContainsFunc(pure[tree], below) {
			note(spec, "imports "+full)
		}
		imported[path.Base(full)] = full
		if spec.Name != nil {
			imported[spec.Name.Name] = full
		}
	}
	for n := range ast.Preorder(file) {
		switch n := n.(type) {
		case *ast.GoStmt:
			note(n, "starts a goroutine")
		case *ast.SelectorExpr:
			if x, ok := n.X.(*ast.Ident); ok && slices.Contains(forbidden, imported[x.Name]+"."+n.Sel.Name) {
				note(n, "uses "+x.Name+"."+n.Sel.Name)
			}
		}
	}
	return found
}

func TestThePurePackagesArePure(t *testing.T) {
	for tree := range pure {
		checked := 0
		err := filepath.WalkDir(filepath.Join("..", "..", tree), func(name string, d fs.DirEntry, err error) error {
			if err == nil && (d.Name() == "gametest" || d.Name() == "guest") { // they run in tests only, and inside a module
				return fs.SkipDir
			}
			if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
				checked++
				for _, impurity := range impurities(tree, name, nil) {
					t.Error(impurity)
				}
			}
			return err
		})
		if err != nil || checked == 0 {
			t.Errorf("%s: %d files checked, %v", tree, checked, err)
		}
	}
}

func TestImpuritiesAreFound(t *testing.T) {
	const source = `package p
		import ("net"; "math/rand/v2"; clock "time"; "` + module + `clocksync")
		func f() { go f(); clock.Now() }`
	if found := impurities("zones", "p.go", source); len(found) != 5 {
		t.Errorf("found %q", found)
	}
}
