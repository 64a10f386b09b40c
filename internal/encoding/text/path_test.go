package text

import (
	"os"
	"strings"
	"testing"
)

func FuzzPath(f *testing.F) {
	for _, path := range []string{"data", "~", "~/a/../b", "~ann/x", "$HOME/x", `C:\data`, `"/x"`, "file:///x"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		got, err := Path(path)
		if err != nil {
			return
		}
		inHome := path == "~" || strings.HasPrefix(path, "~") && os.IsPathSeparator(path[1])
		if again, err := Path(got); inHome == (got == path) || err != nil || again != got {
			t.Errorf("%q is read as %q, and that as %q (%v)", path, got, again, err)
		}
	})
}
