package actors

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// watchLasts is how long a zone serves a Watch. It outlasts two that are lost.
const watchLasts = 3*renewWatchEvery + renewWatchEvery/2

// watchers is the part of a zone that sends its frames straight to the other nodes that have asked for them.
type watchers struct {
	lane  *bus.Lane
	self  string
	nodes []watcher

	// Buffers, so that a frame allocates nothing.
	batch *pb.FrameBatch // it has only the entry
	entry *pb.BatchedFrame
}

type watcher struct {
	node, subject string
	entities      bool
	until         time.Duration
}

func newWatchers(env *Env, key string) watchers {
	entry := &pb.BatchedFrame{Zone: key}
	return watchers{lane: env.batches, self: env.Self, entry: entry, batch: &pb.FrameBatch{Frames: []*pb.BatchedFrame{entry}}}
}

func (w *watchers) add(now time.Duration, m *pb.Watch) {
	if _, _, ok := membership.ParseAddress(m.Node); !ok { // it becomes part of a subject
		return
	}
	i := slices.IndexFunc(w.nodes, func(n watcher) bool { return n.node == m.Node })
	if i < 0 {
		i, w.nodes = len(w.nodes), append(w.nodes, watcher{node: m.Node, subject: batchSubject(m.Node, inboxOf(w.self))})
	}
	w.nodes[i].entities, w.nodes[i].until = m.Entities, now+watchLasts
}

// review drops the watches that have lapsed, and reports whether any other needs the entities.
func (w *watchers) review(now time.Duration) (entities bool) {
	w.nodes = slices.DeleteFunc(w.nodes, func(n watcher) bool { return n.until < now })
	return slices.ContainsFunc(w.nodes, func(n watcher) bool { return n.entities })
}

// send queues a frame for each node, where it joins those of the other zones that tick in this burst.
func (w *watchers) send(f *pb.Frame, nextTick time.Duration) {
	if len(w.nodes) > 0 {
		w.entry.Frame, w.entry.Sent, w.entry.NextTick = protocol.Marshal(w.entry.Frame[:0], f), f.Published, nextTick.Microseconds()
		w.publish()
	}
}

// stop has the nodes listen for the zone's next owner.
func (w *watchers) stop(now time.Duration) {
	w.entry.Frame, w.entry.Sent, w.entry.NextTick = nil, now.Microseconds(), 0
	w.publish()
}

func (w *watchers) publish() {
	for _, n := range w.nodes {
		w.lane.Publish(n.subject, w.batch)
	}
}
