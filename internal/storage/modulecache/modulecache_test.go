package modulecache

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

func module(t *testing.T, version string) (hash, compressed []byte) {
	code, err := wasm.Sandbox(wasmtest.Counter("counter", version))
	if err != nil {
		t.Fatal(err)
	}
	sum := sha256.Sum256(code)
	return sum[:], protocol.CompressModule(code)
}

func TestALaterProgramUsesTheFileUnlessItIsDamaged(t *testing.T) {
	f := Folder(t.TempDir())
	hash, compressed := module(t, "1")
	if _, err := f.Load(hash, nil); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("before the fetch: %v", err)
	}
	for _, from := range [][]byte{compressed, nil} {
		if g, err := f.Load(hash, from); err != nil || g.Version != "1" {
			t.Fatalf("got version %q, %v", g.Version, err)
		}
		compiled = nil
	}
	_, other := module(t, "2")
	if err := os.WriteFile(filepath.Join(string(f), fmt.Sprintf("%x%s", hash, suffix)), other, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := f.Load(hash, nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("from a file with other code: %v", err)
	}
	if _, err := f.Load(hash, other); err == nil || !strings.Contains(err.Error(), "hash") {
		t.Errorf("from a gateway that sent other code: %v", err)
	}
}

func TestOnlyAFewModulesAreKeptAndNoOtherFileIsDeleted(t *testing.T) {
	f := Folder(t.TempDir())
	if err := os.WriteFile(filepath.Join(string(f), "mine"+suffix), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for version := range maxFiles + 3 {
		if _, err := f.Load(module(t, fmt.Sprint("v", version))); err != nil {
			t.Fatal(err)
		}
	}
	files, _ := os.ReadDir(string(f))
	if _, err := os.Stat(filepath.Join(string(f), "mine"+suffix)); err != nil || len(files) != maxFiles+1 || len(compiled) != maxCompiled {
		t.Errorf("%d files, %d compiled, %v", len(files), len(compiled), err)
	}
}
