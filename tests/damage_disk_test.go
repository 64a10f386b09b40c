package tests

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// setAside reports whether a data folder has kept a file with this content.
func setAside(data, pattern string, content []byte) bool {
	return slices.ContainsFunc(must(filepath.Glob(filepath.Join(data, "damaged/*", pattern))), func(path string) bool {
		return bytes.Equal(must(os.ReadFile(path)), content)
	})
}

func TestABadByteOnTheDiskCostsOnlyItsMatch(t *testing.T) {
	t.Parallel()
	const command = "a command of struck."
	subject := fmt.Sprintf("tickmesh.journal.%d.zone.struck.main", schema.Shard("struck"))
	// start finds the record of the command. Its subject comes 22 bytes in.
	start := func(block []byte) int {
		return bytes.LastIndex(block[:bytes.Index(block, []byte(command))], []byte(subject)) - 22
	}
	flip := func(offset int) func([]byte) []byte {
		return func(block []byte) []byte {
			block[start(block)+offset] ^= 1
			return block
		}
	}
	// withoutLater leaves the command's record as its match's last, as if the node had died before the next.
	withoutLater := func(spoil func([]byte) []byte) func([]byte) []byte {
		return func(block []byte) (kept []byte) {
			for at, from := 0, start(block); at < len(block); {
				record := block[at : at+int(block[at])+int(block[at+1])<<8]
				if at <= from || !bytes.Contains(record, []byte(subject)) {
					kept = append(kept, record...)
				}
				at += len(record)
			}
			return spoil(kept)
		}
	}
	for name, spoil := range map[string]func([]byte) []byte{
		"in the data":                  flipAt(command, 0),
		"in the length":                flip(2),
		"in its match's last record":   withoutLater(flipAt(command, 0)),
		"in the last record's subject": withoutLater(flip(22 + strings.Index(subject, "struck"))),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, ids, ticks := newFolder(t), neighbours("struck", 2), map[string]uint32{}
			f.run(func(r *rig) {
				// The one to be struck is made last, and falls silent first: a checkpoint after its bad record would spare it.
				for _, id := range slices.Backward(ids) {
					r.create(id, "relay", quick)
				}
				r.say("struck", command)
				for _, id := range ids[1:] {
					ticks[id] = r.say(id, "after it")
				}
			})
			succeed(t, os.RemoveAll(filepath.Join(f.dir, "positions.json"))) // withoutLater may take the file's last record
			spoilt := edit(t, filepath.Join(f.stream(journalOf("struck")), "msgs/1.blk"), spoil)
			f.run(func(r *rig) {
				mustMention(t, f.log.String(), "set aside", "ending=[struck]")
				if !setAside(f.dir, "*1.blk", spoilt) {
					t.Error("the file has not been set aside whole")
				}
				for _, id := range ids[1:] {
					if again, next := r.command(id, "after it", "after it"), r.say(id, "next"); again != ticks[id] || next <= again {
						t.Errorf("in %s the command of tick %d is now in %d, and the next in %d", id, ticks[id], again, next)
					}
				}
				if got := r.story("struck"); got != command+" journal" {
					t.Errorf("its events are: %s", got)
				}
				r.refused(r.request("match.command", "%s", commandBody("struck", command, command)), "ended", "")
			})
			f.run(func(r *rig) { r.say(ids[1], "after another start") })
		})
	}
}

func TestABadByteInTheEventsOrTheSettingsEndsNoMatch(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.run(func(r *rig) {
		for _, id := range []string{"struck", "sound"} {
			r.create(id, "relay", quick)
			r.say(id, id)
		}
		succeed(t, r.nodes[0].Drain(r.ctx))
	})
	edit(t, filepath.Join(f.stream(schema.EventStream), "msgs/1.blk"), flipAt(text([]byte("struck")), 1))
	settings := edit(t, filepath.Join(f.stream(journalOf("sound")), "meta.inf"), flipAt("subjects", 0))
	f.run(func(r *rig) {
		mustMention(t, f.log.String(), "cost a key event", "match=struck")
		if !setAside(f.dir, "*meta.inf", settings) {
			t.Error("the settings have not been set aside")
		}
		for _, id := range []string{"struck", "sound"} {
			r.say(id, "later")
			r.end(id)
			if got := r.story(id); !strings.HasPrefix(got, id+" later ") {
				t.Errorf("%s has the events: %s", id, got)
			}
		}
	})
}

