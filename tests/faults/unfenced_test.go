//go:build faults && linux

package faults

import (
	"errors"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// TestTheAuditFailsWithoutFencing lets an owner wake after its successor has written.
func TestTheAuditFailsWithoutFencing(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "tickmesh")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-tags=tickmesh_unfenced", "-o", binary, "github.com/tickmesh/tickmesh/cmd/tickmesh")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	c := newCluster(t, setup{outside: true, binary: binary})
	// The old owner may hear of its successor before it writes, so one try proves nothing.
	for range 10 {
		c.play(mix...)
		c.check(c.verdict())
		p := c.matches[0].owner()
		p.signal(syscall.SIGSTOP)
		c.progress(1)
		p.signal(syscall.SIGCONT)
		c.settle()
		if err := c.verdict(); err != nil {
			if v, ok := errors.AsType[violation](err); !ok || v.invariant != 3 {
				t.Fatalf("the audit fails for another reason: %v", err)
			}
			t.Log(err)
			return
		}
		c.finish()
		c.matches = nil
	}
	t.Fatal("the audit passes without fencing")
}
