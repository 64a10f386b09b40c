package cli

import (
	"strings"
	"testing"
)

func TestTheLargestSettingsFile(t *testing.T) {
	const setting = "\nname = 'a'"
	file := strings.Repeat("#", 1<<20-len(setting)) + setting
	if entries, err := parseTOML("node.toml", strings.NewReader(file)); err != nil || len(entries) != 1 {
		t.Errorf("1 MiB gives %v, %v", entries, err)
	}
	if _, err := parseTOML("node.toml", strings.NewReader(file+"\n")); err == nil || err.Error() != "node.toml: larger than the limit of 1 MiB" {
		t.Errorf("one byte more gives %v", err)
	}
}
