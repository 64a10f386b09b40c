package dev

import (
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
)

// lookEvery is how often the files are compared. Polling works on every file system, and with every editor's way of
// saving.
const lookEvery = 150 * time.Millisecond

// A watcher notices changes to some of the files in and below a folder.
type watcher struct {
	files       fs.FS
	counts      func(name string) bool // nil for all
	acted, seen uint64
}

func (p *project) watch(folder string, counts func(string) bool) *watcher {
	w := &watcher{files: os.DirFS(filepath.Join(p.Dir, folder)), counts: counts}
	w.seen = w.fingerprint()
	w.acted = w.seen
	return w
}

// isRules reports whether a build may read a file of the project. Rules can use sources outside their own folder.
func isRules(name string) bool {
	folder, _, _ := strings.Cut(name, "/")
	source := slices.Contains([]string{".go", ".mod", ".rs", ".toml", ".c", ".h", ".hpp"}, path.Ext(name))
	return folder == rulesDir && path.Ext(name) != ".wasm" || source && folder != webDir && folder != backendDir
}

// isBackend reports whether a file is a backend's source. What it writes, such as results or a log, must not restart it.
func isBackend(name string) bool {
	return name == "package.json" || slices.Contains([]string{".js", ".mjs", ".cjs", ".ts", ".go", ".mod"}, path.Ext(name))
}

// changed reports a change once, when two looks in a row have seen the same, so not in the middle of a save.
func (w *watcher) changed() bool {
	before := w.seen
	if w.seen = w.fingerprint(); w.seen != before || w.seen == w.acted {
		return false
	}
	w.acted = w.seen
	return true
}

func (w *watcher) fingerprint() uint64 {
	sum := fnv.New64a()
	_ = fs.WalkDir(w.files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".": // a file that has gone shows as a change
		case toolchain.Ignored(entry) && entry.IsDir():
			return fs.SkipDir
		case !toolchain.Ignored(entry) && !entry.IsDir() && (w.counts == nil || w.counts(name)):
			if info, err := fs.Stat(w.files, name); err == nil {
				fmt.Fprintln(sum, name, info.Size(), info.ModTime().UnixNano())
			}
		}
		return nil
	})
	return sum.Sum64()
}
