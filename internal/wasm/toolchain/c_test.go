package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestFlagsAreReadAsEditorsSaveThem(t *testing.T) {
	for _, content := range []string{"-g\n-w\n", "\ufeff-g \r\n \r\n\t-w", "-g\r-w\r", "\xff\xfe-\x00g\x00\n\x00-\x00w\x00"} {
		path := filepath.Join(t.TempDir(), flagsFile)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if flags, err := readFlags(path); err != nil || !slices.Equal(flags, []string{"-g", "-w"}) {
			t.Errorf("%q gives %q, %v", content, flags, err)
		}
	}
}
