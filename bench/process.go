//go:build linux

package main

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"github.com/prometheus/procfs"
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
	return stat.CPUTime(), float64(stat.ResidentMemory()), errors.Join(err, err2)
}
