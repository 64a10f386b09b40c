// Package toolchain builds a folder of rules into a WebAssembly module, with the compiler of their language.
package toolchain

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/wasm/gobuild"
)

// ErrMissing is in the error of a build that needs something installed. The error's text says what.
var ErrMissing = errors.New("a tool is missing")

func missing(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMissing, fmt.Sprintf(format, args...))
}

// Options are the settings of a build.
type Options struct {
	// Var is as in gobuild.Options, and only for Go.
	Var string
	// Client asks for a client module, from Rust or C.
	Client bool
	// Warn, if it is set, gets each line of the warnings of a build that succeeds.
	Warn func(format string, args ...any)
}

// Build returns the module for the rules in a folder. They are in Rust if it has a Cargo.toml, in Go if it has Go
// files, and otherwise in C or C++. The error of a failed build has the compiler's own text.
func Build(ctx context.Context, dir string, o Options) ([]byte, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("name the folder of the game's rules: %w", err)
	}
	build := buildC
	for _, entry := range entries {
		if entry.Name() == "Cargo.toml" {
			build = buildRust
			break
		} else if filepath.Ext(entry.Name()) == ".go" {
			return buildGo(ctx, dir, o)
		}
	}
	if o.Var != "" && o.Var != "Game" {
		return nil, fmt.Errorf("--var is for Go, and %s has no Go files", dir)
	}
	return build(ctx, dir, o)
}

func buildGo(ctx context.Context, dir string, o Options) ([]byte, error) {
	if o.Client {
		return nil, errors.New("in Go, a client module is a game.Game without New: declare one, and name it with --var")
	}
	if _, err := exec.LookPath("go"); err != nil {
		return nil, missing("rules in Go need the go command: install Go 1.26 or later, from https://go.dev/dl")
	}
	return gobuild.Build(ctx, gobuild.Options{Dir: dir, Var: o.Var})
}

// Ignored reports whether a file or a folder in a project is no source: it is hidden, an editor's, or a build's.
func Ignored(entry fs.DirEntry) bool {
	name := entry.Name()
	return name[0] == '.' || name[0] == '#' || strings.HasSuffix(name, "~") ||
		entry.IsDir() && (name == "target" || name == "node_modules")
}

// run returns a program's standard output. Its error has the standard error.
func (o Options) run(ctx context.Context, dir, input, program string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	var complaints bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = dir, strings.NewReader(input), &complaints, time.Second
	out, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, fmt.Errorf("%s: %w\n%s", filepath.Base(program), err, bytes.TrimSpace(complaints.Bytes()))
	case o.Warn != nil:
		for line := range strings.Lines(complaints.String()) {
			o.Warn("%s", strings.TrimRight(line, "\r\n"))
		}
	}
	return out, nil
}
