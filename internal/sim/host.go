package sim

import (
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// diskDelay is each way of an append to the journal.
	diskDelay   = 2 * time.Millisecond
	reviewEvery = 250 * time.Millisecond
)

// A host does for one epoch what the match and zone actors do.
type host struct {
	match  *Match
	node   *node
	epoch  uint32
	master *master.Master
	frame  *pb.Frame
	hashes map[uint32]uint32 // of the sealed ticks that frames have told of
	alarm  alarm
	gone   bool
}

func (m *Match) adopt(n *node) {
	j := &m.journal
	past, err := master.ReadState(m.games, j.records[j.checkpoint:])
	if err != nil {
		m.fault("the journal does not load: %w", err)
		return
	}
	h := &host{match: m, node: n, epoch: uint32(len(m.hosts) + 1), hashes: map[uint32]uint32{}}
	if h.epoch > 1 {
		m.store(h.epoch, past.Claim(), false)
	}
	h.master = master.New(past, n.name, protocol.Epoch(h.epoch), n.now())
	h.empty()
	h.alarm.init(&m.agenda, h.work)
	m.hosts = append(m.hosts, h)
	m.Every(reviewEvery, func() bool {
		h.review()
		return !h.gone
	})
	h.work()
}

// succeed has the next live node take over from an owner, as soon as the journal allows.
func (m *Match) succeed(old *host) {
	if m.owner() != old {
		return
	}
	if n := m.nodeAfter(old.node); n.down || m.now < m.journal.backAt {
		m.After(100*time.Millisecond, func() { m.succeed(old) })
	} else {
		m.adopt(n)
	}
}

func (h *host) review() {
	if h.gone {
		return
	}
	now := h.node.now()
	if verdict := h.master.Review(now); verdict.CanStart {
		h.master.Start(now + verdict.Lead)
	}
	h.work()
}

// work does all that is due, and sets the alarm for the rest.
func (h *host) work() {
	if h.gone {
		return
	}
	m, now := h.match, h.node.now()
	if m.ending {
		h.master.End(protocol.EndBackend, "the simulation is over")
	}
	if now >= h.master.Deadline(now) {
		if f := h.master.Advance(now); f != nil {
			f.Began, f.Published = now.Microseconds(), now.Microseconds()
			h.publish(f)
		}
	}
	if record, checkpoint := h.master.Record(now); record != nil {
		m.After(diskDelay, func() { h.append(record, checkpoint) })
	}
	h.alarm.wake(&m.agenda, max(h.node.clock.when(h.master.Deadline(now)), m.now+1))
}

func (h *host) publish(f *pb.Frame) {
	h.frame, h.hashes[f.Sealed] = f, f.Hash
	if on := h.match.config.OnFrame; on != nil {
		on(f)
	}
	for _, n := range h.match.nodes {
		h.node.send(n, func() { n.frame(f) })
	}
}

// append is fenced as the real journal is: it fails once a successor has appended.
func (h *host) append(record []byte, checkpoint bool) {
	m := h.match
	switch {
	case h.gone:
	case m.now < m.journal.backAt:
		m.At(m.journal.backAt, func() { h.append(record, checkpoint) })
	case m.owner() != h:
		h.gone = true
	default:
		m.store(h.epoch, record, checkpoint)
		m.After(diskDelay, h.stored)
	}
}

func (h *host) stored() {
	if h.gone {
		return
	}
	h.master.Stored()
	h.empty()
	if h.work(); h.master.Released() {
		h.gone = true
		h.match.After(2*diskDelay, func() { h.match.succeed(h) })
	}
}

// empty publishes the outbox. Like the real publisher, it goes on from the stream's last event.
func (h *host) empty() {
	j := &h.match.journal
	for _, e := range h.master.Outbox() {
		if e.Seq > uint64(len(j.published)) {
			h.match.witness("the event stream", e)
			j.published = append(j.published, e)
		}
	}
	h.master.Published(uint64(len(j.published)))
}

func (h *host) attach(from *conn, a *pb.Attach) {
	if reply := h.master.Attach(h.node.now(), a); reply != nil {
		h.reply(from, reply)
	}
	h.work()
}

func (h *host) uplink(from *conn, u *pb.Uplink) {
	if on := h.match.config.OnUplink; on != nil {
		on(u)
	}
	refusal, changed := h.master.Uplink(h.node.now(), u)
	if refusal != nil {
		h.reply(from, refusal)
	}
	if changed {
		h.review()
	}
	h.work()
}

func (h *host) reply(to *conn, a *pb.Attached) {
	wire := protocol.Marshal(nil, a)
	h.node.send(to.node, func() {
		a := new(pb.Attached)
		if err := a.UnmarshalVT(wire); err != nil {
			h.match.fault("an Attached does not decode: %w", err)
		} else if to.peer != nil {
			to.peer.Attached(to.node.now(), a)
		}
	})
}
