package store

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/store/disk"
)

// replicated is a stream that no node changes, since the journal does not know it. NATS gives it blocks of 4 MB.
func replicated(ctx context.Context, t *testing.T, n *node, c jetstream.StreamConfig) jetstream.JetStream {
	js := must(jetstream.New(must(n.Dial())))
	c.Name, c.Subjects, c.Replicas, c.MaxBytes = "S", []string{"s.>"}, 3, 31<<20
	c.Metadata = map[string]string{"tickmesh.format": "1"}
	retried(ctx, t, func(ctx context.Context) error { _, err := js.CreateOrUpdateStream(ctx, c); return err })
	return js
}

// retried waits through elections, in which JetStream does not answer.
func retried(ctx context.Context, t *testing.T, f func(context.Context) error) {
	t.Helper()
	ok(t, until(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		return f(ctx)
	}))
}

func put(ctx context.Context, t *testing.T, js jetstream.JetStream, subject string, id, size int) {
	retried(ctx, t, func(ctx context.Context) error {
		_, err := js.Publish(ctx, subject, make([]byte, size), jetstream.WithMsgID(fmt.Sprint(id)))
		return err
	})
}

// stream returns a node's own replica of S, or nil.
func (n *node) stream() *server.StreamDetail {
	info, err := n.embedded.server.Jsz(&server.JSzOptions{Account: account, Streams: true, Config: true})
	for i := 0; err == nil && i < len(info.AccountDetails); i++ {
		for _, s := range info.AccountDetails[i].Streams {
			if s.Name == "S" {
				return &s
			}
		}
	}
	return nil
}

func awaitMessages(ctx context.Context, t *testing.T, nodes []*node, want uint64) {
	t.Helper()
	for _, n := range nodes {
		eventually(ctx, t, fmt.Sprint(n.cfg.Name, " has ", want, " messages"), func() bool {
			s := n.stream()
			return s != nil && s.State.Msgs == want
		})
	}
}

// crash returns a copy of a running node's folder. A stop would fold the Raft logs into snapshots.
func crash(ctx context.Context, t *testing.T, dir string) (copied string) {
	ok(t, until(ctx, func() error { // NATS may remove a file during the copy
		copied = filepath.Join(t.TempDir(), "crashed")
		return os.CopyFS(copied, os.DirFS(dir))
	}))
	ok(t, disk.Remove(filepath.Join(copied, positionsFile))) // it was copied last, and may be ahead
	return copied
}

func stopAll(nodes []*node) {
	for _, n := range nodes {
		n.stop()
	}
}

// 0.1.0 had NATS delete by age, and in a cluster NATS takes that setting from the Raft log of the metadata.
func TestThreeFoldersOf010OutliveTheirRetention(t *testing.T) {
	for _, how := range []string{"stopped", "crashed"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			ctx, configs := deadline(t), three(t, nil)
			nodes := startAll(ctx, t, configs...)
			js := replicated(ctx, t, nodes[0], jetstream.StreamConfig{MaxAge: time.Hour})
			put(ctx, t, js, "s.a", 1, 1)
			awaitMessages(ctx, t, nodes, 1)
			for i := range configs {
				if how == "crashed" {
					configs[i].Dir = crash(ctx, t, configs[i].Dir)
				}
			}
			stopAll(nodes)
			const age = 100 * time.Millisecond
			for _, c := range configs {
				streams, groups, err := disk.Scan(filepath.Join(c.Dir, jetStreamDir))
				ok(t, err)
				for _, l := range append(streams, groups...) {
					ok(t, l.Reconfigure(func(c *server.StreamConfig) bool {
						c.MaxAge, c.Duplicates = age, age
						return c.Name == "S"
					}))
				}
			}
			time.Sleep(age)

			nodes = startAll(ctx, t, configs...)
			put(ctx, t, must(jetstream.New(must(nodes[0].Dial()))), "s.a", 2, 1) // a retry may store it twice
			for _, n := range nodes {
				eventually(ctx, t, "the second message is stored", func() bool { return n.stream() != nil && n.stream().State.LastSeq >= 2 })
				if s := n.stream(); s.State.FirstSeq != 1 || s.Config.MaxAge != 0 || journal.Retention(0, s.Config.Metadata) != age {
					t.Errorf("%s begins at message %d, with the settings %+v", n.cfg.Name, s.State.FirstSeq, s.Config)
				}
			}
		})
	}
}

