package tests

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/journal"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// These checkpoints have good checksums, as they would if a node's memory or a game's encoding were at fault.
func TestADamagedCheckpointCostsOnlyItsMatch(t *testing.T) {
	t.Parallel()
	spoilers := map[string]func(*pb.Checkpoint){
		"cut-short":   func(c *pb.Checkpoint) { c.Snapshot = c.Snapshot[:len(c.Snapshot)/2] },
		"no-snapshot": func(c *pb.Checkpoint) { c.Snapshot = nil },
		"wrong-hash":  func(c *pb.Checkpoint) { c.Hash++ },
		"no-settings": func(c *pb.Checkpoint) { c.Spec = nil },
		"wrong-mode":  func(c *pb.Checkpoint) { c.Spec.Mode = "sideways" },
	}
	config := node.Config{Data: t.TempDir()}
	first := startNode(t, config)
	r := newRig(t, dial(t, first.NATSURL()), first)
	r.create("sound", "arena", quick)
	for id := range spoilers {
		r.create(id, "arena", quick)
		r.ticks(id)
	}
	if err := first.Drain(r.ctx); err != nil {
		t.Fatal(err)
	}
	store := must(journal.Open(r.ctx, r.conn, journal.Config{}))
	for id, spoil := range spoilers {
		history := must(store.Load(r.ctx, journal.ZoneID{Match: id, Zone: protocol.MainZone}))
		writer := must(store.Claim(r.ctx, history, history.Owner, must(master.ReadPast(nil, history.Records)).Claim()))
		var record pb.Record
		if err := record.UnmarshalVT(history.Records[0]); err != nil {
			t.Fatal(err)
		}
		spoil(record.Checkpoint)
		if err := writer.Append(r.ctx, protocol.Marshal(nil, &record), journal.Checkpoint); err != nil {
			t.Fatal(err)
		}
	}
	_ = first.Close()

	second := startNode(t, config)
	r = newRig(t, dial(t, second.NATSURL()), second)
	for id := range spoilers {
		events := r.history(id)
		if end := events[len(events)-1]; end.Reason != "journal" || !strings.Contains(end.Detail, "its journal cannot be followed: ") {
			t.Errorf("%s ends with %+v", id, end.Event)
		} else {
			t.Logf("%s: %s", id, end.Detail)
		}
	}
	r.ticks("sound")
}

// The matches share a journal stream, and so a file, in which one byte of one's record turns bad.
// NATS has stopped in good order: after a crash it would cut the file off at that record.
func TestABadByteOnTheDiskCostsOnlyItsMatch(t *testing.T) {
	t.Parallel()
	ids := []string{"struck"}
	for id := "sound"; len(ids) < 3; id += "x" {
		if journal.Shard(id) == journal.Shard(ids[0]) {
			ids = append(ids, id)
		}
	}
	config := node.Config{Data: t.TempDir()}
	first := startNode(t, config)
	r := newRig(t, dial(t, first.NATSURL()), first)
	ticks := map[string]uint32{}
	// The one to be struck is made last: a checkpoint after its bad record, due in 10 s, would spare it.
	for _, id := range slices.Backward(ids) {
		r.create(id, "relay", quick)
		ticks[id] = r.command(id, "k", "a command of "+id+".")
		r.ticks(id)
	}
	_ = first.Close()
	flipped := 0
	err := filepath.WalkDir(config.Data, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.Contains(path, journal.StreamName(journal.Shard(ids[0]))) || filepath.Ext(path) != ".blk" {
			return err
		}
		data, err := os.ReadFile(path)
		if at := bytes.Index(data, []byte("a command of struck.")); at >= 0 {
			data[at] ^= 1
			flipped++
		}
		return errors.Join(err, os.WriteFile(path, data, 0o600))
	})
	if err != nil || flipped != 1 {
		t.Fatalf("%d bytes were changed: %v", flipped, err)
	}

	second := startNode(t, config)
	r = newRig(t, dial(t, second.NATSURL()), second)
	for _, id := range ids[1:] {
		if again, after := r.command(id, "k", ""), r.command(id, "l", "after"); again != ticks[id] || after <= again {
			t.Errorf("in %s the command of tick %d is now in %d, and the next in %d", id, ticks[id], again, after)
		}
	}
	events := r.history("struck")
	if end := events[len(events)-1]; end.Reason != "journal" || !strings.Contains(end.Detail, "damaged") {
		t.Errorf("it ends with %+v", end.Event)
	}
}
