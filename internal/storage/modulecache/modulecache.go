// Package modulecache keeps the modules that clients have fetched: compiled in memory, and as files in a folder.
package modulecache

import (
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/wasm"
)

const (
	maxCompiled = 4
	maxFiles    = 16
	suffix      = ".wasm.gz"
)

var ownName = regexp.MustCompile(`^[0-9a-f]{64}` + regexp.QuoteMeta(suffix) + `$`)

// All of a program's clients share what is compiled.
var (
	compiling sync.Mutex // so that clients who want the same module compile it once
	mu        sync.Mutex
	compiled  []*wasm.Module // the oldest first
)

// Folder is where the files are. If it is empty or cannot be written, a module is fetched again by the next program.
type Folder string

// Default returns the folder "tickmesh/modules" in the user's cache.
func Default() Folder {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return Folder(filepath.Join(dir, "tickmesh", "modules"))
}

// Compiled returns the game of a module that this program has loaded lately.
func (Folder) Compiled(hash []byte) (game.Game, bool) {
	mu.Lock()
	defer mu.Unlock()
	for _, m := range compiled {
		if own := m.Hash(); slices.Equal(own[:], hash) {
			return m.Game(), true
		}
	}
	return game.Game{}, false
}

// Load verifies, compiles and keeps a module as a gateway has sent it. Given nil it takes the folder's copy, and
// returns fs.ErrNotExist if that is missing or damaged.
func (f Folder) Load(hash, compressed []byte) (game.Game, error) {
	compiling.Lock()
	defer compiling.Unlock()
	if g, ok := f.Compiled(hash); ok {
		return g, nil
	}
	path, fetched := filepath.Join(string(f), hex.EncodeToString(hash)+suffix), compressed != nil
	if !fetched && f != "" {
		compressed, _ = os.ReadFile(path)
	}
	code, err := protocol.ExpandModule(compressed, hash)
	if err != nil && !fetched {
		return game.Game{}, fs.ErrNotExist
	} else if err != nil {
		return game.Game{}, err
	}
	m, err := wasm.CompileSandboxed(code)
	if err != nil {
		return game.Game{}, fmt.Errorf("the game's module does not load: %w", err)
	}
	if !fetched {
		_ = os.Chtimes(path, time.Time{}, time.Now())
	} else if f != "" && os.MkdirAll(string(f), 0o700) == nil {
		_ = os.WriteFile(path, compressed, 0o600) // half a file fails its hash, and is fetched again
		f.prune()
	}
	mu.Lock()
	defer mu.Unlock()
	compiled = append(slices.Delete(compiled, 0, len(compiled)/maxCompiled), m)
	return m.Game(), nil
}

// prune deletes the modules that have not been used for longest.
func (f Folder) prune() {
	entries, _ := os.ReadDir(string(f))
	var files []fs.FileInfo
	for _, e := range entries {
		if info, err := e.Info(); err == nil && ownName.MatchString(e.Name()) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range files[min(len(files), maxFiles):] {
		_ = os.Remove(filepath.Join(string(f), old.Name()))
	}
}
