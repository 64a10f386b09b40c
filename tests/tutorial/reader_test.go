//go:build linux

package tutorial

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

var clone, _ = filepath.Abs("../..")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

// blocks returns the tutorial's code in one language.
func blocks(t testing.TB, language string) (found []string) {
	for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(read(t, clone, "docs/guides/tutorial.md"), -1) {
		found = append(found, m[1])
	}
	return found
}

// A reader types the tutorial's commands in order, with addresses and ports that nobody else has.
type reader struct {
	*testing.T
	dir   string
	left  []string
	local *strings.Replacer
}

func newReader(t *testing.T) *reader {
	pairs := []string{"127.0.9.", fmt.Sprintf("127.%d.%d.", 100+rand.IntN(100), rand.IntN(256))}
	for _, port := range []string{"8080", "4318", "16686"} {
		pairs = append(pairs, port, fmt.Sprint(testkit.FreePort(t)))
	}
	return &reader{T: t, dir: t.TempDir(), left: blocks(t, "sh"), local: strings.NewReplacer(pairs...)}
}

// next returns the next block of commands, which must be the one that has a word.
func (r *reader) next(word string) string {
	r.Helper()
	if len(r.left) == 0 || !strings.Contains(r.left[0], word) {
		r.Fatalf("the tutorial's next commands are not those with %q: %q", word, r.left)
	}
	block := r.left[0]
	r.left = r.left[1:]
	return r.local.Replace(block)
}

// run returns what a script has printed so far. What it leaves running is killed when the test ends.
func (r *reader) run(script string) (output func() string) {
	r.Helper()
	log, err := os.CreateTemp(r.dir, "*.out")
	must(r, err)
	defer log.Close()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = r.dir, log, log, &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(os.Environ(), "CLONE="+clone)
	must(r, cmd.Start())
	defer func(began time.Time) { r.Logf("%4.1f s: %.40q", time.Since(began).Seconds(), script) }(time.Now())
	output = func() string { return read(r, log.Name()) }
	r.Cleanup(func() {
		if syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) == nil && r.Failed() {
			_, _ = io.WriteString(r.Output(), output())
		}
	})
	if err := cmd.Wait(); err != nil {
		r.Fatalf("%s: %v\n%s", script, err, output())
	}
	return output
}

func (r *reader) says(output func() string, pattern string) {
	r.Helper()
	clitest.Eventually(r, pattern, func() bool { return regexp.MustCompile(pattern).MatchString(output()) })
}
