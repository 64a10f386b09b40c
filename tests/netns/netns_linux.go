package netns

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

// insideVariable is set for the run of the test binary that is in the namespaces.
const insideVariable = "NETNS_INSIDE"

// Enter is for TestMain. It runs the test binary again in a new network and mount namespace, and exits
// as that does. In that second run it brings loopback up, gives ip the further commands, and returns.
// Its error says why this machine cannot run the suite.
func Enter(commands ...string) error {
	// The tests mostly wait, so more of them fit side by side than there are cores.
	_ = flag.Set("test.parallel", "4")
	if os.Getenv(insideVariable) == "" {
		return isolate()
	}
	if _, err := exec.LookPath("nft"); err != nil {
		return fmt.Errorf("install nftables: %w", err)
	}
	if _, err := exec.LookPath("ip"); err != nil {
		return fmt.Errorf("install iproute2: %w", err)
	}
	if err := os.MkdirAll("/run/netns", 0o755); err != nil {
		return err
	}
	if err := syscall.Mount("tmpfs", "/run/netns", "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mount a tmpfs: %w", err)
	}
	_, err := IP("link set lo up\n"+strings.Join(commands, "\n"), "-batch", "-")
	return err
}

// isolate returns only if the suite could not be started.
func isolate() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	suite := exec.Command(self, os.Args[1:]...)
	suite.Env, suite.Stdout, suite.Stderr = append(os.Environ(), insideVariable+"=1"), os.Stdout, os.Stderr
	suite.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if err := suite.Start(); err != nil {
		return fmt.Errorf("namespaces need root: %w", err)
	}
	if suite.Wait() != nil {
		os.Exit(1)
	}
	os.Exit(0)
	return nil
}

// IP runs ip with some lines as its input, and returns what it has printed.
func IP(input string, args ...string) (string, error) {
	cmd := exec.Command("ip", args...)
	cmd.Stdin = strings.NewReader(input + "\n")
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("ip %v: %w\n%s\n%s", args, err, input, out)
	}
	return string(out), err
}
