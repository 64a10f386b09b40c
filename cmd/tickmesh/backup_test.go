package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/storage/backup"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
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

func TestBackupAndRestoreWithASecret(t *testing.T) {
	t.Parallel()
	dir, key := t.TempDir(), secret.New()
	file, data := filepath.Join(dir, "backup"), filepath.Join(dir, "data")
	secretFile, other := clitest.File(t, "secret", key.Reveal()), clitest.File(t, "other", secret.New().Reveal())
	open := func(n node) api.Client {
		nc := must(store.Connect(n.NATS, key))
		t.Cleanup(nc.Close)
		return api.Client{Conn: nc}
	}
	// A backend's consumer lives under a name of the store's own.
	consumers := func(n node) jetstream.JetStream {
		return must(jetstream.New(testkit.DialNATS(t, n.NATS, nats.UserInfo(key.Backend("billing")))))
	}
	n := serve(t, run, "old", "--secret-file", secretFile)
	ticking(t, open(n), "m", "relay")
	must(consumers(n).CreateConsumer(t.Context(), schema.EventStream, jetstream.ConsumerConfig{Durable: "results"}))
	server := strings.Replace(n.NATS, "nats://", "tls://", 1)
	run(t, "backup", file, "--server", server).Exits(1).Says("--secret-file")
	run(t, "backup", file, "--server", server, "--secret-file", other).Exits(1).Says("--secret-file")
	backend := strings.Replace(server, "://", "://backend:"+key.BackendPassword()+"@", 1)
	run(t, "backup", file, "--server", backend, "--nats-ca", clitest.File(t, "ca", string(key.CA()))).Exits(1).Says("a node's rights")
	run(t, "backup", file, "--server", server, "--secret-file", secretFile).Exits(0).Says("Saved")
	run(t, "restore", file, "--server", server, "--secret-file", secretFile).Exits(1).Says("overwrites nothing")
	run(t, "restore", file, "--data", data, "--secret-file", secretFile).Exits(0).Says("Restored")

	n = serve(t, run, "new", "--data", data, "--secret-file", secretFile)
	must(consumers(n).Consumer(t.Context(), schema.EventStream, "results"))
	c := open(n)
	clitest.Eventually(t, "the match to go on", func() bool {
		m := nodetest.Insist(t, c.Get, "m")
		return m.Node == "new" && m.Status == "running"
	})
}
