//go:build faults && linux

package faults

import (
	"os/exec"
	"path/filepath"
	"strings"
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
	c.play(mix...)
	// The old owner may hear of its successor before it writes, so one try proves nothing.
	for range 10 {
		p := c.matches[0].owner()
		p.signal(syscall.SIGSTOP)
		c.progress(1)
		p.signal(syscall.SIGCONT)
		c.settle()
		err := c.verdict()
		if err == nil {
			c.progress(provenTicks)
			err = c.verdict()
		}
		// Two owners may break other invariants too, which can come first in the verdict.
		if err != nil && strings.Contains(err.Error(), violate(3, "").Error()) {
			t.Log(err)
			return
		}
		c.check(err)
	}
	t.Fatal("the audit passes without fencing")
}
