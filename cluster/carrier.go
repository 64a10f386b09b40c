package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// MaxQueued is how many bytes of actor messages may wait to be sent, and how many to be received.
// Past it, a message to send becomes a dead letter, and one to receive is dropped.
const MaxQueued = 32 << 20

// maxWait is how long a round of messages waits for a NATS that has stalled. By then their senders
// have repeated them or given up, and they would only hold up newer ones.
const maxWait = 2 * time.Second

var errStale = fmt.Errorf("they waited for NATS for over %v", maxWait)

// batchBytes of small messages share one NATS message.
const batchBytes = 64 << 10

// keptBytes of a round's buffers are used again.
const keptBytes = 256 << 10

// Carry makes the PIDs of other nodes work in system, for protobuf messages, and gives its own PIDs this node's
// address. Call it once, before any actor is spawned. Delivery is at most once, and in order for each pair of
// nodes. A sender never waits for the network; what cannot be queued becomes a dead letter, and what NATS
// has not taken after 2 s is dropped.
func (c *Cluster) Carry(system *actor.ActorSystem) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.carrier != nil {
		return errors.New("cluster: already carries an actor system")
	}
	c.carrier = &carrier{
		cluster: c, system: system, open: map[string]int{},
		complain: rate.Sometimes{Interval: 10 * time.Second},
	}
	system.ProcessRegistry.Address = c.address
	system.ProcessRegistry.RegisterAddressResolver(func(pid *actor.PID) (actor.Process, bool) {
		// The incarnation becomes part of a subject, so it is checked.
		if _, _, ok := membership.ParseAddress(pid.Address); !ok {
			return nil, false
		}
		return c.carrier, true
	})
	if c.nc == nil {
		return nil
	}
	return c.carrier.start(c.nc)
}

// SendWith has the carrier hand each round of sending to run, which must call it soon, on another
// goroutine. All that actors send until then goes in one NATS message to each node, so a program that
// works in bursts saves by waiting for the end of one. Call it after Carry.
func (c *Cluster) SendWith(run func(send func())) {
	c.carrier.mu.Lock()
	defer c.carrier.mu.Unlock()
	c.carrier.run = run
}

// carrier is the process behind every PID of another node.
type carrier struct {
	cluster  *Cluster
	system   *actor.ActorSystem
	limit    atomic.Int64 // NATS's largest message
	complain rate.Sometimes

	// These are for the subscription's goroutine.
	names   names
	targets memo[*actor.PID]

	mu        sync.Mutex
	batches   []batch        // those beyond the end lend their buffers
	open      map[string]int // the last batch for each address
	queued    int
	since     time.Time // when the first of them was queued
	run       func(func())
	send      func() // nil without NATS
	scheduled bool

	sending  sync.Mutex // keeps rounds in order
	spare    []batch
	subjects memo[string] // by address
}

type batch struct {
	to   string
	data []byte
}

func (r *carrier) start(nc *nats.Conn) error {
	sub, err := nc.Subscribe(subjectActor+token(r.cluster.address), r.receive)
	if err == nil {
		err = sub.SetPendingLimits(-1, MaxQueued)
	}
	if err != nil {
		return fmt.Errorf("cluster: %w", err)
	}
	context.AfterFunc(r.cluster.ctx, func() { _ = sub.Unsubscribe() })
	r.limit.Store(nc.MaxPayload())
	r.mu.Lock()
	r.send = func() { r.publish(nc) }
	r.mu.Unlock()
	r.cluster.tasks.Go(func() {
		<-r.cluster.ctx.Done()
		r.publish(nc)
	})
	return nil
}

func (r *carrier) SendUserMessage(pid *actor.PID, message any) {
	l := letter{target: pid.Id, message: message}
	if e, ok := message.(*actor.MessageEnvelope); ok {
		l.message, l.sender, l.header = e.Message, e.Sender, e.Header
	}
	if !r.queue(pid.Address, l) {
		r.system.DeadLetter.SendUserMessage(pid, message)
	}
}

