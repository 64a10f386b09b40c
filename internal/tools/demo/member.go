package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	startTimeout = time.Minute
	stopTimeout  = 10 * time.Second
	pollEvery    = 50 * time.Millisecond
	logLines     = 10
)

// member is a node, through all its restarts.
type member struct {
	Node
	executable string
	args       []string
	log        string

	mu      sync.Mutex
	process *process // nil once it was killed or stopped
	stopped bool
}

type process struct {
	cmd   *exec.Cmd
	stdin io.WriteCloser // its standard input; see Attach
	done  chan struct{}
}

func (p *process) running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// exitError is a node that ended by itself.
type exitError struct{ name, state, log string }

func (e *exitError) Error() string {
	return fmt.Sprintf("%s has ended (%s):\n%s", e.name, e.state, e.log)
}

func (m *member) start(ctx context.Context) error {
	p, err := m.spawn()
	if err != nil {
		return err
	}
	deadline := time.After(startTimeout)
	for !m.ready(ctx) {
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return ctx.Err()
		case <-deadline:
			return fmt.Errorf("%s is not ready after %v:\n%s", m.Name, startTimeout, m.logExcerpt())
		case <-p.done:
			m.mu.Lock()
			defer m.mu.Unlock()
			if m.process == p {
				m.process = nil // reported here, and not again by stop
			}
			return &exitError{m.Name, p.cmd.ProcessState.String(), m.logExcerpt()}
		}
	}
	return nil
}

func (m *member) spawn() (*process, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped {
		return nil, fmt.Errorf("%s cannot start: the demo has stopped", m.Name)
	}
	if m.process != nil && m.process.running() {
		return nil, fmt.Errorf("%s is running", m.Name)
	}
	log, err := os.Create(m.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &process{cmd: exec.Command(m.executable, m.args...), done: make(chan struct{})}
	// The user's settings could point the node at a real cluster.
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(strings.ToUpper(v), "TICKMESH_") })
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = log, log, ownGroup()
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState says the same
		close(p.done)
	}()
	m.process = p
	return p, nil
}

func (m *member) ready(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+m.HTTP+"/readyz", nil)
	if err != nil {
		return false
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (m *member) kill() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.process == nil || !m.process.running() {
		return fmt.Errorf("%s is not running", m.Name)
	}
	if err := m.process.cmd.Process.Kill(); err != nil {
		return err
	}
	<-m.process.done
	m.process = nil
	return nil
}

func (m *member) ended() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.process == nil || m.process.running() {
		return nil
	}
	return &exitError{m.Name, m.process.cmd.ProcessState.String(), m.logExcerpt()}
}

// stop gives the node time to send its last traces.
func (m *member) stop() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.process
	m.process, m.stopped = nil, true
	if p == nil {
		return nil
	}
	if !p.running() && !p.cmd.ProcessState.Success() {
		return &exitError{m.Name, p.cmd.ProcessState.String(), m.logExcerpt()}
	}
	_, _ = io.WriteString(p.stdin, goodbye) // a node that was drained has gone already
	p.stdin.Close()
	select {
	case <-p.done:
	case <-time.After(stopTimeout):
		_ = p.cmd.Process.Kill() // it fails only if the process has just ended
		<-p.done
	}
	return nil
}

// logExcerpt returns the start of a panic, or else the end of the log.
func (m *member) logExcerpt() string {
	text, err := os.ReadFile(m.log)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	from := slices.IndexFunc(lines, func(l string) bool { return strings.HasPrefix(l, "panic: ") || strings.HasPrefix(l, "fatal error: ") })
	if from < 0 {
		from = max(0, len(lines)-logLines)
	}
	return strings.Join(lines[from:min(len(lines), from+logLines)], "\n")
}

// goodbye on a node's standard input says that the demo is alive, and will clean up by itself.
const goodbye = "\n"

// Attach is a node's end of a demo, whose folder is dir. The context ends with the node's standard
// input: that is a pipe from the demo, and every system closes it when the demo dies. After the node
// has closed, cleanUp removes the folder if the demo no longer can.
//
// With an empty dir there is no demo, and neither does anything.
func Attach(dir string) (ctx context.Context, cleanUp func()) {
	if dir == "" {
		return context.Background(), func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var orphaned atomic.Bool
	go func() {
		said, _ := io.Copy(io.Discard, os.Stdin)
		orphaned.Store(said == 0)
		cancel()
	}()
	return ctx, func() {
		if orphaned.Load() && strings.HasPrefix(filepath.Base(dir), dirPrefix) {
			_ = os.RemoveAll(dir) // every node tries, and the last has nobody in its way
		}
	}
}