func TestAReplicaThatLacksAFileIsDamaged(t *testing.T) {
	t.Parallel()
	ctx, configs := deadline(t), three(t, nil)
	nodes := startAll(ctx, t, configs...)
	js := replicated(ctx, t, nodes[0], jetstream.StreamConfig{Discard: jetstream.DiscardNew})
	// Each subject has a block to itself: 1, 3, 5 and 7.
	const each = 300
	for i := range 4 * each {
		put(ctx, t, js, fmt.Sprint("s.", i/each), i, 24<<10)
	}
	purge := func(subject string, before uint64) {
		retried(ctx, t, func(ctx context.Context) error {
			return journal.CallJetStream(ctx, js.Conn(), "STREAM.PURGE.S", jetstream.StreamPurgeRequest{Subject: subject, Sequence: before}, nil)
		})
	}
	purge("s.2", 3*each+1)
	awaitMessages(ctx, t, nodes, 3*each)
	stopAll(nodes)
	stopped := crash(ctx, t, configs[0].Dir)
	ok(t, os.Remove(filepath.Join(stopped, blocksFile))) // which leaves only the snapshot to tell

	// These purges are in no snapshot. The second is of a zone's markers, as whenever a match ends.
	nodes = startAll(ctx, t, configs...)
	js = must(jetstream.New(must(nodes[0].Dial())))
	purge("s.1", 2*each+1)
	purge("tickmesh.journal.0.live.m.main", 4*each+1)
	put(ctx, t, js, "s.4", 4*each, 1)
	awaitMessages(ctx, t, nodes, 2*each+1)
	crashed := crash(ctx, t, configs[0].Dir)
	stopAll(nodes)

	for _, emptied := range []string{"3.blk", "5.blk"} {
		if _, err := os.Stat(filepath.Join(crashed, jetStreamDir, account, "streams/S/msgs", emptied)); err == nil {
			t.Fatal("NATS has not removed", emptied)
		}
	}

	fault := func(dir string) error {
		streams, groups, err := disk.Scan(filepath.Join(dir, jetStreamDir))
		ok(t, err)
		return (&embedded{folder: &folder{dir: dir}}).replicaFault(streams, groups)
	}
	for _, c := range []struct{ name, dir, file string }{
		{"its first block", stopped, "1.blk"},
		{"a middle block", stopped, "2.blk"},
		{"a middle block after a crash", crashed, "7.blk"},
	} {
		if err := fault(c.dir); err != nil {
			t.Fatalf("with all its files: %v", err)
		}
		path := filepath.Join(c.dir, jetStreamDir, account, "streams/S/msgs", c.file)
		block := must(os.ReadFile(path))
		for how, spoil := range map[string]func() error{
			"removed": func() error { return disk.Remove(path) },
			"emptied": func() error { return os.WriteFile(path, nil, 0o600) },
		} {
			ok(t, spoil())
			if err := fault(c.dir); err == nil || !strings.Contains(err.Error(), "lacks records") {
				t.Errorf("with %s %s: %v", c.name, how, err)
			}
		}
		ok(t, os.WriteFile(path, block, 0o600))
	}
}

func TestALoneNodeRefusesAFolderThatLacksAFile(t *testing.T) {
	t.Parallel()
	ctx, cfg := deadline(t), Config{Name: "a", Dir: t.TempDir()}
	n := startAll(ctx, t, cfg)[0]
	js := must(jetstream.New(must(n.Dial())))
	retried(ctx, t, func(ctx context.Context) error {
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}, MaxBytes: 31 << 20})
		return err
	})
	for i := range 4 { // each fills a block
		put(ctx, t, js, fmt.Sprint("s.", i+1), i, 3<<20)
	}
	n.stop()

	// What NATS itself removes is not missed, even after a crash.
	n = startAll(ctx, t, cfg)[0]
	retried(ctx, t, func(ctx context.Context) error {
		return journal.CallJetStream(ctx, n.Conn(), "STREAM.PURGE.S", jetstream.StreamPurgeRequest{Subject: "s.2"}, nil)
	})
	cfg.Dir = crash(ctx, t, cfg.Dir)
	n.stop()
	startAll(ctx, t, cfg)[0].stop()

	ok(t, os.Remove(filepath.Join(cfg.Dir, jetStreamDir, account, "streams/S/msgs/3.blk")))
	n = join(t, cfg)
	if err := n.start(ctx, t, cfg); err == nil || !strings.Contains(err.Error(), "S/msgs/3.blk is missing") {
		t.Fatalf("the start gives %v", err)
	}
	n.stop()
	ok(t, os.Remove(filepath.Join(cfg.Dir, blocksFile)))
	awaitMessages(ctx, t, startAll(ctx, t, cfg), 2)
}
