// Package project writes a new game's project. It is a copy of examples/starter with all that it needs of tickmesh,
// so it builds without a clone, and without anything of tickmesh's in a registry.
package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tickmesh/tickmesh/internal/observe/pages"
)

// Options describe a project.
type Options struct {
	// Dir is the folder to make, or an empty one. Its name is the game's.
	Dir string
	// Language is go, rust or c.
	Language string
	// Sources has the files of tickmesh's own tree.
	Sources fs.FS
	// Release is this program's version, from its build information.
	Release string
}

// A part is a file or a folder of the sources, and its place in the project.
type part struct{ from, to string }

const (
	starter = "examples/starter/"
	module  = "github.com/tickmesh/tickmesh"
)

var (
	common = []part{{starter + "README.md", "README.md"}, {starter + "web", "web"}, {starter + "backend", "backend"}, {"LICENSE", "sdk/LICENSE"}}
	parts  = map[string][]part{
		"go":   {{starter + "go", "rules"}, {"game", "sdk/game"}, {"internal", "sdk/internal"}},
		"rust": {{starter + "rust", "rules"}, {"sdk/rules/rust", "sdk"}, {".cargo", ".cargo"}},
		"c":    {{starter + "c", "rules"}, {"sdk/rules/c", "sdk"}},
	}
	validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	tagged    = regexp.MustCompile(`^v[01]\.\d+\.\d+$`)
)

// Write makes the project. It never replaces a file.
func Write(o Options) error {
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return err
	}
	name := filepath.Base(dir)
	if !validName.MatchString(name) {
		return fmt.Errorf("%q cannot name a game: use 1 to 64 of A-Z a-z 0-9 _ -", name)
	}
	if entries, err := os.ReadDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if len(entries) > 1 || len(entries) == 1 && entries[0].Name() != ".git" {
		return fmt.Errorf("%s is not empty: choose another name", o.Dir)
	}
	files, err := o.files(name)
	if err != nil {
		return err
	}
	for file, text := range files {
		file = filepath.Join(dir, file)
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(file, []byte(text), 0o666); err != nil {
			return err
		}
	}
	return nil
}

func (o Options) files(name string) (map[string]string, error) {
	own, ok := parts[o.Language]
	if !ok {
		return nil, fmt.Errorf("the language %q is not go, rust or c", o.Language)
	}
	files := map[string]string{"web/tickmesh.js": pages.Client, ".gitignore": "*.wasm\nnode_modules/\ntarget/\ntickmesh-data/\n"}
	if o.Language == "go" {
		files["go.mod"], files["sdk/go.mod"] = goMod(name, o.Release), "module "+module+"\n\ngo 1.26\n"
	}
	adapt := strings.NewReplacer("../../../sdk/rules/"+o.Language, "../sdk", "starter", name)
	for _, p := range append(own[:len(own):len(own)], common...) {
		err := fs.WalkDir(o.Sources, p.from, func(from string, entry fs.DirEntry, err error) error {
			ofStarter := strings.HasPrefix(from, starter)
			if err != nil || entry.IsDir() || !ofStarter && strings.HasSuffix(from, "_test.go") {
				return err
			}
			content, err := fs.ReadFile(o.Sources, from)
			text := string(content)
			if ofStarter {
				text = adapt.Replace(text)
			}
			files[path.Join(p.to, strings.TrimPrefix(from, p.from))] = text
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// goMod always takes package game from the copy, which is sure to match this program. A development build has no
// version that the go command could fetch instead.
func goMod(name, release string) string {
	advice := "To use the published module instead, delete this line and run `go mod tidy`."
	if !tagged.MatchString(release) {
		release, advice = "v0.0.0", "To use a clone of tickmesh instead, put its path here and run `go mod tidy`."
	}
	return fmt.Sprintf("module example.com/%s\n\ngo 1.26\n\nrequire %s %s\n\n// sdk has the packages that rules need.\n// %s\nreplace %[2]s => ./sdk\n",
		name, module, release, advice)
}
