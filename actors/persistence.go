package actors

import (
	"context"
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// progressEvery spaces a zone's matchProgressed messages.
const progressEvery = time.Second

// persistence is the part of a zone that appends to its journal and publishes its key events. Each write runs in the
// background and reports back with a message, so no tick waits for the disk or the network.
type persistence struct {
	env    *Env
	life   context.Context
	key    string
	master *master.Master
	writer *journalwriter.Writer
	outbox *journalwriter.Outbox

	publishing bool
	closing    bool
	progress   matchProgressed // the last that was sent
}

type (
	recordStored    struct{ err error }
	eventsPublished struct {
		seq uint64 // of the last that was
		err error
	}
)

func newPersistence(life context.Context, env *Env, m *master.Master, writer *journalwriter.Writer) persistence {
	key := protocol.KeyOf(m.State.Spec)
	return persistence{env: env, life: life, key: key, master: m, writer: writer, outbox: journalwriter.NewOutbox(env.Journal, key, m.State.Spec.Nonce),
		progress: matchProgressed{at: -progressEvery}}
}

// write starts the writes that are due: one append, and one run of key events, at a time. Traces gives the
// calls whose traces key events go on with, by tick.
func (p *persistence) write(c actor.Context, now time.Duration, traces func() map[uint32]*pb.Call) {
	record, checkpoint := p.master.Record(now)
	if checkpoint {
		p.append(c, record, schema.Checkpoint)
	} else if record != nil {
		p.append(c, record, schema.Ticks)
	}
	if p.publishing || p.closing {
		return
	}
	spec := p.master.State.Spec
	if protocol.SecondaryZone(spec) && p.master.Unpublished() {
		return // its key events go to the main zone, with its transfers
	}
	if events := p.master.Outbox(); len(events) > 0 {
		p.publishing = true
		causes := traces()
		p.env.background(p.life, c.Self(), func() any { return p.publish(now, spec, events, causes) })
		return
	}
	record = p.master.Closing()
	if record != nil {
		p.closing = true
		p.append(c, record, schema.Closing)
	}
}

func (p *persistence) append(c actor.Context, record []byte, kind schema.Kind) {
	p.env.background(p.life, c.Self(), func() any {
		began := p.env.Scheduler.Now()
		err := p.writer.Append(p.life, record, kind)
		p.env.Telemetry.Append.Observe(p.env.Scheduler.Now() - began)
		return recordStored{err}
	})
}

// stored makes the last record final.
func (p *persistence) stored(c actor.Context, now time.Duration) {
	p.master.Stored()
	state := &p.master.State
	idle := !state.Started || state.Spec.Turns
	if state.Crashes == 0 && (idle != p.progress.idle || now-p.progress.at >= progressEvery) {
		p.progress = matchProgressed{p.key, p.writer.Epoch(), now, idle}
		c.Send(HostPID(p.env.Self), p.progress)
	}
}

// publish sends final key events to their stream. It runs in the background.
func (p *persistence) publish(since time.Duration, spec *pb.Spec, events []*pb.Event, causes map[uint32]*pb.Call) (done eventsPublished) {
	for _, e := range events {
		event := outgoing(spec, e)
		event.Traceparent, event.Tracestate = causes[e.Tick].GetTraceparent(), causes[e.Tick].GetTracestate()
		done.err = p.publishInOrder(spec, event)
		if done.err != nil {
			break
		}
		done.seq = e.Seq
		p.env.Telemetry.KeyEvents.Add(1)
		p.env.Telemetry.KeyEventDelay.Observe(p.env.Scheduler.Now() - since)
	}
	return done
}

// publishInOrder first fills in any earlier events that the stream has lost.
func (p *persistence) publishInOrder(spec *pb.Spec, e schema.Event) error {
	err := p.outbox.Publish(p.life, e)
	if !errors.Is(err, schema.ErrGap) {
		return err
	}
	p.env.republishOrLog(p.life, spec, e.Seq-1)
	e.AfterGap = true
	return p.outbox.Publish(p.life, e)
}

// published returns an error if the zone cannot go on.
func (p *persistence) published(m eventsPublished) error {
	p.master.Published(m.seq)
	switch {
	case m.err == nil || p.life.Err() != nil:
	case errors.Is(m.err, schema.ErrFenced):
		return m.err
	default:
		// The event stream holds what this version cannot follow. The players still get every event.
		p.env.Log.Error("key events cannot be published, and are left out of the stream", "match", p.key, "error", m.err)
		events := p.master.Outbox()
		p.master.Published(events[len(events)-1].Seq)
	}
	p.publishing = false
	return nil
}
