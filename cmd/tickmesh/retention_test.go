package main

import (
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestRetentionSaysWhatItDeletesBeforeItLowersALimit(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, args ...string) *clitest.Process { return clitest.Start(t, nil, args...) }
	n := serve(t, run, "n1", "--retention", "30d")
	retention := func(flags ...string) *clitest.Process {
		return run(t, append([]string{"retention", "--server", n.NATS}, flags...)...)
	}
	ticking(t, connect(t, n.NATS), "m", "relay")
	retention("--retention", "1s").Exits(2).Says("under the minimum")
	retention("--retention", "2d", "--max-store", "8MiB").Exits(0).Says("from TICKMESH_JOURNAL_0: 0 ended zones")
	if out := retention().Exits(0).Stdout(); !strings.Contains(out, "720h0m0s, within 64 MiB") {
		t.Errorf("without --yes, the limits have become %s", out)
	}
	retention("--retention", "2d", "--max-store", "8MiB", "--yes").Exits(0).Says("in place of 720h0m0s and 64 MiB, delete")
	var now struct {
		Retention string
		Streams   []journal.Usage
	}
	retention("--json").JSON(&now)
	if now.Retention != "48h0m0s" || len(now.Streams) != 4 || now.Streams[3].Limit != 8<<20/10 {
		t.Errorf("with --yes, the limits have become %+v", now)
	}
}
