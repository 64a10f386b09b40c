package project

import (
	"strings"
	"testing"
)

func TestOnlyATaggedReleaseIsRequiredByItsVersion(t *testing.T) {
	for release, want := range map[string]string{"v0.2.0": "v0.2.0", "v0.2.0+dirty": "v0.0.0", "(devel)": "v0.0.0",
		"v0.1.1-0.20261230054253-3419795abcde": "v0.0.0"} {
		text := goMod("coins", release)
		if !strings.Contains(text, "require "+module+" "+want+"\n") || !strings.HasSuffix(text, "replace "+module+" => ./sdk\n") {
			t.Errorf("%s gives:\n%s", release, text)
		}
	}
}
