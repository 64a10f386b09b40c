//go:build (faults || soak) && linux

package faults

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience is far above any real wait, for a busy machine's sake.
const patience = 90 * time.Second

// await waits until the condition has nothing to complain of.
func await(t testing.TB, what string, condition func() error) {
	t.Helper()
	if err := within(patience, condition); err != nil {
		t.Fatalf("%s: gave up waiting for %s: %v", time.Now().Format(time.TimeOnly), what, err)
	}
}

// within returns the condition's last complaint, if it has had one for all of the time given.
func within(d time.Duration, condition func() error) error {
	for deadline := time.Now().Add(d); ; time.Sleep(50 * time.Millisecond) {
		if err := condition(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// A process is a node or an outside NATS on its host, over all of its restarts.
type process struct {
	host
	name, data, log string
	command, env    []string

	mu         sync.Mutex
	running    *os.Process // nil once it has exited
	code       int
	supervised bool // it is started again whenever it exits
	crashes    int  // under supervision
}

func (p *process) start() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.startLocked()
}

func (p *process) startLocked() {
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		p.t.Error(err)
		return
	}
	fmt.Fprintf(log, "%s: started\n", time.Now().Format(time.StampMilli))
	cmd := exec.Command("ip", append([]string{"netns", "exec", p.space}, p.command...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = p.env, log, log
	// A group with a stopped member is hung up when its shell ends, so each process has its own.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := cmd.Start(); err != nil {
		log.Close()
		p.t.Error(err)
		return
	}
	p.running = cmd.Process
	go func() {
		_ = cmd.Wait() // ProcessState says the same
		fmt.Fprintf(log, "%s: %v\n", time.Now().Format(time.StampMilli), cmd.ProcessState)
		log.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.running, p.code = nil, cmd.ProcessState.ExitCode(); p.supervised {
			p.crashes++
			p.startLocked()
		}
	}()
}

func (p *process) supervise(on bool) (crashes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.supervised = on
	return p.crashes
}

func (p *process) signal(s syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running != nil {
		_ = p.running.Signal(s) // it may just have exited
	}
}

func (p *process) exited() (code int, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.code, p.running == nil
}

func (p *process) wait() (code int) {
	p.t.Helper()
	await(p.t, "the exit of "+p.name, func() error {
		var ok bool
		code, ok = p.exited()
		return unless(ok, "it is running")
	})
	return code
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	p.wait()
}

func (p *process) awaitCleanExit() {
	p.t.Helper()
	if code := p.wait(); code != 0 {
		p.t.Fatalf("%s has drained with the exit code %d", p.name, code)
	}
}

var probes = http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// readyz returns the probe's status, or 0 without an answer.
func (p *process) readyz() int {
	response, err := probes.Get("http://" + p.ip + ":7451/readyz")
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func (p *process) awaitReadyz(want int) {
	p.t.Helper()
	await(p.t, fmt.Sprintf("%d from /readyz of %s", want, p.name), func() error {
		if code, gone := p.exited(); gone {
			p.t.Fatalf("%s has exited by itself, with %d", p.name, code)
		}
		got := p.readyz()
		return unless(got == want, "it is %d", got)
	})
}

// tail returns the end of the log, without the stacks of a crash.
func (p *process) tail() string {
	data, _ := os.ReadFile(p.log) // an empty tail says the same
	lines := slices.DeleteFunc(strings.Split(string(data), "\n"), func(l string) bool { return !strings.Contains(l, ": ") && !strings.Contains(l, "msg=") })
	var tail strings.Builder
	for _, line := range lines[max(0, len(lines)-40):] {
		fmt.Fprintf(&tail, "%.300s\n", line)
	}
	return tail.String()
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}
