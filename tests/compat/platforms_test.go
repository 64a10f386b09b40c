//go:build platforms

package compat

import (
	"archive/zip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func goCommand(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %v: %v", args, err)
	}
	return strings.TrimSpace(string(out))
}

// TestPlatformsTypeCheck finds what would keep a platform from compiling. tools/dist compiles and links.
func TestPlatformsTypeCheck(t *testing.T) {
	t.Parallel()
	for _, goos := range []string{"linux", "darwin", "windows"} {
		for _, goarch := range []string{"amd64", "arm64"} {
			if _, err := typeCheck(goos, goarch, true); err != nil {
				t.Errorf("%s/%s: %v", goos, goarch, err)
			}
		}
	}
}

// TestPlatformsReplayAlike runs on arm64 the matches that it has just recorded on amd64, and each release's.
func TestPlatformsReplayAlike(t *testing.T) {
	t.Parallel()
	qemu, err := exec.LookPath("qemu-aarch64")
	if err != nil || runtime.GOARCH != "amd64" {
		clitest.Skip(t, "it needs Linux on amd64, and the package qemu-user")
	}
	folder := t.TempDir()
	made := record(t, folder, 5*time.Second)
	binary := filepath.Join(folder, "tickmesh")
	goCommand(t, root, []string{"GOOS=linux", "GOARCH=arm64", "CGO_ENABLED=0"}, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o", binary, "./cmd/tickmesh")
	clitest.StartProgram(t, qemu, nil, binary, "version").Exits(0).Says("linux/arm64")
	folders := releases(t)
	folders[folder] = made
	for folder, made := range folders {
		replayWith(t, folder, made, qemu, binary)
	}
}

// TestPlatformsInstall makes the checkout a tagged module in a folder, and installs that as a user would.
// Its dependencies come from this machine's module cache.
func TestPlatformsInstall(t *testing.T) {
	t.Parallel()
	const version = "v0.999.0"
	proxy, bin, cache := t.TempDir(), t.TempDir(), goCommand(t, root, nil, "env", "GOMODCACHE")
	at := filepath.Join(proxy, module, "@v")
	check(t, os.MkdirAll(at, 0o750))
	archive := must(os.Create(filepath.Join(at, version+".zip")))
	w, checkout := zip.NewWriter(archive), must(filepath.Abs(root))
	const own = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{println (print $.Dir "/" .)}}{{end}}{{range .SFiles}}{{println (print $.Dir "/" .)}}{{end}}{{range .EmbedFiles}}{{println (print $.Dir "/" .)}}{{end}}{{end}}`
	files := goCommand(t, root, nil, "list", "-deps", "-f", own, "./cmd/tickmesh") + "\n" + checkout + "/go.mod\n" + checkout + "/go.sum"
	// Some of the Go files are also embedded, for new projects.
	for _, file := range slices.Compact(slices.Sorted(strings.FieldsFuncSeq(files, func(r rune) bool { return r == '\n' }))) {
		name := module + "@" + version + filepath.ToSlash(strings.TrimPrefix(file, checkout))
		must(must(w.Create(name)).Write(must(os.ReadFile(file))))
	}
	check(t, w.Close())
	check(t, archive.Close())
	for name, content := range map[string]string{"list": version, version + ".info": `{"Version": "` + version + `"}`,
		version + ".mod": string(must(os.ReadFile(filepath.Join(root, "go.mod"))))} {
		check(t, os.WriteFile(filepath.Join(at, name), []byte(content), 0o600))
	}
	// The version that is made up here must not stay in the cache.
	t.Cleanup(func() {
		_ = os.RemoveAll(filepath.Join(cache, module+"@"+version))
		for _, path := range must(filepath.Glob(filepath.Join(cache, "cache/download", module, "@v", version+".*"))) {
			_ = os.Remove(path)
		}
	})
	// Go's index of the module cache would remember the files that an earlier checkout had under that version.
	goCommand(t, bin, []string{"GODEBUG=goindex=0", "GOBIN=" + bin, "GOSUMDB=off", "GOFLAGS=" + os.Getenv("GOFLAGS") + " -modcacherw",
		"GOPROXY=file://" + filepath.ToSlash(proxy) + ",file://" + filepath.ToSlash(cache) + "/cache/download"}, "install", module+"/cmd/tickmesh@"+version)
	var got struct{ Version string }
	if clitest.StartProgram(t, filepath.Join(bin, "tickmesh"), nil, "version", "--json").JSON(&got); got.Version != version {
		t.Errorf("the version is %q, and %s was installed", got.Version, version)
	}
}
