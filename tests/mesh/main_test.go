//go:build faults && linux

// Package mesh tests the mesh across NATs, with Go clients and Chromium. It needs root, and runs in
// network namespaces of its own, which no packet can leave.
package mesh

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
)

// The test binary is also the players' program. This variable says which it is.
const roleVariable = "MESH_ROLE"

// unfit says why this machine cannot run the suite, if it cannot.
var unfit error

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "player":
		if err := play([]byte(os.Args[1])); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	case "suite":
		unfit = furnish()
	default:
		if unfit = isolate(); unfit == nil {
			return
		}
	}
	// The tests mostly wait, so more of them fit side by side than there are cores.
	_ = flag.Set("test.parallel", "4")
	m.Run()
}

// isolate runs the suite again in a network and a mount namespace, so that nothing that it sets up
// outlives it.
func isolate() error {
	runtime.LockOSThread() // Pdeathsig follows the thread
	suite := exec.Command(must(os.Executable()), os.Args[1:]...)
	suite.Env, suite.Stdout, suite.Stderr = append(os.Environ(), roleVariable+"=suite"), os.Stdout, os.Stderr
	suite.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if err := suite.Start(); err != nil {
		return fmt.Errorf("namespaces need root: %w", err)
	}
	if suite.Wait() != nil {
		os.Exit(1)
	}
	return nil
}

// furnish makes the suite's own namespace the internet: a bridge, with the nodes' address.
func furnish() error {
	if _, err := exec.LookPath("nft"); err != nil {
		return fmt.Errorf("install nftables: %w", err)
	}
	if err := os.MkdirAll("/run/netns", 0o755); err != nil {
		return err
	}
	if err := syscall.Mount("tmpfs", "/run/netns", "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mount a tmpfs: %w", err)
	}
	_, err := ip("link set lo up\nlink add name net address 02:00:00:00:00:01 type bridge\naddr add "+serverIP+"/24 dev net\nlink set net up", "-batch", "-")
	return err
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
