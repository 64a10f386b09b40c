package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/storage/backup"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	n, dir := serve(t, run, "old"), t.TempDir()
	file, data := filepath.Join(dir, "monday.backup"), filepath.Join(dir, "data")
	ticking(t, connect(t, n.NATS), "m", "relay")
	run(t, "backup", file, "--server", fmt.Sprint("nats://127.0.0.1:", testkit.FreePort(t))).Exits(1).Says("no servers available")
	run(t, "backup", file, "--server", n.NATS).Exits(0).Says("Saved")
	run(t, "backup", file, "--server", n.NATS).Exits(2).Says("replaces no file")
	var summary backup.Summary
	if run(t, "restore", file, "--check", "--json").JSON(&summary); len(summary.Streams) != 4 || summary.Retention != "24h0m0s" {
		t.Errorf("the file holds %+v", summary)
	}

	whole := string(must(os.ReadFile(file)))
	for mention, content := range map[string]string{"cut short": whole[:len(whole)-30], "checksum": whole[:len(whole)-6] + "?" + whole[len(whole)-5:], "not a backup": "{}"} {
		run(t, "restore", clitest.File(t, "bad", content), "--data", data).Exits(2).Says(mention)
	}
	run(t, "restore", file).Exits(2).Says("--data")
	run(t, "restore", dir, "--data", data).Exits(2).Says("is a folder")
	run(t, "restore", file, "--data", dir).Exits(2).Says("not empty")
	run(t, "restore", file, "--server", n.NATS).Exits(1).Says("overwrites nothing")
	run(t, "restore", file, "--data", data).Exits(0).Says("Restored")
	run(t, "restore", file, "--data", data).Exits(2).Says("not empty")
	if err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != dir && runtime.GOOS != "windows" && must(entry.Info()).Mode()&0o077 != 0 {
			t.Errorf("others can use %s", path)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}

	c := connect(t, serve(t, run, "new", "--data", data).NATS)
	clitest.Eventually(t, "the match to go on", func() bool {
		m := nodetest.Insist(t, c.Get, "m")
		return m.Node == "new" && m.Status == "running"
	})
}
