// Package wasmtest makes WebAssembly modules for tests.
package wasmtest

import (
	"context"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/tickmesh/tickmesh/internal/wasm/gobuild"
)

var built sync.Map // of func() ([]byte, error), by package and variable

// Arena returns the bundled game arena as a Go module.
func Arena(t testing.TB) []byte { return Build(t, "game/arena", "Game") }

// Build returns the module for a variable in one of tickmesh's own packages. A process builds each once.
func Build(t testing.TB, pkg, variable string) []byte {
	t.Helper()
	build, _ := built.LoadOrStore(pkg+"."+variable, sync.OnceValues(func() ([]byte, error) {
		root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/tickmesh/tickmesh").Output()
		if err != nil {
			return nil, err
		}
		return gobuild.Build(context.Background(), gobuild.Options{Dir: strings.TrimSpace(string(root)) + "/" + pkg, Var: variable})
	}))
	file, err := build.(func() ([]byte, error))()
	if err != nil {
		t.Fatalf("building %s: %v", pkg, err)
	}
	return file
}
