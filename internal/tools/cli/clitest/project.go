package clitest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// ShareCargoBuilds has cargo build in one folder outside the checkout, as .ci/run does, unless the user has chosen one.
func ShareCargoBuilds() {
	if cache, err := os.UserCacheDir(); err == nil && os.Getenv("CARGO_TARGET_DIR") == "" {
		_ = os.Setenv("CARGO_TARGET_DIR", filepath.Join(cache, "tickmesh", "cargo")) // the name is valid
	}
}

// Dev runs `tickmesh dev` with further arguments, and returns once the page is ready. It skips the test if the
// project's compiler is missing.
func Dev(t testing.TB, env []string, args ...string) (p *Process, page, nats string) {
	t.Helper()
	ShareCargoBuilds()
	p = Start(t, env, append([]string{"dev", "--port", "0"}, args...)...)
	t.Cleanup(func() { // it deletes its store only if it is asked to stop
		if p.Signal(syscall.SIGTERM) == nil {
			p.wait()
		}
	})
	addresses := regexp.MustCompile(`(?s)page +(\S+)\n.*NATS +(\S+)\n`)
	// A first build can take minutes.
	for limit := time.Now().Add(8 * time.Minute); p.Running() && time.Now().Before(limit); time.Sleep(20 * time.Millisecond) {
		if m := addresses.FindStringSubmatch(p.Stdout()); m != nil {
			return p, m[1], m[2]
		}
	}
	if strings.Contains(p.Stderr(), "a tool is missing") {
		Skip(t, p.Stderr())
	}
	t.Fatal("tickmesh dev has not come up")
	return nil, "", ""
}

// Edit replaces text in a file, given pairs of old and new. Each old text must be there.
func Edit(t testing.TB, file string, pairs ...string) {
	t.Helper()
	text, err := os.ReadFile(file)
	for i := 0; err == nil && i < len(pairs); i += 2 {
		if !strings.Contains(string(text), pairs[i]) {
			t.Fatalf("%s does not have %q", file, pairs[i])
		}
	}
	if err == nil {
		err = os.WriteFile(file, []byte(strings.NewReplacer(pairs...).Replace(string(text))), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}
