package actors

import (
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// frameInboxes is how many subjects a node takes batches on. Each has a goroutine, and each sender keeps to one.
	frameInboxes = 8
	// sendMargin is the time that a gateway allows itself to wake up and pass its players' packets on, and a zone to take them.
	sendMargin = 1500 * time.Microsecond
	// maxTransit caps a sample, so that one stall does not move the average far.
	maxTransit = 20 * time.Millisecond
	// sendStep rounds the times to send, so that zones which tick together get their packets in one message.
	sendStep = 250 * time.Microsecond
	// maxSenders is more nodes than share an inbox, with those that have restarted.
	maxSenders = 1024
)

func inboxOf(sender string) int { return int(xxhash.Sum64String(sender) % frameInboxes) }

// batchSubject has the node's incarnation, so a process that has started again gets nothing that was meant for the last.
func batchSubject(node string, inbox int) string {
	return fmt.Sprintf("tickmesh.node.frames.%s.%d", node[len(node)-16:], inbox)
}

// openFrameBatches makes the lane for frames that go straight to other nodes, and takes theirs.
func (e *Env) openFrameBatches() (stop func()) {
	e.batches = e.bus.NewLane(bus.LaneConfig{Limit: framesToSend, BatchHeader: protocol.Marshal(nil, &pb.FrameBatch{Node: e.Self}),
		Dropped: func(error) { e.Telemetry.Shed.Inc("frames") }})
	var cancels [frameInboxes]func()
	for i := range cancels {
		inbox := &frameInbox{env: e, transit: map[string]time.Duration{}}
		cancels[i] = e.conn.Subscribe(batchSubject(e.Self, i), framesToReceive, inbox.receive)
	}
	return func() {
		for _, cancel := range cancels {
			cancel()
		}
	}
}

// A frameInbox hands the frames of other nodes' batches to their feeds.
type frameInbox struct {
	env     *Env
	transit map[string]time.Duration // by sender: how long its batches take, on average
}

func (in *frameInbox) receive(data []byte) {
	var batch pb.FrameBatch
	if err := batch.UnmarshalVT(data); err != nil || len(batch.Frames) == 0 { // it copies, so a frame that is kept holds no other
		in.env.Log.Warn("a batch of frames cannot be read", "error", err)
		return
	}
	offset, known := in.env.Directory.Offset(batch.Node)
	var transit time.Duration
	if known {
		transit = in.noteTransit(batch.Node, in.env.Scheduler.Now()+offset-protocol.Micros(batch.Frames[len(batch.Frames)-1].Sent))
	}
	for _, entry := range batch.Frames {
		if len(entry.Frame) == 0 {
			in.env.feeds.tell(entry.Zone, zoneStopped{})
			continue
		}
		f := newSharedFrame(entry.Frame)
		f.batched = true
		if known && entry.NextTick != 0 {
			f.nextTick = protocol.Micros(entry.NextTick) - offset
			f.sendBy = (f.nextTick - transit - sendMargin).Truncate(sendStep)
		}
		in.env.feeds.tell(entry.Zone, f)
	}
	in.env.Scheduler.Flush()
}

// noteTransit returns the new average. The way there is taken to be as long.
func (in *frameInbox) noteTransit(sender string, took time.Duration) time.Duration {
	average, heard := in.transit[sender]
	if !heard && len(in.transit) == maxSenders {
		clear(in.transit)
	}
	took = min(max(took, 0), maxTransit)
	if !heard {
		average = took
	}
	average += (took - average) / 16
	in.transit[sender] = average
	return average
}
