// Package bus carries what a node sends over NATS at most once: frames, actors' messages and the mesh's notes. They
// share one send queue, so that a slow NATS stalls no tick, and so that NATS is woken once for all that a burst sends.
package bus

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
)

const (
	// maxWait is how long messages wait for a NATS that has stalled. By then their senders have repeated them or given
	// up, and they would only hold up newer ones.
	maxWait = 2 * time.Second
	// batchBytes of small messages share one NATS message, in a lane that batches.
	batchBytes = 64 << 10
	// keptBytes of a round's buffers are used again.
	keptBytes = 1 << 20
)

var (
	errFull  = errors.New("too much is waiting for NATS already")
	errStale = errors.New("it waited for NATS for over " + maxWait.String())
)

// Conn is a node's connection to NATS, or the simulation's stand-in. It does not receive what it publishes.
type Conn interface {
	// Publish may block. It does not keep the data.
	Publish(subject string, data []byte) error
	// Subscribe may block, and so may cancel. Deliver gets one message at a time, to keep. Those that would wait for
	// it beyond the limit are lost.
	Subscribe(subject string, pending Limit, deliver func(data []byte)) (cancel func())
	// Interest returns a cheap test of whether anybody beyond this node may be listening to a subject.
	Interest(subject string) (heard func() bool)
	// MaxPayload returns the size of the largest message.
	MaxPayload() int
}

// Limit bounds the messages that wait.
type Limit struct{ Messages, Bytes int }

// Bus is the side of a Conn that actors may use: none of its methods blocks.
type Bus struct {
	conn  Conn
	clock scheduler.Clock
	send  func()

	mu      sync.Mutex
	queue   []message      // the buffers of those beyond the end are used again
	batches map[string]int // by subject, the message in the queue that may still grow
	since   time.Duration  // when the first was queued
	sending bool

	spare []message // for the sender
}

type message struct {
	lane    *Lane
	subject string
	data    []byte
}

// New makes a Bus.
func New(conn Conn, clock scheduler.Clock) *Bus {
	b := &Bus{conn: conn, clock: clock, batches: map[string]int{}}
	b.send = b.sendQueued // made once, since a method value allocates
	return b
}

// Interest is the Conn's.
func (b *Bus) Interest(subject string) (heard func() bool) { return b.conn.Interest(subject) }

// Subscribe is the Conn's, done apart from the caller.
func (b *Bus) Subscribe(subject string, pending Limit, deliver func(data []byte)) (cancel func()) {
	var unsubscribe func()
	var steps atomic.Int32
	// Whichever ends later, subscribing or cancelling, unsubscribes.
	step := func() {
		if steps.Add(1) == 2 {
			unsubscribe()
		}
	}
	b.clock.Go(func() {
		unsubscribe = b.conn.Subscribe(subject, pending, deliver)
		step()
	})
	return func() { b.clock.Go(step) }
}

// Lane is one kind of message's share of the send queue, so that no kind crowds the others out.
type Lane struct {
	bus     *Bus
	config  LaneConfig
	waiting Limit // under the Bus's lock
}

// LaneConfig describes a Lane.
type LaneConfig struct {
	Limit Limit
	// BatchHeader, if set, has small messages for one subject share a NATS message, which begins with these bytes.
	BatchHeader []byte
	// Dropped is told of each message that is not sent. It must not call the Bus.
	Dropped func(error)
}

// NewLane makes a Lane.
func (b *Bus) NewLane(config LaneConfig) *Lane { return &Lane{bus: b, config: config} }

// Len counts the lane's NATS messages that wait.
func (l *Lane) Len() int {
	l.bus.mu.Lock()
	defer l.bus.mu.Unlock()
	return l.waiting.Messages
}

// Encoded is a message that is bytes already.
type Encoded []byte

// SizeVT implements protocol.Message.
func (e Encoded) SizeVT() int { return len(e) }

// MarshalToSizedBufferVT implements protocol.Message.
func (e Encoded) MarshalToSizedBufferVT(b []byte) (int, error) { return copy(b, e), nil }

// Publish encodes a message straight into the queue, and reports whether there was room.
func (l *Lane) Publish(subject string, m protocol.Message) bool {
	b, size := l.bus, m.SizeVT()
	b.mu.Lock()
	room, queued := b.reserve(l, subject, size)
	if queued {
		_, _ = m.MarshalToSizedBufferVT(room) // it has the message's size, and nothing else can fail
	}
	wake := queued && !b.sending
	b.sending = b.sending || wake
	b.mu.Unlock()
	if wake {
		b.clock.Go(b.send)
	}
	return queued
}

func (b *Bus) reserve(l *Lane, subject string, size int) (room []byte, ok bool) {
	now := b.clock.Now()
	if len(b.queue) > 0 && now-b.since > maxWait {
		for _, m := range b.take(nil) {
			m.lane.config.Dropped(errStale)
		}
	}
	if len(b.queue) == 0 {
		b.since = now
	}
	if limit := l.config.Limit; l.waiting.Messages >= limit.Messages || l.waiting.Bytes+size > limit.Bytes {
		l.config.Dropped(errFull)
		return nil, false
	}
	i, open := b.batches[subject]
	if !open || len(b.queue[i].data)+size > batchBytes {
		i = len(b.queue)
		b.queue = slices.Grow(b.queue, 1)[:i+1]
		b.queue[i] = message{l, subject, append(b.queue[i].data[:0], l.config.BatchHeader...)}
		l.waiting.Messages++
		if l.config.BatchHeader != nil {
			b.batches[subject] = i
		}
	}
	start := len(b.queue[i].data)
	b.queue[i].data = slices.Grow(b.queue[i].data, size)[:start+size]
	l.waiting.Bytes += size
	return b.queue[i].data[start:], true
}

// take returns what is queued, and starts a new queue in the spare one.
func (b *Bus) take(spare []message) []message {
	round := b.queue
	b.queue = spare[:0]
	clear(b.batches)
	for _, m := range round {
		m.lane.waiting = Limit{}
	}
	return round
}

func (b *Bus) sendQueued() {
	for {
		b.mu.Lock()
		if len(b.queue) == 0 {
			b.sending = false
			b.mu.Unlock()
			return
		}
		round, since := b.take(b.spare), b.since
		b.mu.Unlock()
		b.sendRound(round, since)
		b.spare = round
	}
}

func (b *Bus) sendRound(round []message, since time.Duration) {
	for _, m := range round {
		err := errStale
		if b.clock.Now()-since <= maxWait {
			err = b.conn.Publish(m.subject, m.data)
		}
		if err != nil {
			m.lane.config.Dropped(err)
		}
	}
	kept := 0
	for i, m := range round {
		kept += cap(m.data)
		if kept > keptBytes { // what a stall has made room for is not kept
			round[i].data = nil
		}
	}
}
