package toolchain

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tickmesh/tickmesh/internal/encoding/text"
)

// flagsFile has a project's own flags, one a line. clangd and clang-tidy read it too.
const flagsFile = "compile_flags.txt"

var (
	// The stack comes first, so that an overflow traps.
	cFlags = []string{"-O2", "-mbulk-memory", "-mnontrapping-fptoint", "-fno-exceptions",
		"-mexec-model=reactor", "-Wl,--stack-first,-z,stack-size=65536,--strip-debug"}
	cppExtensions = []string{".cc", ".cpp", ".cxx"}
)

const installClang = "rules in C need clang 19 or later with its WebAssembly libraries. On Debian or Ubuntu, run " +
	"`apt install clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32`. Elsewhere, unpack " +
	"https://github.com/WebAssembly/wasi-sdk/releases, and set WASI_SDK_PATH to its folder"

// buildC compiles every C and C++ file in and below a folder.
func buildC(ctx context.Context, dir string, o Options) ([]byte, error) {
	var sources []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch ext := filepath.Ext(name); {
		case err != nil || name == ".":
		case Ignored(entry) && entry.IsDir():
			return fs.SkipDir
		case !Ignored(entry) && (ext == ".c" || slices.Contains(cppExtensions, ext)):
			sources = append(sources, "./"+name)
		}
		return err
	})
	if err != nil {
		return nil, err
	} else if len(sources) == 0 {
		return nil, fmt.Errorf("%s has no rules: no Go files, no Cargo.toml, and no C or C++ files", dir)
	}
	tmp, err := os.MkdirTemp("", "tickmesh-build")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(tmp)
	out := filepath.Join(tmp, "game.wasm")
	clang, target, err := findClang(ctx, out)
	if err != nil {
		return nil, err
	}
	// The project's flags come last, so that they win and can name libraries.
	args := slices.Concat(cFlags, sources, []string{target, "-o", out})
	if o.Client {
		args = append(args, "-DTM_CLIENT")
	}
	own, err := readFlags(filepath.Join(dir, flagsFile))
	if err != nil {
		return nil, err
	}
	if _, err := o.run(ctx, dir, "", clang, append(args, own...)...); err != nil {
		return nil, err
	}
	return os.ReadFile(out)
}

// readFlags returns the lines of a file, if there is one.
func readFlags(path string) (flags []string, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := text.Read(file, 1<<20)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for line := range strings.FieldsFuncSeq(string(content), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if flag := strings.TrimSpace(line); flag != "" {
			flags = append(flags, flag)
		}
	}
	return flags, nil
}

// findClang returns the first clang that can link a small module, which it writes to scratch, and its flag for that.
func findClang(ctx context.Context, scratch string) (clang, target string, err error) {
	var names []string
	if sdk := os.Getenv("WASI_SDK_PATH"); sdk != "" {
		sdk, _ = filepath.Abs(sdk)
		names = append(names, filepath.Join(sdk, "bin", "clang"))
	}
	for version := 30; version >= 19; version-- {
		names = append(names, fmt.Sprint("clang-", version))
	}
	var complaint string
	for _, name := range append(names, "clang") {
		clang, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		// Debian's libraries go by the older name.
		for _, target := range []string{"--target=wasm32-wasi", "--target=wasm32-wasip1"} {
			_, err = Options{}.run(ctx, "", "#include <stdlib.h>\n", clang, slices.Concat(cFlags, []string{target, "-xc", "-", "-o", scratch})...)
			if err == nil || ctx.Err() != nil {
				return clang, target, err
			} else if complaint == "" {
				complaint = "\n" + err.Error()
			}
		}
	}
	return "", "", missing("%s%s", installClang, complaint)
}
