// Package remote carries actors' messages between nodes, over the bus. Delivery is at most once, and in order for each
// pair of nodes. A sender never waits for the network, and what cannot be queued becomes a dead letter.
package remote

import (
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"golang.org/x/time/rate"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
)

// limit bounds the messages that wait to be sent, and those that wait to be received.
var limit = bus.Limit{Messages: math.MaxInt32, Bytes: 32 << 20}

// subjectOf ends in the node's incarnation, so a process that has started again gets nothing that was meant for the last.
func subjectOf(address string) string { return "tickmesh.node.actor." + address[len(address)-16:] }

// Start makes the PIDs of other nodes work in a system, for protobuf messages. The system must have its node's address.
// Start may block, and so may stop.
func Start(system *actor.ActorSystem, conn bus.Conn, b *bus.Bus, log *slog.Logger) (stop func()) {
	e := &endpoint{system: system, maxPayload: conn.MaxPayload(), log: log, warnings: rate.Sometimes{Interval: 10 * time.Second},
		forgetting: rate.Sometimes{Interval: time.Minute}}
	e.lane = b.NewLane(bus.LaneConfig{Limit: limit, BatchHeader: []byte{version}, Dropped: e.warn})
	system.ProcessRegistry.RegisterAddressResolver(e.resolve)
	return conn.Subscribe(subjectOf(system.Address()), limit, e.receive)
}

// An endpoint is this node's end of all traffic between actors.
type endpoint struct {
	system     *actor.ActorSystem
	lane       *bus.Lane
	maxPayload int
	log        *slog.Logger
	warnings   rate.Sometimes

	// These are for the subscription's goroutine.
	decoder    decoder
	targets    cache[*actor.PID]
	forgetting rate.Sometimes // the names in both, since most are of actors that have stopped
}

func (e *endpoint) resolve(pid *actor.PID) (actor.Process, bool) {
	// The incarnation becomes part of a subject, so it is checked.
	if _, _, ok := membership.ParseAddress(pid.Address); !ok {
		return nil, false
	}
	return &process{e, subjectOf(pid.Address)}, true
}

var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, 512)) }}

func (e *endpoint) send(subject string, m envelope) bool {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	data, err := m.append((*buffer)[:0])
	if err == nil && len(data) >= e.maxPayload {
		err = fmt.Errorf("%d bytes are more than NATS accepts (%d)", len(data), e.maxPayload)
	}
	if err != nil {
		e.warn(err)
		return false
	}
	*buffer = data
	return e.lane.Publish(subject, (*bus.Encoded)(buffer))
}

func (e *endpoint) receive(batch []byte) {
	e.forgetting.Do(func() { e.decoder, e.targets = decoder{}, nil })
	for m, err := range e.decoder.envelopes(batch) {
		if err != nil {
			e.warn(err)
			continue
		}
		pid, known := e.targets[m.target]
		if !known {
			pid = e.targets.put(m.target, e.system.NewLocalPID(m.target))
		}
		local, _ := e.system.ProcessRegistry.GetLocal(m.target) // the dead letter process if there is none
		_, stop := m.message.(*actor.Stop)
		switch {
		case m.system && stop:
			local.Stop(pid)
		case m.system:
			local.SendSystemMessage(pid, m.message)
		case m.sender == nil && m.header == nil:
			local.SendUserMessage(pid, m.message)
		default:
			local.SendUserMessage(pid, &actor.MessageEnvelope{Header: m.header, Message: m.message, Sender: m.sender})
		}
	}
}

func (e *endpoint) warn(err error) {
	e.warnings.Do(func() { e.log.Warn("dropped an actor's message", "err", err) })
}

// A process stands behind a PID of another node.
type process struct {
	endpoint *endpoint
	subject  string
}

func (p *process) SendUserMessage(pid *actor.PID, message any) {
	m := envelope{target: pid.Id, message: message}
	if wrapped, ok := message.(*actor.MessageEnvelope); ok {
		m.message, m.sender, m.header = wrapped.Message, wrapped.Sender, wrapped.Header
	}
	queued := p.endpoint.send(p.subject, m)
	if !queued {
		p.endpoint.system.DeadLetter.SendUserMessage(pid, message)
	}
}

func (p *process) SendSystemMessage(pid *actor.PID, message any) {
	queued := p.endpoint.send(p.subject, envelope{target: pid.Id, message: message, system: true})
	if !queued {
		p.endpoint.system.DeadLetter.SendSystemMessage(pid, message)
	}
}

func (p *process) Stop(pid *actor.PID) { p.SendSystemMessage(pid, &actor.Stop{}) }
