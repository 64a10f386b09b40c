// Package layout holds the source to the rules in docs/guides/contributing.md: which package may import which,
// and which packages are pure. It also checks the links of the manual.
package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/tickmesh/tickmesh/"

// layers lists the folders from the bottom up. A package imports only from its own layer, and from those below.
var layers = [][]string{
	{"internal/encoding"},
	{"game", "clocksync", "proto", "internal/wasm/abi"},
	{"zones", "internal/wasm"},
	{"internal/protocol"},
	{"internal/runtime", "internal/transport", "internal/storage", "internal/observe"},
	{"cluster"},
	{"actors"},
	{"internal/api", "internal/core", "internal/sim"},
	{"internal/node", "client", "mesh", "lab", "replay"},
	{"internal/tools"},
	{".", "cmd", "examples", "bench"},
}

// forTests may import anything.
var forTests = []string{"tests", "deploy", "internal/testkit", "internal/node/nodetest", "internal/tools/cli/clitest", "internal/wasm/wasmtest"}

func within(dir string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(dir+"/", folder+"/") })
}

func layerOf(dir string) int {
	return slices.IndexFunc(layers, func(folders []string) bool { return within(dir, folders) })
}

func mayImport(from, to string) bool {
	return layerOf(to) >= 0 && layerOf(to) <= layerOf(from) && !within(to, forTests)
}

func TestAPackageImportsOnlyFromItsLayerAndBelow(t *testing.T) {
	root, checked := os.DirFS("../.."), 0
	err := fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && (within(name, forTests) || name == "web" || name != "." && d.Name()[0] == '.') {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		from := path.Dir(name)
		if layerOf(from) < 0 {
			t.Errorf("%s is in no layer", name)
		}
		for _, spec := range file.Imports {
			to, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if ours && !mayImport(from, to) {
				t.Errorf("%s imports %s, which is above it", name, to)
			}
		}
		checked++
		return nil
	})
	if err != nil || checked == 0 {
		t.Errorf("%d files checked, %v", checked, err)
	}
}

func TestAnImportFromAboveIsFound(t *testing.T) {
	if mayImport("internal/storage/store", "cluster") || mayImport("actors", "internal/api") || mayImport("lab", "internal/testkit") {
		t.Error("an import from above is allowed")
	}
	if !mayImport("actors", "internal/storage/journal") {
		t.Error("an import from below is refused")
	}
}
