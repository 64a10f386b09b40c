package tests

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// A folder is a lone node's data, which a test changes between the node's runs.
type folder struct {
	*testing.T
	dir string
	log testkit.Buffer
}

func newFolder(t *testing.T) *folder {
	f := &folder{T: t, dir: t.TempDir()}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(f.log.String())
		}
	})
	return f
}

func (f *folder) config() node.Config {
	return node.Config{Name: "n1", Data: f.dir, Log: slog.New(slog.NewTextHandler(&f.log, &slog.HandlerOptions{Level: slog.LevelWarn}))}
}

// run starts the node for one part of a test. It stops as in a crash, which leaves NATS no index that it can trust.
func (f *folder) run(part func(r *rig)) {
	f.Helper()
	n := startNode(f.T, f.config())
	part(newRig(f.T, dial(f.T, n.NATSURL()), n))
	_ = n.Close()
	dropIndexes(f.T, f.dir)
	if f.Failed() {
		f.FailNow()
	}
}

func dropIndexes(t *testing.T, data string) {
	for _, index := range must(filepath.Glob(filepath.Join(data, "jetstream/*/*/*/msgs/index.db"))) {
		succeed(t, os.Remove(index))
	}
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *folder) stream(name string) string {
	return filepath.Join(f.dir, "jetstream/TICKMESH/streams", name)
}

// backUp copies a stream's folder, and returns what puts the copy back.
func (f *folder) backUp(stream string) (restore func()) {
	copied := filepath.Join(f.TempDir(), stream)
	succeed(f.T, os.CopyFS(copied, os.DirFS(f.stream(stream))))
	return func() {
		succeed(f.T, os.RemoveAll(f.stream(stream)))
		succeed(f.T, os.Rename(copied, f.stream(stream)))
	}
}

// refuses checks that the node does not start.
func (f *folder) refuses(mentions ...string) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), testkit.Patience)
	defer cancel()
	n, err := node.Start(ctx, f.config(), games)
	if err == nil {
		_ = n.Close()
		f.Fatal("the node has started")
	}
	mustMention(f.T, err.Error(), mentions...)
}

func mustMention(t *testing.T, text string, mentions ...string) {
	t.Helper()
	for _, mention := range mentions {
		if !strings.Contains(text, mention) {
			t.Errorf("%q is not in: %s", mention, text)
		}
	}
}

// edit changes a file, and returns what it then holds.
func edit(t *testing.T, path string, change func([]byte) []byte) []byte {
	t.Helper()
	data := change(must(os.ReadFile(path)))
	succeed(t, os.WriteFile(path, data, 0o600))
	return data
}

// flipAt changes a bit near the first place where a text stands.
func flipAt(text string, offset int) func([]byte) []byte {
	return func(data []byte) []byte {
		at := bytes.Index(data, []byte(text))
		if at < 0 {
			panic(text + " is not in the file")
		}
		data[at+offset] ^= 1
		return data
	}
}

// neighbours returns ids whose matches share the first one's journal stream, and so a file.
func neighbours(first string, more int) []string {
	ids := []string{first}
	for i := 0; len(ids) <= more; i++ {
		if id := fmt.Sprint("near", i); schema.Shard(id) == schema.Shard(first) {
			ids = append(ids, id)
		}
	}
	return ids
}

func journalOf(id string) string { return schema.StreamName(schema.Shard(id)) }

// story returns a match's key events from the stream: their data, and the reason of its end.
func (r *rig) story(id string) string {
	r.Helper()
	var parts []string
	for _, e := range r.history(id) {
		parts = append(parts, string(e.Data)+e.Reason)
	}
	return strings.Join(parts, " ")
}

// say has a command of relay's become a key event in the stream.
func (r *rig) say(id, data string) (tick uint32) {
	r.Helper()
	tick = r.command(id, data, data)
	r.await("the event of "+data, func() bool {
		reply, err := r.conn.Request("$JS.API.DIRECT.GET.TICKMESH_EVENTS", fmt.Appendf(nil, `{"last_by_subj": "tickmesh.event.%s.*"}`, id), time.Second)
		return err == nil && strings.Contains(string(reply.Data), text([]byte(data)))
	})
	return tick
}
