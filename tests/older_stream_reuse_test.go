package tests

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// stories returns the key events of the matches that have had an id, once the one with a nonce has ended.
// A bar stands where the nonce changes.
func (r *rig) stories(id, nonce string) string {
	r.Helper()
	stream := must(must(jetstream.New(r.conn)).Stream(r.ctx, schema.EventStream))
	r.await("the end of "+id+" to be in the stream", func() bool {
		m, err := stream.GetLastMsgForSubject(r.ctx, "tickmesh.event."+id+".ended")
		return err == nil && m.Header.Get("Tickmesh-Nonce") == nonce
	})
	var parts []string
	for seq, previous := uint64(1), ""; ; {
		m, err := stream.GetMsg(r.ctx, seq, jetstream.WithGetMsgSubject("tickmesh.event."+id+".*"))
		if err != nil {
			return strings.Join(parts, " ")
		}
		if previous != "" && previous != m.Header.Get("Tickmesh-Nonce") {
			parts = append(parts, "|")
		}
		e := parse[api.Event](r, &nats.Msg{Data: m.Data})
		parts, seq, previous = append(parts, string(e.Data)+e.Reason), m.Sequence+1, m.Header.Get("Tickmesh-Nonce")
	}
}

func TestLostKeyEventsOfAReusedIDArePublishedAgain(t *testing.T) {
	t.Parallel()
	f, nonces := newFolder(t), map[string]string{}
	begin := func(r *rig, id, key string) {
		nonces[id] = r.create(id, "relay", keyed(key)).Nonce
		r.say(id, key)
	}
	f.run(func(r *rig) {
		for _, id := range []string{"second-lost", "both-lost", "running"} {
			begin(r, id, "1")
		}
		r.end("second-lost")
		r.stories("second-lost", nonces["second-lost"])
	})
	restore := f.backUp(schema.EventStream)
	all := []string{"second-lost", "both-lost", "running", "all-lost"}
	f.run(func(r *rig) {
		begin(r, "all-lost", "1")
		for _, id := range all {
			r.end(id)
			begin(r, id, "2")
			r.end(id)
			begin(r, id, "3")
			if id != "running" {
				r.end(id)
				r.stories(id, nonces[id])
			}
		}
		succeed(t, r.nodes[0].Drain(r.ctx))
	})
	restore()
	for range 2 { // the second start finds nothing to do
		f.run(func(r *rig) {
			r.end("running")
			for _, id := range all {
				if got := r.stories(id, nonces[id]); got != "1 backend | 2 backend | 3 backend" {
					t.Errorf("%s has the events: %s", id, got)
				}
			}
		})
	}
}

func TestADamagedMatchDoesNotTakeTheEndOfAnEarlierOne(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	var first api.Match
	f.run(func(r *rig) {
		first = r.create("room", "relay", keyed("1"))
		r.end("room")
		r.create("room", "relay", `"key": "2"`)
		r.request("match.join", `{"id": "room", "player": "ann"}`)
	})
	// The second match's settings are only in its first checkpoint, which follows the note of the first match.
	edit(t, filepath.Join(f.stream(journalOf("room")), "msgs/1.blk"), func(block []byte) []byte {
		note := strings.Index(string(block), ".earlier.room.")
		return slices.Concat(block[:note], flipAt("relay", 0)(block[note:]))
	})
	f.run(func(r *rig) {
		r.await("the end", func() bool { return r.get("room").Status == "ended" })
		if m := r.get("room"); m.Reason != "journal" || m.Nonce == first.Nonce {
			t.Fatalf("the second match is %s", text(m))
		}
		if got := r.stories("room", "0"); got != "backend | journal" {
			t.Errorf("the events are: %s", got)
		}
	})
}

// The node runs on meanwhile, as it does when an outside NATS comes back with an older stream.
func TestARunningMatchPublishesItsLostKeyEventsAgain(t *testing.T) {
	t.Parallel()
	newFolder(t).run(func(r *rig) {
		stream := must(must(jetstream.New(r.conn)).Stream(r.ctx, schema.EventStream))
		r.create("older", "relay", quick) // so that the stream's start stays, and retention cannot be the reason
		r.say("older", "a")
		for id, lost := range map[string]int{"some": 1, "all": 2} {
			r.create(id, "relay", quick)
			r.say(id, "a")
			r.say(id, "b")
			for range lost {
				succeed(t, stream.DeleteMsg(r.ctx, must(stream.GetLastMsgForSubject(r.ctx, "tickmesh.event."+id+".*")).Sequence))
			}
			r.say(id, "c")
			if got := r.stories(id, r.end(id).Nonce); got != "a b c backend" {
				t.Errorf("%s has the events: %s", id, got)
			}
		}
	})
}
