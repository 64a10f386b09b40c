// Package compat holds this version to what earlier ones have promised: their API, and what they stored
// and sent. docs/reference/compatibility.md explains it, and tools/baseline writes its testdata.
package compat

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

const (
	root   = "../.."
	module = "github.com/tickmesh/tickmesh"
)

var release = flag.String("release", "", "write the baseline of this version, such as 0.1.0")

func TestMain(m *testing.M) { os.Exit(clitest.Main(m)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// keeps demands that every line of a baseline still holds. A line that is new breaks nobody.
func keeps(t *testing.T, name string, lines []string) {
	t.Helper()
	lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	path := filepath.Join("testdata", name)
	if *release != "" {
		check(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	}
	promised := strings.Split(strings.TrimSpace(strings.ReplaceAll(string(must(os.ReadFile(path))), "\r", "")), "\n")
	kept := map[string]bool{}
	for _, line := range lines {
		kept[withoutFolders(line)] = true
	}
	for _, line := range promised {
		if !kept[withoutFolders(line)] {
			t.Errorf("%s promises this, and it has gone or changed:\n%s", path, line)
		}
	}
}

var internalFolders = regexp.MustCompile(`\binternal/(\w+/)*`)

// withoutFolders leaves out where an internal package lives. No program can name it, so it may move.
func withoutFolders(line string) string { return internalFolders.ReplaceAllString(line, "internal/") }
