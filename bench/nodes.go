//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/tickmesh/tickmesh/internal/transport/ports"
)

// nodes is `tickmesh serve` processes with their defaults, and a receiver for their traces.
type nodes struct {
	dir       string
	processes []process
	http      []string
	natsURL   string
	receiver  *httptest.Server
}

func build(ctx context.Context) (binary string, err error) { return buildAs(ctx, "tickmesh", "auto") }

func buildAs(ctx context.Context, name, pgo string) (binary string, err error) {
	binary, _ = filepath.Abs("bin/" + name)
	return binary, goTool(ctx, "build", "-pgo="+pgo, "-o", binary, "./cmd/tickmesh")
}

func goTool(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

func startNodes(ctx context.Context, binary string, count int, more ...string) (_ *nodes, err error) {
	n := &nodes{receiver: httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))}
	defer func() {
		if err != nil {
			n.stop()
		}
	}()
	if n.dir, err = os.MkdirTemp("", "tickmesh-bench-"); err != nil {
		return nil, err
	}
	free, release, err := ports.Reserve(4 * count)
	if err != nil {
		return nil, err
	}
	defer release() // the nodes have them by then
	n.natsURL = "nats://127.0.0.1:" + free[2]
	for i := range count {
		name, p := fmt.Sprintf("node-%02d", i+1), free[4*i:]
		args := []string{"serve", "--name", name, "--data", filepath.Join(n.dir, name), "--otlp", n.receiver.URL, "--log-level", "warn",
			"--udp-port", "0", "--http-port", p[0], "--gossip-port", p[1], "--nats-port", p[2], "--route-port", p[3]}
		if count > 1 {
			args = append(args, "--expect", "3", "--join", "127.0.0.1:"+free[1])
		}
		node, err := start(binary, append(args, more...)...)
		if err != nil {
			return nil, err
		}
		n.processes, n.http = append(n.processes, node), append(n.http, "http://127.0.0.1:"+p[0])
		if i >= 2 || i == count-1 { // the first three form the store together
			if err := n.awaitReady(ctx); err != nil {
				return nil, err
			}
		}
	}
	return n, nil
}

func (n *nodes) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, base := range n.http {
		for _, err := fetch(base + "/readyz"); err != nil; _, err = fetch(base + "/readyz") {
			if pause(ctx, 100*time.Millisecond) != nil {
				return err
			}
		}
	}
	return nil
}

func fetch(url string) ([]byte, error) {
	reply, err := http.Get(url)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, reply.Status)
	}
	return io.ReadAll(reply.Body)
}

func (n *nodes) stop() {
	for _, p := range n.processes {
		p.stop()
	}
	n.receiver.Close()
	_ = os.RemoveAll(n.dir)
}

// A sample is the nodes' counters, added up.
type sample struct {
	at                             time.Time
	cpu, resident, disk            float64
	sentBytes, timed, allocations  float64
	onTime, packetsUp, appends     float64
	messages, messageBytes, botCPU float64
	packetsDown, wakeUps           float64
	allocated, repeated            float64
}

func (n *nodes) sample() (s sample, err error) {
	s.at = time.Now()
	if s.botCPU, err = cpuSeconds(os.Getpid()); err != nil {
		return s, err
	}
	// Scrapes are slow and cost CPU, so every clock is read before the first of them.
	for _, p := range n.processes {
		cpu, resident, err := p.usage()
		if err != nil {
			return s, err
		}
		s.cpu, s.resident, s.wakeUps = s.cpu+cpu, s.resident+resident, s.wakeUps+p.wakeUps()
	}
	for _, base := range n.http {
		metrics, err := scrape(base)
		if err != nil {
			return s, err
		}
		first := func(name string) *dto.Metric { return append(metrics[name].GetMetric(), nil)[0] }
		s.packetsUp += first("tickmesh_udp_received_total").GetCounter().GetValue()
		s.packetsDown += first("tickmesh_udp_sent_total").GetCounter().GetValue()
		s.allocated += first("go_memstats_alloc_bytes_total").GetCounter().GetValue()
		s.repeated += first("tickmesh_rollback_ticks_total").GetCounter().GetValue()
		s.messages += first("tickmesh_nats_sent_total").GetCounter().GetValue()
		s.messageBytes += first("tickmesh_nats_sent_bytes_total").GetCounter().GetValue()
		s.appends += float64(first("tickmesh_journal_append_seconds").GetHistogram().GetSampleCount())
		s.sentBytes += first("tickmesh_udp_sent_bytes_total").GetCounter().GetValue()
		s.allocations += first("go_memstats_mallocs_total").GetCounter().GetValue()
		lateness := first("tickmesh_tick_lateness_seconds").GetHistogram()
		s.timed += float64(lateness.GetSampleCount())
		for _, b := range lateness.GetBucket() {
			if b.GetUpperBound() == 0.005 {
				s.onTime += float64(b.GetCumulativeCount())
			}
		}
	}
	return s, filepath.WalkDir(n.dir, func(path string, d fs.DirEntry, _ error) error {
		if d != nil && filepath.Ext(path) == ".blk" && filepath.Base(filepath.Dir(filepath.Dir(path)))[0] == 'T' { // streams, not Raft's logs
			if info, err := d.Info(); err == nil {
				s.disk += float64(info.Size())
			}
		}
		return nil
	})
}

func scrape(base string) (map[string]*dto.MetricFamily, error) {
	text, err := fetch(base + "/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(bytes.NewReader(text))
}

// A process is a server under measurement. It ends with the benchmark, however that ends.
type process struct{ *exec.Cmd }

func start(name string, args ...string) (process, error) {
	cmd := exec.Command(name, args...)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return process{cmd}, cmd.Start()
}

func (p process) stop() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

// usage returns the process's CPU seconds, user and system, and its resident bytes.
func (p process) usage() (cpu, resident float64, err error) {
	proc, err := procfs.NewProc(p.Process.Pid)
	stat, err2 := proc.Stat()
	cpu, err3 := cpuSeconds(p.Process.Pid)
	return cpu, float64(stat.ResidentMemory()), errors.Join(err, err2, err3)
}

// wakeUps counts how often the process's threads have gone to sleep.
func (p process) wakeUps() (n float64) {
	threads, _ := procfs.AllThreads(p.Process.Pid) // usage reports a process that is gone
	for _, thread := range threads {
		if status, err := thread.NewStatus(); err == nil {
			n += float64(status.VoluntaryCtxtSwitches)
		}
	}
	return n
}

// cpuSeconds reads a process's CPU clock, as clock_getcpuclockid(3) names it. The 10 ms steps of
// /proc are too coarse for an idle node.
func cpuSeconds(pid int) (float64, error) {
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &t)
	return float64(t.Nano()) / 1e9, err
}
