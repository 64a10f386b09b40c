//go:build linux

package main

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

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

// cpuSeconds reads a process's CPU clock, as clock_getcpuclockid(3) names it. The 10 ms steps of
// /proc are too coarse for an idle node.
func cpuSeconds(pid int) (float64, error) {
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &t)
	return float64(t.Nano()) / 1e9, err
}
