package mailbox

import (
	"sync"
	"sync/atomic"
	"time"
)

// maxBatchBytes bounds the payloads in a batch. Past it, they are delivered at once.
const maxBatchBytes = 16 << 10

// Packet is a payload from a player. It is the one message that may wait in a batch.
type Packet struct {
	Arrived time.Duration
	Held    bool // it has waited in a batch
	Payload []byte

	to *Mailbox
}

var packets = sync.Pool{New: func() any { return new(Packet) }}

// NewPacket copies a payload. The actor that receives the Packet calls Free.
func NewPacket(arrived time.Duration, payload []byte) *Packet {
	p := packets.Get().(*Packet)
	*p = Packet{Arrived: arrived, Payload: append(p.Payload[:0], payload...)}
	return p
}

// Free lets the Packet be used again.
func (p *Packet) Free() { packets.Put(p) }

// SizeVT makes a Packet a message that a full mailbox refuses.
func (p *Packet) SizeVT() int { return len(p.Payload) }

// A batch keeps the packets of one zone's players until just before its next tick. Nothing would come of them sooner,
// and each keeps its time of arrival. The peers and the zone are then brought into the CPU's cache once a tick, not
// once a packet, and on any core, not only on the socket's.
type batch struct {
	until   atomic.Int64 // it lapses by itself, so a zone that stops holds nothing up
	name    string
	members int // under the Dispatcher's lock

	mu          sync.Mutex
	held, spare []*Packet
	bytes       int
}

// JoinBatch has the mailbox share the batch of that name with others, in place of any that it shared before. Only the
// mailbox's own actor calls it.
func (m *Mailbox) JoinBatch(name string) {
	m.leaveBatch()
	d := m.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	b := d.batches[name]
	if b == nil {
		b = &batch{name: name}
		d.batches[name] = b
	}
	b.members++
	m.batch.Store(b)
}

func (m *Mailbox) leaveBatch() {
	b, d := m.batch.Swap(nil), m.dispatcher
	if b == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	b.members--
	if b.members == 0 {
		delete(d.batches, b.name)
	}
}

// HoldBatch has the packets for all members of the mailbox's batch wait, if they arrive before a time.
func (m *Mailbox) HoldBatch(until time.Duration) {
	if b := m.batch.Load(); b != nil {
		b.until.Store(int64(until))
	}
}

// DeliverBatch delivers the packets that wait. Call it from outside the actor, so that their receivers find it idle.
func (m *Mailbox) DeliverBatch() {
	if b := m.batch.Load(); b != nil {
		b.deliver()
	}
}

// postPacket has a packet wait, if it can. One that cannot does not overtake those that do.
func (m *Mailbox) postPacket(p *Packet) {
	if b := m.batch.Load(); b != nil {
		held := int64(p.Arrived) < b.until.Load() && b.add(m, p)
		if held {
			return
		}
		b.deliver()
	}
	m.post(p, false)
}

func (b *batch) add(to *Mailbox, p *Packet) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes+len(p.Payload) > maxBatchBytes {
		return false
	}
	if b.held == nil {
		b.held, b.spare = b.spare, nil
	}
	p.to, p.Held = to, true
	b.held, b.bytes = append(b.held, p), b.bytes+len(p.Payload)
	return true
}

func (b *batch) deliver() {
	b.mu.Lock()
	held := b.held
	b.held, b.bytes = nil, 0
	b.mu.Unlock()
	if held == nil {
		return
	}
	for _, p := range held {
		p.to.post(p, false)
	}
	clear(held)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spare = held[:0]
}
