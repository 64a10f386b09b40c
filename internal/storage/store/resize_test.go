package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/store/layout"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// A resizing is a cluster in three failure domains. Its last node asks for the changes, and writes journals meanwhile.
type resizing struct {
	*testing.T
	ctx      context.Context
	configs  []Config
	nodes    []*node
	operator *node

	writing     context.Context
	stopWriting func()
	writers     sync.WaitGroup
	written     map[schema.ZoneID]*uint64
}

func newResizing(t *testing.T, more ...string) *resizing {
	t.Parallel()
	r := &resizing{T: t, ctx: deadline(t), configs: three(t, secret.New()), written: map[schema.ZoneID]*uint64{}}
	r.nodes = startAll(r.ctx, t, r.configs...)
	for _, name := range more {
		cfg := Config{Name: name, Dir: t.TempDir(), Expect: 3, Secret: r.configs[0].Secret}
		n := join(t, cfg, r.nodes[0])
		ok(t, n.start(r.ctx, t, cfg))
		r.nodes, r.configs = append(r.nodes, n), append(r.configs, cfg)
	}
	r.operator = r.nodes[len(r.nodes)-1]
	for i := range r.nodes {
		r.serve(i, resizeRevision)
	}
	r.writing, r.stopWriting = context.WithCancel(r.ctx)
	t.Cleanup(r.writers.Wait)
	return r
}

func (r *resizing) serve(i, revision int) {
	r.nodes[i].cluster.Update(func(m *membership.Member) {
		m.Status, m.Revision, m.UDP, m.Zone = membership.Ready, revision, "udp", []string{"x", "y", "z"}[i%3]
	})
}

func (r *resizing) resize(c layout.Change) (err error) {
	ok(r, until(r.ctx, func() error {
		err = r.operator.Resize(r.ctx, r.operator.journal, c)
		if why, refused := errors.AsType[Refusal](err); refused && why.Code != "unavailable" && !strings.Contains(why.Reason, "is away") {
			return nil
		}
		return err
	}))
	return err
}

func (r *resizing) settled(want ...string) (s layout.Status) {
	r.Helper()
	ok(r, until(r.ctx, func() (err error) {
		if s, err = r.operator.Status(r.ctx); err == nil && (!s.Settled || !slices.Equal((&layout.Layout{Nodes: s.Nodes}).Names(), want)) {
			err = fmt.Errorf("%+v", s)
		}
		return err
	}))
	return s
}

func (r *resizing) hasLeft(n *node) {
	eventually(r.ctx, r, n.cfg.Name+" has no replica", func() bool { return !n.Holds() && !n.embedded.folder.has(jetStreamDir) })
	ok(r, n.Fault())
}

func (r *resizing) write(id schema.ZoneID) {
	w, count := must(journalwriter.Create(r.ctx, r.operator.journal, id, "writer", nil)), new(uint64)
	r.written[id] = count
	r.writers.Go(func() {
		for ; r.writing.Err() == nil; time.Sleep(50 * time.Millisecond) { // paces the load
			if err := w.Append(r.ctx, nil, schema.Ticks); err != nil {
				r.Error(err)
				return
			}
			*count++
		}
	})
}

func (r *resizing) checkWritten() {
	r.stopWriting()
	r.writers.Wait()
	for id, count := range r.written {
		eventually(r.ctx, r, "the journal has every record", func() bool { return must(r.operator.journal.Load(r.ctx, id.Home())).Last.Index == *count })
	}
}

