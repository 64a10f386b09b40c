package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

// MaxQueued is how many bytes of actor messages may wait to be sent, and how many to be received.
// Past it, a message to send becomes a dead letter, and one to receive is dropped.
const MaxQueued = 32 << 20

// batchBytes of small messages share one NATS message.
const batchBytes = 64 << 10

// Carry makes the PIDs of other nodes work in system, for protobuf messages, and gives its own PIDs this node's
// address. Call it once, before any actor is spawned. Delivery is at most once, and in order for each pair of
// nodes. A sender never waits for the network; what cannot be sent becomes a dead letter.
func (c *Cluster) Carry(system *actor.ActorSystem) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.carrier != nil {
		return errors.New("cluster: already carries an actor system")
	}
	c.carrier = &carrier{
		cluster: c, system: system, wake: make(chan struct{}, 1), open: map[string]int{},
		complain: rate.Sometimes{Interval: 10 * time.Second},
	}
	system.ProcessRegistry.Address = c.address
	system.ProcessRegistry.RegisterAddressResolver(func(pid *actor.PID) (actor.Process, bool) {
		// The incarnation becomes part of a subject, so it is checked.
		if _, _, ok := parseAddress(pid.Address); !ok {
			return nil, false
		}
		return c.carrier, true
	})
	if c.nc == nil {
		return nil
	}
	return c.carrier.start(c.nc)
}

// carrier is the process behind every PID of another node.
type carrier struct {
	cluster  *Cluster
	system   *actor.ActorSystem
	wake     chan struct{}
	limit    atomic.Int64 // NATS's largest message
	complain rate.Sometimes

	mu      sync.Mutex
	batches []batch
	open    map[string]int // the last batch for each address
	queued  int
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
	r.cluster.tasks.Go(func() {
		for {
			select {
			case <-r.wake:
				r.publish(nc)
			case <-r.cluster.ctx.Done():
				r.publish(nc)
				return
			}
		}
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

var scratch = sync.Pool{New: func() any { return new([]byte) }}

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
	if r.queued+len(data) > MaxQueued {
		return fmt.Errorf("%d bytes are waiting for NATS already", r.queued)
	}
	i, ok := r.open[to]
	if !ok || len(r.batches[i].data)+len(data) > batchBytes {
		i = len(r.batches)
		r.open[to], r.batches = i, append(r.batches, batch{to, append(make([]byte, 0, 1+len(data)), version)})
	}
	r.batches[i].data = append(r.batches[i].data, data...)
	r.queued += len(data)
	signal(r.wake)
	return nil
}

func (r *carrier) publish(nc *nats.Conn) {
	r.mu.Lock()
	batches := r.batches
	r.batches, r.queued = nil, 0
	clear(r.open)
	r.mu.Unlock()
	for _, b := range batches {
		if err := nc.Publish(subjectActor+token(b.to), b.data); err != nil {
			r.warn("could not send actors' messages", err)
		}
	}
}

func (r *carrier) receive(m *nats.Msg) {
	for l, err := range letters(m.Data) {
		if err != nil {
			r.warn("dropped an actor's message", err)
			continue
		}
		pid := r.system.NewLocalPID(l.target)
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
