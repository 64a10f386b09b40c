package actors

import (
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A scribe is the part of a zone that writes to the store. Each write runs on a goroutine of its
// own and reports back with a message, so no tick waits for the disk or the network.
type scribe struct {
	writer     *journal.Writer
	outbox     *journal.Outbox
	acquit     func()
	sound      atomic.Int64 // for the host: when it last journaled play, with no strikes; the far future if it has none to journal
	publishing bool
	closing    bool
}

type (
	stored    struct{ err error }
	published struct {
		seq uint64
		err error
	}
)

// write starts the writes that are due: one append, and one run of key events, at a time.
func (z *zone) write(now time.Duration) {
	if record, checkpoint := z.master.Record(now); checkpoint {
		z.append(record, journal.Checkpoint)
	} else if record != nil {
		z.append(record, journal.Ticks)
	}
	if z.publishing || z.closing {
		return
	}
	if protocol.Outlying(z.master.Spec) && z.master.Unpublished() {
		return // its key events go to the main zone, with its mail
	}
	if events := z.master.Outbox(); len(events) > 0 {
		z.publishing = true
		spec, causes := z.master.Spec, z.causes()
		z.Pulse.Go(func() { z.announce(now, spec, events, causes) })
	} else if record := z.master.Closing(); record != nil {
		z.closing = true
		z.append(record, journal.Closing)
	}
}

func (z *zone) append(record []byte, kind journal.Kind) {
	z.Pulse.Go(func() {
		began := z.Pulse.Now()
		err := z.writer.Append(z.life, record, kind)
		z.Telemetry.Append.Observe(z.Pulse.Now() - began)
		z.tell(stored{err})
	})
}

func (z *zone) stored(c actor.Context, now time.Duration, m stored) {
	switch {
	case m.err != nil:
		z.lost(c, m.err)
	case z.closing:
		z.closed(c)
	default:
		if z.master.Stored(); z.master.Strikes == 0 {
			z.acquit()
			if z.sound.Store(int64(now)); !z.master.Started || z.master.Spec.Turns {
				z.sound.Store(math.MaxInt64)
			}
		}
		z.acknowledge(c)
		z.unpark(c, now)
		if z.master.Phase() == pb.Phase_PHASE_ENDED {
			z.advance(c, now) // the last frame must not wait for a timer that the closing may beat
		}
	}
}

// announce publishes final key events. It runs beside the actor, and touches none of its state.
func (z *zone) announce(since time.Duration, spec *pb.Spec, events []*pb.Event, causes map[uint32]*pb.Call) {
	var done published
	for _, e := range events {
		event := outgoing(spec, e)
		event.Traceparent, event.Tracestate = causes[e.Tick].GetTraceparent(), causes[e.Tick].GetTracestate()
		if done.err = z.publishInOrder(spec, event); done.err != nil {
			break
		}
		done.seq = e.Seq
		z.Telemetry.KeyEvents.Add(1)
		z.Telemetry.KeyEventDelay.Observe(z.Pulse.Now() - since)
	}
	z.tell(done)
}

// publishInOrder first fills in any earlier events that the stream has lost.
func (z *zone) publishInOrder(spec *pb.Spec, e journal.Event) error {
	err := z.outbox.Publish(z.life, e)
	if !errors.Is(err, journal.ErrGap) {
		return err
	}
	z.republishOrLog(z.life, spec, e.Seq-1)
	e.AfterGap = true
	return z.outbox.Publish(z.life, e)
}

func (z *zone) published(c actor.Context, m published) {
	z.master.Published(m.seq)
	switch {
	case m.err == nil || z.life.Err() != nil:
		z.publishing = false
	case errors.Is(m.err, journal.ErrFenced):
		z.lost(c, m.err)
	default:
		// The event stream holds what this version cannot follow. The players still get every event.
		z.Log.Error("key events cannot be published, and are left out of the stream", "match", z.key, "error", m.err)
		events := z.master.Outbox()
		z.master.Published(events[len(events)-1].Seq)
		z.publishing = false
	}
}
