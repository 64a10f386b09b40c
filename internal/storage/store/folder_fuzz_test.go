package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzManifest demands that a folder is refused by name, or else opens again once it has been saved.
func FuzzManifest(f *testing.F) {
	f.Add([]byte(`{"format":1,"name":"a","expect":1,"max_bytes":4194304}`), false)
	f.Add([]byte(`{"format":1,"name":"a","expect":3,"stores":["a","b","c"],"max_bytes":1}`), true)
	f.Add([]byte(`{"format":2,"name":7}`), true)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte, three bool) {
		config := Config{Dir: dir, Name: "a", Expect: 1}
		if three {
			config.Expect = 3
		}
		if err := os.WriteFile(filepath.Join(dir, manifestFile), data, 0o600); err != nil {
			t.Fatal(err)
		}
		opened, err := openFolder(config)
		if err != nil {
			if !strings.Contains(err.Error(), dir) || strings.Contains(err.Error(), "in use") {
				t.Fatalf("the refusal is %v", err)
			}
			return
		}
		err = opened.save()
		_ = opened.lock.Close()
		if err != nil {
			t.Fatal(err)
		}
		again, err := openFolder(config)
		if err != nil {
			t.Fatalf("%q opens, and what is saved of it does not: %v", data, err)
		}
		_ = again.lock.Close()
	})
}
