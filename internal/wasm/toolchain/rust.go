package toolchain

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const rustTarget = "wasm32-unknown-unknown"

func buildRust(ctx context.Context, dir string, o Options) ([]byte, error) {
	if _, err := exec.LookPath("cargo"); err != nil {
		return nil, missing("rules in Rust need cargo: install Rust from https://rustup.rs, and then run `rustup target add %s`", rustTarget)
	}
	// The folder can choose the toolchain.
	if library, err := o.run(ctx, dir, "", "rustc", "--print", "target-libdir", "--target", rustTarget); err == nil {
		if _, err := os.Stat(strings.TrimSpace(string(library))); err != nil {
			return nil, missing("rules in Rust need its WebAssembly target: run `rustup target add %s`", rustTarget)
		}
	}
	args := []string{"build", "--quiet", "--release", "--target", rustTarget, "--message-format", "json-render-diagnostics"}
	if o.Client {
		args = append(args, "--features", "tickmesh-rules/client")
	}
	messages, err := o.run(ctx, dir, "", "cargo", args...)
	if err != nil {
		return nil, err
	}
	// Dependencies come first, so the last is the folder's own.
	var module string
	for line := range bytes.Lines(messages) {
		var artifact struct{ Filenames []string }
		_ = json.Unmarshal(line, &artifact) // a build script can print anything
		for _, name := range artifact.Filenames {
			if filepath.Ext(name) == ".wasm" {
				module = name
			}
		}
	}
	if module == "" {
		return nil, fmt.Errorf(`%s makes no module: add crate-type = ["cdylib"] to its [lib]`, filepath.Join(dir, "Cargo.toml"))
	}
	return os.ReadFile(module)
}
