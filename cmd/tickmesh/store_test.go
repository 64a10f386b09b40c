package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestStoreRaisesTheNumberOfStreams(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, args ...string) *clitest.Process { return clitest.Start(t, nil, args...) }
	n := serve(t, run, "n1")
	store := func(flags ...string) *clitest.Process {
		return run(t, append([]string{"store", "--server", n.NATS}, flags...)...)
	}
	if out := store().Exits(0).Stdout(); !strings.Contains(out, "3 streams, on n1") {
		t.Error(out)
	}
	store("--add", "n2").Exits(1).Says("single node")
	var s api.Store
	store("--streams", "8", "--json").JSON(&s)
	store("--streams", "7").Exits(1).Says("cannot be lowered")
	if s.Journals != 8 || !s.Settled {
		t.Fatalf("%+v", s)
	}
	id := "m"
	for i := 0; schema.Choose(id, 8) != 7; i++ {
		id = fmt.Sprint("m", i)
	}
	ticking(t, connect(t, n.NATS), id, "relay")
	run(t, "replay", id, "--server", n.NATS, "--save", filepath.Join(t.TempDir(), "replay")).Exits(0)
	if store("--json").JSON(&s); s.Streams[7].Bytes == 0 {
		t.Errorf("the match is not in the last stream: %+v", s)
	}
}
