//go:build (faults || soak) && linux

// Package faults breaks clusters of real processes while bots play and a backend sends commands, and
// checks the invariants against the recorded history. docs/operations.md has its commands.
package faults

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh"
)

var (
	long = flag.Bool("long", false, "run the long tests too")
	seed = flag.Uint64("seed", 1, "seeds the order of the long run's faults, and the bots")
	logs = flag.String("logs", "", "keep the processes' logs in this folder")
)

// The test binary is also every program that the tests start. This variable says which.
const roleVariable = "FAULTS_ROLE"

// unfit says why this machine cannot run the suite, if it cannot.
var unfit error

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "node":
		tickmesh.Main(nodeGames(os.Getenv(versionVariable))...)
	case "nats":
		serveNATS(os.Args[1], os.Args[2])
	case "busy":
		for { //nolint:staticcheck,revive // spinning is its job
		}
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

// isolate runs the suite again in a network and a mount namespace of its own, so that no packet can
// leave it, and nothing that it sets up outlives it.
func isolate() error {
	runtime.LockOSThread() // Pdeathsig follows the thread
	suite := exec.Command(self(), os.Args[1:]...)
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
	if err := exec.Command("ip", "link", "set", "lo", "up").Run(); err != nil {
		return fmt.Errorf("install iproute2: %w", err)
	}
	return nil
}

func self() string {
	path, err := os.Executable()
	if err != nil {
		panic(err)
	}
	return path
}

func serveNATS(host, dir string) {
	s, err := server.NewServer(&server.Options{Host: host, Port: 4222, JetStream: true, StoreDir: dir, JetStreamMaxStore: 16 << 30})
	if err != nil {
		panic(err)
	}
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
	os.Exit(0)
}
