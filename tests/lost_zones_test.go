package tests

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// endsAs checks what a match's player and its backend are told of its end.
func (r *rig) endsAs(id string, p *player, reason, detail string) {
	r.Helper()
	told := r.next(p)
	for told.Kind != "ended" {
		told = r.next(p)
	}
	r.leaves(p, client.Ended)
	events := r.history(id)
	if last := events[len(events)-1]; told.Reason != reason || last.Reason != reason || !strings.Contains(last.Detail, detail) {
		r.Errorf("the player is told %+v, and the backend %+v", told, last.Event)
	}
}

func TestAMatchWhoseZoneFindsNoNodeEndsAsFull(t *testing.T) {
	t.Parallel()
	r, began := startCluster(t, 1, node.Config{MaxMatches: 1}, doorsGame), time.Now()
	r.create("m", "doors", `"zones": [{"name": "hall"}]`)
	r.endsAs("m", r.enter("m", "ann", "main"), "full", "zone hall could not be made")
	if time.Since(began) < 29*time.Second {
		t.Errorf("30 tries have taken %v", time.Since(began))
	}
	r.create("next", "relay", quick) // the room is free again
}

func TestAZoneWhoseJournalIsPurgedEndsItsMatch(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{}, doorsGame)
	r.create("neighbour", "relay", quick)
	r.create("m", "doors", `"zones": [{"name": "hall"}]`)
	ann := r.enter("m", "ann", "main")
	r.enter("m", "bob", "hall")

	shard := schema.Shard(protocol.ZoneKey("m", "hall"))
	subject := fmt.Sprintf("tickmesh.journal.%d.zone.m.hall", shard)
	stream := must(must(jetstream.New(r.conn)).Stream(r.ctx, schema.StreamName(shard)))
	must(stream.GetLastMsgForSubject(r.ctx, subject))
	if err := stream.Purge(r.ctx, jetstream.WithPurgeSubject(subject)); err != nil {
		t.Fatal(err)
	}
	r.endsAs("m", ann, "journal", "zone hall is gone")
	if m, err := stream.GetLastMsgForSubject(r.ctx, subject); err == nil {
		t.Errorf("the zone was made again, with record %d", m.Sequence)
	}
	r.ticks("neighbour")
}
