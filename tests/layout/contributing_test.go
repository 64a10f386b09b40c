package layout

import (
	"os"
	"path"
	"regexp"
	"testing"
)

// methodInFile matches "`Type.Method` in [file](target)".
var methodInFile = regexp.MustCompile("`(\\w+)\\.(\\w+)`\\s+in\\s+\\[[^\\]]+\\]\\(([^)]+\\.go)\\)")

func TestEachMethodThatTheContributorsGuideNamesIsInItsFile(t *testing.T) {
	const folder = "../../docs/guides"
	text, err := os.ReadFile(path.Join(folder, "contributing.md"))
	named := methodInFile.FindAllStringSubmatch(string(text), -1)
	if err != nil || len(named) == 0 {
		t.Fatalf("%d methods are named, %v", len(named), err)
	}
	for _, m := range named {
		source, err := os.ReadFile(path.Join(folder, m[3]))
		if !regexp.MustCompile(`(?m)^func \(\w+ \*?` + m[1] + `\) ` + m[2] + `\(`).Match(source) {
			t.Errorf("%s does not declare %s.%s (%v)", m[3], m[1], m[2], err)
		}
	}
}
