// Package clitest runs the real tickmesh binary for tests.
package clitest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/testkit"
)

// Binary is the path of cmd/tickmesh, once Main has built it.
var Binary string

// Main builds the binary, runs the tests, and returns the exit code.
func Main(m *testing.M) int {
	dir, err := os.MkdirTemp("", "tickmesh-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", dir, "github.com/tickmesh/tickmesh/cmd/tickmesh")
	if out, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "%v\n%s", err, out)
		return 1
	}
	if Binary, err = exec.LookPath(filepath.Join(dir, "tickmesh")); err != nil {
		panic(err)
	}
	return m.Run()
}

// Process is a command that a test has started. It is killed when the test ends.
type Process struct {
	*os.Process
	t        testing.TB
	cmd      *exec.Cmd
	out, err testkit.Buffer
	done     chan struct{}
}

// Start runs the binary, with further variables and none of the user's own settings.
func Start(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return StartProgram(t, Binary, env, args...)
}

// StartProgram is Start for another program.
func StartProgram(t testing.TB, program string, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: exec.Command(program, args...), done: make(chan struct{})}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TICKMESH_") || strings.HasPrefix(v, "OTEL_") })
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(inherited, env...), &p.out, &p.err
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p.Process = p.cmd.Process
	go func() {
		_ = p.cmd.Wait() // ProcessState says the same
		close(p.done)
	}()
	t.Cleanup(func() {
		_ = p.Kill() // it may have ended
		<-p.done
		if t.Failed() {
			t.Logf("%v:\n%.2000s\n%.4000s", args, p.Stdout(), p.Stderr())
		}
	})
	return p
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.out.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.err.String() }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

func (p *Process) wait() {
	p.t.Helper()
	Eventually(p.t, fmt.Sprint("the end of ", p.cmd.Args[1:]), func() bool { return !p.Running() })
}

// Exits waits for the process to end, and fails the test on another exit code.
func (p *Process) Exits(code int) *Process {
	p.t.Helper()
	p.wait()
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%v exits with %d, and not %d", p.cmd.Args[1:], got, code)
	}
	return p
}

// Says waits for a text on either output.
func (p *Process) Says(text string) *Process {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%q from %v", text, p.cmd.Args[1:]), func() bool {
		p.t.Helper()
		running := p.Running()
		said := strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text)
		if !said && !running {
			p.t.Fatalf("%v has ended without saying %q", p.cmd.Args[1:], text)
		}
		return said
	})
	return p
}

// JSON waits for success, and decodes the standard output, which must be one document.
func (p *Process) JSON(v any) {
	p.t.Helper()
	if err := json.Unmarshal([]byte(p.Exits(0).Stdout()), v); err != nil {
		p.t.Fatalf("%v: %v", p.cmd.Args[1:], err)
	}
}

// Eventually is testkit.Await.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	testkit.Await(t, what, holds)
}

// What a command says of a failure that a busy machine can cause: a request or a handshake was slow,
// a node was taken for dead, or none had CPU to spare.
var (
	unavailable = regexp.MustCompile(`\b(timeout|unavailable|busy): |i/o timeout|the cluster has no`)
	noCPU       = regexp.MustCompile(`is full or draining|no CPU to spare`)
)

// Insist starts a command again while it fails in those ways, within the limits of a testkit.Outage. Any
// other failure, such as the exit code of a broken promise, is in the process that it returns, which has ended.
func Insist(t testing.TB, start func() *Process) *Process {
	t.Helper()
	var outage testkit.Outage
	for {
		p := start()
		p.wait()
		said := p.Stderr()
		if p.cmd.ProcessState.ExitCode() != 1 || !unavailable.MatchString(said) && !noCPU.MatchString(said) || !outage.Repeat(t, said, noCPU.MatchString(said)) {
			return p
		}
	}
}

// Skip skips a test for what the machine lacks, but fails it in CI.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// File writes a file in a temporary folder, and returns its path.
func File(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
