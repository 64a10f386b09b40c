package clitest

import (
	"os"
	"path/filepath"
)

// ShareCargoBuilds has cargo build in one folder outside the checkout, as .ci/run does, unless the user has chosen one.
func ShareCargoBuilds() {
	if cache, err := os.UserCacheDir(); err == nil && os.Getenv("CARGO_TARGET_DIR") == "" {
		_ = os.Setenv("CARGO_TARGET_DIR", filepath.Join(cache, "tickmesh", "cargo")) // the name is valid
	}
}