// Only a and b have the second command. If a came back without it, c's vote would make it the leader over b.
func TestADamagedReplicaDoesNotOverwriteTheGoodOnes(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func([]byte) []byte{
		"a bad byte": flipAt("the second", 0),
		"cut short":  func(log []byte) []byte { return log[:bytes.Index(log, []byte("the second"))] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var log testkit.Buffer
			var join []string
			configs, nodes := make([]node.Config, 3), make([]*node.Node, 3)
			for i := range configs {
				configs[i] = node.Config{Name: string(rune('a' + i)), Data: t.TempDir(), Expect: 3, GossipPort: testkit.FreePort(t),
					Log: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))}
				join = append(join, fmt.Sprint("127.0.0.1:", configs[i].GossipPort))
			}
			ctx, cancel := context.WithTimeout(t.Context(), 2*testkit.Patience)
			var starts sync.WaitGroup
			start := func(i int) {
				starts.Go(func() {
					var err error
					configs[i].Join = join
					if nodes[i], err = node.Start(ctx, node.Throwaway(configs[i]), games); err != nil {
						t.Error(err)
					}
				})
			}
			t.Cleanup(func() {
				cancel()
				starts.Wait()
				for _, n := range slices.DeleteFunc(nodes, func(n *node.Node) bool { return n == nil }) {
					_ = n.Close()
				}
				if t.Failed() {
					t.Log(log.String())
				}
			})
			backend := func() *rig {
				starts.Wait()
				if t.Failed() {
					t.FailNow()
				}
				return newRig(t, dial(t, nodes[1].NATSURL()))
			}
			for i := range nodes {
				start(i)
			}
			r := backend()
			r.create("m", "relay", quick)
			r.say("m", "the first")
			_ = nodes[2].Close()
			tick := r.say("m", "the second")
			r.ticks("m")
			r.ticks("m")
			// A copy of a running node's folder is what a crash leaves. A stop would fold the Raft logs into snapshots.
			crashed := filepath.Join(t.TempDir(), "a")
			succeed(t, os.CopyFS(crashed, os.DirFS(configs[0].Data)))
			_, _ = nodes[0].Close(), nodes[1].Close()
			configs[0].Data = crashed
			dropIndexes(t, crashed)
			var spoilt [][]byte
			for _, path := range must(filepath.Glob(filepath.Join(crashed, "jetstream/*/_js_/*/msgs/*.blk"))) {
				if bytes.Contains(must(os.ReadFile(path)), []byte("the second")) {
					spoilt = append(spoilt, edit(t, path, spoil))
				}
			}
			if len(spoilt) != 1 {
				t.Fatalf("%d Raft logs have the command", len(spoilt))
			}

			start(0)
			start(2)
			testkit.Await(t, "a to wait", func() bool { return strings.Contains(log.String(), "waits until both other store nodes are ready") })
			start(1)
			r = backend()
			if !setAside(crashed, "jetstream/*/_js_/*/msgs/*.blk", spoilt[0]) {
				t.Error("the replica has not been set aside whole")
			}
			// The new replica makes a majority with b's.
			_ = nodes[2].Close()
			if again := r.command("m", "the second", "the second"); again != tick {
				t.Errorf("the command of tick %d is now in %d", tick, again)
			}
			r.end("m")
			if got := r.story("m"); !strings.HasPrefix(got, "the first the second ") {
				t.Errorf("its events are: %s", got)
			}
		})
	}
}
