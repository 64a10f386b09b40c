package layout

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
)

// A quote is a code block after a sentence that ends with a link to an example's file and a colon.
var quote = regexp.MustCompile("(?s)\\]\\(([./]+/examples/[^)]+\\.(?:go|js))\\):\n\n```\\w+\n(.*?)```")

// staleQuotes returns the quotes in the guides that their files do not have, whatever the white space.
func staleQuotes(root fs.FS) (stale []string, checked int) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	guides, _ := fs.Glob(root, "docs/guides/*.md") // the pattern is valid
	for _, guide := range guides {
		text, _ := fs.ReadFile(root, guide) // the test of the links reads it too
		for _, m := range quote.FindAllStringSubmatch(string(text), -1) {
			checked++
			if source, err := fs.ReadFile(root, path.Join(path.Dir(guide), m[1])); err != nil || !strings.Contains(words(string(source)), words(m[2])) {
				stale = append(stale, guide+" quotes from "+m[1]+":\n"+m[2])
			}
		}
	}
	return stale, checked
}

func TestEachQuoteIsInItsExample(t *testing.T) {
	if stale, checked := staleQuotes(os.DirFS("../..")); checked == 0 || len(stale) > 0 {
		t.Errorf("of %d quotes, these are stale:\n%s", checked, strings.Join(stale, "\n"))
	}
}

func TestAStaleQuoteIsFound(t *testing.T) {
	const lead = "From [a](../../examples/a.go):\n\n```go\n"
	stale, checked := staleQuotes(fstest.MapFS{
		"examples/a.go":    {Data: []byte("func f() {\n\tx := 1\n\ty := 2\n}")},
		"docs/guides/a.md": {Data: []byte(lead + "x := 1\ny := 2\n```\n" + lead + "x := 2\n```\n")},
	})
	if checked != 2 || len(stale) != 1 || !strings.Contains(stale[0], "x := 2") {
		t.Errorf("of %d quotes, %q are stale", checked, stale)
	}
}
