package layout

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`]*`")
	linkTarget  = regexp.MustCompile(`(?:\]\(|src=")([^)"\s]+)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// prose returns a Markdown file without its code blocks.
func prose(root fs.FS, name string) (string, error) {
	text, err := fs.ReadFile(root, name)
	return codeBlock.ReplaceAllString(string(text), ""), err
}

// resolves reports whether a page's relative link leads to a file, and to a heading as GitHub spells its anchor.
func resolves(root fs.FS, page, link string) bool {
	file, anchor, _ := strings.Cut(link, "#")
	if file != "" {
		page = path.Join(path.Dir(page), file)
	}
	if anchor == "" {
		_, err := fs.Stat(root, page)
		return err == nil
	}
	text, err := prose(root, page)
	return err == nil && slices.ContainsFunc(heading.FindAllStringSubmatch(text, -1), func(h []string) bool {
		return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
	})
}

// brokenLinks checks the relative links of every Markdown file, outside hidden and installed folders.
func brokenLinks(root fs.FS) (broken []string, checked int, err error) {
	err = fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && name != "." && (d.Name()[0] == '.' || d.Name() == "node_modules") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".md") {
			return err
		}
		text, err := prose(root, name)
		for _, m := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
			if strings.Contains(m[1], ":") {
				continue
			}
			checked++
			if !resolves(root, name, m[1]) {
				broken = append(broken, name+": "+m[1])
			}
		}
		return err
	})
	return broken, checked, err
}

func TestEveryRelativeLinkResolves(t *testing.T) {
	broken, checked, err := brokenLinks(os.DirFS("../.."))
	if err != nil || checked == 0 || len(broken) > 0 {
		t.Errorf("%d links checked, %v; broken:\n%s", checked, err, strings.Join(broken, "\n"))
	}
}

func TestABrokenLinkIsFound(t *testing.T) {
	broken, _, err := brokenLinks(fstest.MapFS{
		"README.md": {Data: []byte("[`a`](docs/a.md#matchjoin-and-more) [b](b.md) [c](docs/a.md#comment) [d](https://example.com)")},
		"docs/a.md": {Data: []byte("## match.join, and more\n```sh\n# comment\n```\n[up](../README.md) `f[0](x)` [e](#none) <img src=\"x.png\">")},
	})
	want := []string{"README.md: b.md", "README.md: docs/a.md#comment", "docs/a.md: #none", "docs/a.md: x.png"}
	if err != nil || !slices.Equal(broken, want) {
		t.Errorf("got %q, %v; want %q", broken, err, want)
	}
}
