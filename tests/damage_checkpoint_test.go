package tests

import (
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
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
		history := must(store.Load(r.ctx, schema.ZoneID{Match: id, Zone: protocol.MainZone}))
		writer := must(journalwriter.Claim(r.ctx, store, history, history.Owner, must(master.ReadState(nil, history.Records)).Claim()))
		var record pb.Record
		if err := record.UnmarshalVT(history.Records[0]); err != nil {
			t.Fatal(err)
		}
		spoil(record.Checkpoint)
		if err := writer.Append(r.ctx, protocol.Marshal(nil, &record), schema.Checkpoint); err != nil {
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
		if m := r.create(id, "arena", keyed("again")); m.Status == "ended" {
			t.Errorf("the next match with the id %s is %+v", id, m)
		}
	}
	r.ticks("sound")
}