func (r *carrier) SendSystemMessage(pid *actor.PID, message any) {
	if !r.queue(pid.Address, letter{target: pid.Id, message: message, system: true}) {
		r.system.DeadLetter.SendSystemMessage(pid, message)
	}
}

func (r *carrier) Stop(pid *actor.PID) { r.SendSystemMessage(pid, &actor.Stop{}) }

var scratch = sync.Pool{New: func() any { return new(make([]byte, 0, 512)) }}

func (r *carrier) queue(to string, l letter) bool {
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	data, err := l.append((*buffer)[:0])
	if limit := int(r.limit.Load()); err == nil && limit > 0 && len(data) >= limit {
		err = fmt.Errorf("%d bytes are more than NATS accepts (%d)", len(data), limit)
	}
	if err == nil {
		*buffer = data
		err = r.add(to, data)
	}
	if err != nil {
		r.warn("could not send an actor's message", err)
	}
	return err == nil
}

func (r *carrier) add(to string, data []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queued > 0 && r.send != nil && time.Since(r.since) > maxWait {
		r.warn("dropped actors' messages", errStale)
		r.batches, r.queued = nil, 0
		clear(r.open)
	}
	if r.queued == 0 {
		r.since = time.Now()
	}
	if r.queued+len(data) > MaxQueued {
		return fmt.Errorf("%d bytes are waiting for NATS already", r.queued)
	}
	i, ok := r.open[to]
	if !ok || len(r.batches[i].data)+len(data) > batchBytes {
		i = len(r.batches)
		r.open[to], r.batches = i, slices.Grow(r.batches, 1)[:i+1]
		r.batches[i] = batch{to, append(r.batches[i].data[:0], version)}
	}
	r.batches[i].data = append(r.batches[i].data, data...)
	r.queued += len(data)
	if !r.scheduled && r.send != nil {
		if r.scheduled = true; r.run != nil {
			r.run(r.send)
		} else {
			go r.send()
		}
	}
	return nil
}

func (r *carrier) publish(nc *nats.Conn) {
	r.sending.Lock()
	defer r.sending.Unlock()
	r.mu.Lock()
	batches, since := r.batches, r.since
	r.batches, r.queued, r.scheduled = r.spare[:0], 0, false
	clear(r.open)
	r.mu.Unlock()
	kept := 0
	for i, b := range batches {
		subject, known := r.subjects[b.to]
		if !known {
			subject = r.subjects.keep(b.to, subjectActor+token(b.to))
		}
		if time.Since(since) > maxWait {
			r.warn("dropped actors' messages", errStale)
		} else if err := nc.Publish(subject, b.data); err != nil {
			r.warn("could not send actors' messages", err)
		}
		if kept += cap(b.data); kept > keptBytes {
			batches[i].data = nil
		}
	}
	r.spare = batches
}

func (r *carrier) receive(m *nats.Msg) {
	for l, err := range r.names.letters(m.Data) {
		if err != nil {
			r.warn("dropped an actor's message", err)
			continue
		}
		pid, known := r.targets[l.target]
		if !known {
			pid = r.targets.keep(l.target, r.system.NewLocalPID(l.target))
		}
		process, _ := r.system.ProcessRegistry.GetLocal(l.target) // the dead letter process if there is none
		_, stop := l.message.(*actor.Stop)
		switch {
		case l.system && stop:
			process.Stop(pid)
		case l.system:
			process.SendSystemMessage(pid, l.message)
		case l.sender == nil && l.header == nil:
			process.SendUserMessage(pid, l.message)
		default:
			process.SendUserMessage(pid, &actor.MessageEnvelope{Header: l.header, Message: l.message, Sender: l.sender})
		}
	}
}

func (r *carrier) warn(what string, err error) {
	r.complain.Do(func() { r.cluster.log.Warn(what, "err", err) })
}
