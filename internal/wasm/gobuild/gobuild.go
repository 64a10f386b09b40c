// Package gobuild builds a Go package that declares a game into a WebAssembly module.
package gobuild

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Options say what to build.
type Options struct {
	// Dir is the package's folder, inside a Go module that requires tickmesh.
	Dir string
	// Var is the package's variable of type game.Game. The default is "Game". One without New makes a client
	// module, from which the linker leaves out the code that it does not need.
	Var string
}

const program = `package main

import (
	"github.com/tickmesh/tickmesh/game/guest"

	rules %q
)

func init() { guest.Serve(rules.%s) }

func main() {}
`

// Build returns the module's file. It writes nothing into the package's folder. The same sources and the same
// version of Go give the same bytes.
func Build(ctx context.Context, o Options) ([]byte, error) {
	name := cmp.Or(o.Var, "Game")
	if !token.IsIdentifier(name) || !token.IsExported(name) {
		return nil, fmt.Errorf("%q is not the name of an exported variable", name)
	}
	if info, err := os.Stat(o.Dir); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder: name the folder of the game's package", o.Dir)
	}
	listed, err := run(ctx, o.Dir, "list", "-f", "{{.Name}}\n{{.ImportPath}}\n{{.Dir}}", ".")
	if err != nil {
		return nil, err
	}
	pkg := strings.SplitN(strings.TrimSpace(listed), "\n", 3)
	if len(pkg) < 3 || pkg[0] == "main" {
		return nil, fmt.Errorf("%s is a program: move the game into a package that can be imported", o.Dir)
	}
	tmp, err := os.MkdirTemp("", "tickmesh-build")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(tmp)
	// The program seems to lie below the package, so that it may import an internal one.
	const below = "tickmesh-module"
	source, overlay, out := filepath.Join(tmp, "main.go"), filepath.Join(tmp, "overlay.json"), filepath.Join(tmp, "game.wasm")
	replace, _ := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(pkg[2], below, "main.go"): source}})
	if err := errors.Join(os.WriteFile(source, fmt.Appendf(nil, program, pkg[1], name), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		return nil, err
	}
	_, err = run(ctx, pkg[2], "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-buildid=",
		"-overlay", overlay, "-o", out, "./"+below)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(out)
}

func run(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	var complaints bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &complaints
	cmd.Env = append(cmd.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	out, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("building a game in Go needs the go command, which is not on the PATH")
	case err != nil:
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, bytes.TrimSpace(complaints.Bytes()))
	}
	return string(out), nil
}
