package tests

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/store/disk"
)

func TestLostKeyEventsArePublishedAgainFromTheJournal(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.run(func(r *rig) {
		for _, id := range []string{"running", "closed"} {
			r.create(id, "relay", quick)
			r.say(id, "a")
		}
	})
	restore := f.backUp(schema.EventStream)
	all := []string{"running", "closed", "new-running", "new-closed"}
	f.run(func(r *rig) {
		for _, id := range all[2:] {
			r.create(id, "relay", quick)
			r.say(id, "a")
		}
		for _, id := range all {
			r.say(id, "b")
			r.say(id, "c")
		}
		for _, id := range []string{"closed", "new-closed"} {
			r.end(id)
			r.history(id)
		}
		succeed(t, r.nodes[0].Drain(r.ctx)) // which writes checkpoints that call the events published
	})
	restore()
	f.run(func(r *rig) {
		r.say("running", "c") // it comes without waiting for a later one
		for _, id := range all {
			r.end(id)
			if got := r.story(id); got != "a b c "+protocol.EndBackend {
				t.Errorf("%s has the events: %s", id, got)
			}
		}
	})
}

func TestAJournalThatIsOlderThanTheEventsDecidesNothingAgain(t *testing.T) {
	t.Parallel()
	f, ids := newFolder(t), neighbours("ahead", 3)
	ahead, over, unborn, quiet := ids[0], ids[1], ids[2], ids[3]
	f.run(func(r *rig) {
		for _, id := range []string{ahead, over, quiet} {
			r.create(id, "relay", quick)
			r.say(id, "a")
		}
	})
	restore := f.backUp(journalOf(ahead))
	f.run(func(r *rig) {
		r.create(unborn, "relay", quick)
		for _, id := range []string{ahead, over, unborn} {
			r.say(id, "b")
		}
		r.end(over)
		r.history(over)
	})
	restore()
	f.refuses(journalOf(ahead), "is older than the rest of the store", "positions.json")

	// An outside NATS, or a folder of 0.1.0, has no such file either.
	succeed(t, os.Remove(filepath.Join(f.dir, "positions.json")))
	f.run(func(r *rig) {
		r.say(quiet, "b")
		r.end(quiet)
		for id, want := range map[string]string{ahead: "a b journal", unborn: "b journal", over: "a b " + protocol.EndBackend, quiet: "a b " + protocol.EndBackend} {
			r.await("the end of "+id, func() bool { return r.get(id).Status == "ended" })
			r.refused(r.request("match.command", "%s", commandBody(id, "again", "b")), "ended", "")
			if got := r.story(id); got != want {
				t.Errorf("%s has the events %q, and not %q", id, got, want)
			}
		}
		if m := r.get(over); m.Reason != protocol.EndBackend {
			t.Errorf("the match that had ended is now %s", text(m))
		}
	})
}

func TestAJournalFileThatIsCutShortIsRefused(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.run(func(r *rig) {
		r.create("m", "relay", quick)
		r.say("m", "a")
	})
	block := filepath.Join(f.stream(journalOf("m")), "msgs/1.blk")
	whole := must(os.ReadFile(block))
	succeed(t, os.Truncate(block, int64(len(whole)/2)))
	f.refuses(journalOf("m"), "is older than the rest of the store")

	// A write that a power cut has interrupted was never acknowledged, and is no damage.
	succeed(t, os.WriteFile(block, append(whole, whole[:40]...), 0o600))
	f.run(func(r *rig) { r.say("m", "b") })
	if _, err := os.Stat(filepath.Join(f.dir, "damaged")); err == nil {
		t.Error("a file has been set aside")
	}
}

// 0.1.0 had NATS delete by age, which it does while it opens a stream, before its settings can be changed.
func TestAFolderOf010OutlivesItsRetention(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.run(func(r *rig) {
		r.create("m", "relay", quick)
		r.say("m", "a")
	})
	streams, _, err := disk.Scan(filepath.Join(f.dir, "jetstream"))
	succeed(t, err)
	for _, s := range streams {
		succeed(t, s.Reconfigure(func(c *server.StreamConfig) bool {
			c.MaxAge, c.Duplicates, c.Metadata = 100*time.Millisecond, 0, map[string]string{"tickmesh.format": "1"}
			return true
		}))
	}
	time.Sleep(100 * time.Millisecond)
	f.run(func(r *rig) {
		r.say("m", "b")
		r.end("m")
		if got := r.story("m"); got != "a b "+protocol.EndBackend {
			t.Errorf("its events are: %s", got)
		}
	})
}