func TestAStoreNodeIsReplaced(t *testing.T) {
	r := newResizing(t, "d")
	r.serve(1, resizeRevision-1)
	eventually(r.ctx, t, "it is known to be older", func() bool {
		return r.operator.cluster.Any(func(m *membership.Member) bool { return m.Revision == resizeRevision-1 })
	})
	if err := r.resize(layout.Change{Streams: 4}); err == nil || !strings.Contains(err.Error(), "older version") {
		t.Fatal(err)
	}
	r.serve(1, resizeRevision)
	eventually(r.ctx, t, "all are upgraded", func() bool { return checkRevisions(r.operator.cluster.Members(), nil) == nil })
	for want, c := range map[string]layout.Change{"cannot be lowered": {Streams: 2}, "needs from 3": {Remove: []string{"a"}},
		"start it first": {Add: []string{"nobody"}}, "no node": {Remove: []string{"nobody"}}, "raise --max-store": {Streams: 256}} {
		if err := r.resize(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
	r.write(schema.ZoneID{Match: "before", Zone: "z"})
	ok(t, r.resize(layout.Change{Add: []string{"d"}, Remove: []string{"a"}, Streams: 4}))
	r.write(schema.ZoneID{Match: "during", Zone: "z", Added: 3})
	for _, stream := range r.settled("b", "c", "d").Streams {
		if !slices.Equal(stream.Nodes, []string{"b", "c", "d"}) {
			t.Errorf("%s is on %v", stream.Name, stream.Nodes)
		}
	}
	r.hasLeft(r.nodes[0])
	r.checkWritten()
}

func TestADeadNodeIsRemovedOnlyBesideTwoReplicas(t *testing.T) {
	for want, lag := range map[bool]uint64{true: 0, false: 1000} {
		info := &server.StreamInfo{Cluster: &server.ClusterInfo{Leader: "a", Replicas: []*server.PeerInfo{
			{Name: "b", Peer: peerID("b"), Lag: lag, Active: time.Millisecond}, {Peer: peerID("dead"), Offline: true}}}}
		a := arrangement{streams: map[string]placed{"s": place(info, []string{"a", "b", "dead"})}}
		if !a.involved("dead") || a.dispensable("dead") != want {
			t.Errorf("with a lag of %d, it does not say %t", lag, want)
		}
	}
}

func TestTheStoreGrowsToFiveAndShrinks(t *testing.T) {
	needsLong(t)
	r := newResizing(t, "d", "e", "f")
	ctx, nodes := r.ctx, r.nodes
	r.write(schema.ZoneID{Match: "before", Zone: "z"})
	ok(t, r.resize(layout.Change{Add: []string{"d", "e"}}))
	r.write(schema.ZoneID{Match: "during", Zone: "z", Added: 4})
	s := r.settled("a", "b", "c", "d", "e")
	for _, stream := range s.Streams {
		domains := map[byte]bool{}
		for _, name := range stream.Nodes {
			domains[(name[0]-'a')%3] = true
		}
		if len(domains) != 3 || s.Journals != 5 {
			t.Errorf("%s, of %d journal streams, is on %v", stream.Name, s.Journals, stream.Nodes)
		}
	}
	for _, n := range nodes[:5] {
		eventually(ctx, t, "each leads its own shard", func() bool { m := n.cluster.Self(); return len(m.Kept) == 1 && slices.Equal(m.Leads, m.Kept) })
	}

	// One founder leaves while it runs, and one after its death.
	nodes[1].stop()
	ok(t, r.resize(layout.Change{Remove: []string{"a", "b"}}))
	r.settled("c", "d", "e")
	r.hasLeft(nodes[0])
	nodes[1] = join(t, r.configs[1], r.operator)
	ok(t, nodes[1].start(ctx, t, r.configs[1]))
	eventually(ctx, t, "b learns that it has been removed", func() bool { return nodes[1].Settle(ctx) == nil && !nodes[1].Holds() })
	r.serve(1, resizeRevision)
	ok(t, r.resize(layout.Change{Add: []string{"a"}, Remove: []string{"d"}}))
	r.settled("a", "c", "e")
	r.checkWritten()

	// All stop. An added node and a founder that has left come back with empty folders.
	for _, n := range nodes {
		n.stop()
	}
	r.configs[1].Dir, r.configs[4].Dir = t.TempDir(), t.TempDir()
	r.nodes = startAll(ctx, t, r.configs...)
	r.operator = r.nodes[5]
	for i := range r.nodes {
		r.serve(i, resizeRevision)
	}
	eventually(ctx, t, "e has its replicas again", func() bool {
		return r.nodes[4].Holds() && !slices.ContainsFunc(r.settled("a", "c", "e").Streams, func(s layout.StreamStatus) bool { return len(s.Behind) > 0 })
	})
	r.hasLeft(r.nodes[1])
	r.checkWritten()
}

func FuzzLayout(f *testing.F) {
	f.Add([]byte(`{"nodes":[{"name":"a","zone":"x"},{"name":"b"},{"name":"c"}],"leaving":["d"],"streams":{"s":["a","a","d"]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if l, err := parseLayout(data); err == nil && !l.Plan(l.Nodes, nil, []string{"s", "t"}).Valid() {
			t.Fatalf("%s cannot be planned", data)
		}
	})
}
