package actors

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Past these limits frames are lost, which gateways repair.
var (
	// framesToSend of a node's wait for NATS.
	framesToSend = bus.Limit{Messages: 8192, Bytes: 4 * protocol.MaxMessage}
	// framesToReceive wait on one subscription: a zone's own subject, or an inbox for batches.
	framesToReceive = bus.Limit{Messages: 512, Bytes: protocol.MaxMessage}
)

// QueuedFrames counts the frames that wait for NATS.
func (e *Env) QueuedFrames() int { return e.frames.Len() + e.batches.Len() }

// A sharedFrame goes from a zone or the bus to a feed, and on to its peers. The last to be done with it
// puts it back in the pool. One that a peer keeps, or a mailbox refuses, is left to the collector.
type sharedFrame struct {
	message  pb.Frame
	decoded  gateway.DecodedFrame
	encoded  []byte // if it comes from the bus; message then points into it
	hasWorld bool   // a zone of this node has set that of decoded
	holders  atomic.Int32

	batched          bool          // it has come straight from another node
	nextTick, sendBy time.Duration // if not zero, the zone's next tick, and when packets must leave here for it
}

var sharedFrames = sync.Pool{New: func() any { return new(sharedFrame) }}

func newSharedFrame(encoded []byte) *sharedFrame {
	f := sharedFrames.Get().(*sharedFrame)
	f.encoded, f.hasWorld, f.batched, f.nextTick, f.sendBy = encoded, false, false, 0, 0
	f.holders.Store(1)
	return f
}

// SizeVT makes a frame a message that a full mailbox refuses.
func (f *sharedFrame) SizeVT() int { return len(f.encoded) }

// setWorld spares the zone the encoding of its entities, and the feed their decoding.
func (f *sharedFrame) setWorld(w master.World) {
	d := &f.decoded
	d.World, d.Extras, d.Globals, f.hasWorld = append(d.World[:0], w.Entities...), append(d.Extras[:0], w.Extras...), w.Globals, true
}

func (f *sharedFrame) release() {
	if f.holders.Add(-1) > 0 {
		return
	}
	if f.encoded != nil { // events and names that peers still hold point into it too
		f.message, f.encoded = pb.Frame{}, nil
	}
	sharedFrames.Put(f)
}

// feedSubscription is what a feed wants of its zone, if that is on the same node.
type feedSubscription struct {
	feed     *actor.PID // nil if it wants nothing more
	serial   uint64     // higher for a later feed
	entities bool
	encoded  bool // it needs them in the frames too
}

// A framePublisher is the part of a zone that sends its frames: to the node's own feed, to the nodes that
// watch it, and on its subject.
type framePublisher struct {
	lane    *bus.Lane
	subject string
	heard   func() bool // spares the usual match, whose players are all on its own node, the cost of publishing
	local   feedSubscription
	remote  watchers
}

func newFramePublisher(env *Env, key string) framePublisher {
	subject := protocol.StateSubject(protocol.SplitKey(key))
	return framePublisher{lane: env.frames, subject: subject, heard: env.bus.Interest(subject), remote: newWatchers(env, key)}
}

// subscribe ignores a feed that has been replaced, whose last message may come after its successor's first.
func (p *framePublisher) subscribe(s feedSubscription) {
	if s.serial >= p.local.serial {
		p.local = s
	}
}

// watched reports whether anybody beyond this node takes the frames.
func (p *framePublisher) watched() bool { return len(p.remote.nodes) > 0 || p.heard() }

// publish is given the zone's next tick, if its players' packets can wait for that.
func (p *framePublisher) publish(c actor.Context, f *sharedFrame, heard bool, nextTick time.Duration) {
	f.message.Watchable = true
	if heard {
		p.lane.Publish(p.subject, &f.message)
	}
	p.remote.send(&f.message, nextTick)
	if p.local.feed != nil {
		f.holders.Add(1)
		c.Send(p.local.feed, f)
	}
}
