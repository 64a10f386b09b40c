package mailbox

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxBatchBytes bounds the payloads in a batch. Past it, they are delivered at once.
const maxBatchBytes = 16 << 10

// Packet is a payload from a player. It is the one message that may wait in a batch. Its receiver must not keep it.
type Packet struct {
	Arrived time.Duration
	Held    bool // it has waited in a batch
	Payload []byte

	to *Mailbox
}

var packets = sync.Pool{New: func() any { return new(Packet) }}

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
	held, spare packetList

	memory workingSets
}

// A packetList has its payloads side by side.
type packetList struct {
	packets []Packet
	data    []byte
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
	m.describeAt = 0
}

func (m *Mailbox) leaveBatch() {
	b, d := m.batch.Swap(nil), m.dispatcher
	if b == nil {
		return
	}
	b.memory.remove(m)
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
		b.memory.fetch()
		b.deliver()
	}
}

// SendPacket sends a Packet, and does not keep the payload. One that cannot wait does not overtake those that do.
func (a Address) SendPacket(arrived time.Duration, payload []byte) {
	if b := a.mailbox.batch.Load(); b != nil {
		held := int64(arrived) < b.until.Load() && b.add(a.mailbox, arrived, payload)
		if held {
			return
		}
		b.deliver()
	}
	p := packets.Get().(*Packet)
	*p = Packet{Arrived: arrived, Payload: payload}
	a.mailbox.post(p, false)
	p.Payload = nil
	packets.Put(p)
}

// own returns a message that can wait in a queue. The sender of a Packet uses it again, so it is copied.
func own(message any) any {
	if p, ok := message.(*Packet); ok {
		return &Packet{Arrived: p.Arrived, Held: p.Held, Payload: slices.Clone(p.Payload)}
	}
	return message
}

func (b *batch) add(to *Mailbox, arrived time.Duration, payload []byte) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := &b.held
	start := len(l.data)
	if start+len(payload) > maxBatchBytes {
		return false
	}
	if l.packets == nil {
		*l, b.spare = b.spare, packetList{}
	}
	l.data = append(l.data, payload...)
	l.packets = append(l.packets, Packet{Arrived: arrived, Held: true, Payload: slices.Clip(l.data[start:]), to: to})
	return true
}

func (b *batch) deliver() {
	b.mu.Lock()
	l := b.held
	b.held = packetList{}
	b.mu.Unlock()
	if l.packets == nil {
		return
	}
	for i := range l.packets {
		l.packets[i].to.post(&l.packets[i], false)
	}
	clear(l.packets)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spare = packetList{l.packets[:0], l.data[:0]}
}
