package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// A program is the module's packages on one platform, by import path, and their dependencies.
type program struct {
	packages map[string]*types.Package
	syntax   map[string][]*ast.File // of the module's own
}

// source is the same on every machine.
var source = sync.OnceValue(func() *program { return must(typeCheck("linux", "amd64", false)) })

type importer func(path string) (*types.Package, error)

func (f importer) Import(path string) (*types.Package, error) { return f(path) }

// typeCheck works from source, which takes seconds where compiling for another platform takes minutes.
// With bodies it looks into the functions of every package but the standard library's.
func typeCheck(goos, goarch string, bodies bool) (*program, error) {
	list := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,Standard", "./...")
	list.Dir, list.Stderr, list.Env = root, os.Stderr, append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0")
	listing, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	p := &program{map[string]*types.Package{"unsafe": types.Unsafe}, map[string][]*ast.File{}}
	positions := token.NewFileSet()
	for packages := json.NewDecoder(bytes.NewReader(listing)); packages.More(); {
		var listed struct {
			ImportPath, Dir string
			GoFiles         []string
			ImportMap       map[string]string
			Standard        bool
		}
		if err := packages.Decode(&listed); err != nil {
			return nil, err
		} else if listed.ImportPath == "unsafe" {
			continue
		}
		var files []*ast.File
		for _, name := range listed.GoFiles {
			file, err := parser.ParseFile(positions, filepath.Join(listed.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
		var faults []error
		config := types.Config{IgnoreFuncBodies: listed.Standard || !bodies, Sizes: types.SizesFor("gc", goarch),
			Error: func(err error) { faults = append(faults, err) },
			Importer: importer(func(path string) (*types.Package, error) {
				if vendored, ok := listed.ImportMap[path]; ok {
					path = vendored
				}
				return p.packages[path], nil // go list gives a package after its imports
			})}
		if p.packages[listed.ImportPath], err = config.Check(listed.ImportPath, positions, files, nil); err != nil {
			return nil, errors.Join(faults...)
		}
		if strings.HasPrefix(listed.ImportPath, module) {
			p.syntax[listed.ImportPath] = files
		}
	}
	return p, nil
}
