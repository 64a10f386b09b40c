package secret

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheShortestAndTheLongestSecret(t *testing.T) {
	for size, want := range map[int]string{31: "shorter", 32: "", 4096: "", 4097: "larger than 4096 bytes"} {
		file := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(file, []byte(strings.Repeat(New().Reveal(), 200)[:size]), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(file); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%d bytes: got %v, want %q", size, err, want)
		}
	}
}
