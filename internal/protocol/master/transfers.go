package master

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// The zones of a match send each other transfers (pb.Mail): a player who arrives, the news of where a
// player is, or a kick. Transfers carry sequence numbers, and both zones journal them. A zone sends
// nothing, and acknowledges nothing, that its journal lacks. So each transfer is acted on exactly once
// and in order, whichever zone fails, and however often it is repeated. A secondary zone's key events
// go to the main zone in the same way.

// One batch (pb.Post) stays well under the 1 MiB that NATS takes by default.
const (
	maxBatchTransfers = 128
	maxBatchEvents    = 48
)

// zoneCounts says, for each other zone, how much has been sent to it and received from it.
type zoneCounts []*pb.Correspondent

func (all zoneCounts) of(zone string) *pb.Correspondent {
	return find(all, func(c *pb.Correspondent) bool { return c.Zone == zone })
}

// A transferLog holds a zone's transfers until they are acknowledged.
type transferLog struct {
	unacked []*pb.Mail
	counts  zoneCounts
	final   zoneCounts // as the journal has them

	// For the next record:
	fresh   []*pb.Mail
	changed bool
}

// apply takes a record's transfers and counts, or a checkpoint's.
func (l *transferLog) apply(spec *pb.Spec, transfers []*pb.Mail, counts zoneCounts) error {
	if slices.ContainsFunc(transfers, func(t *pb.Mail) bool { return protocol.FindZone(spec, t.To) == nil }) {
		return errors.New("a transfer in the journal is for a zone that the match does not have")
	}
	l.unacked = append(l.unacked, transfers...)
	if len(counts) > 0 {
		l.counts = counts
	}
	return nil
}

// change returns a zone's counts, for the caller to change. They go into the next record.
func (l *transferLog) change(zone string) *pb.Correspondent {
	c := l.counts.of(zone)
	if c == nil {
		c = &pb.Correspondent{Zone: zone}
		l.counts = append(l.counts, c)
	}
	l.changed = true
	return c
}

func (l *transferLog) send(t *pb.Mail) {
	c := l.change(t.To)
	c.Sent++
	t.Number = c.Sent
	l.unacked, l.fresh = append(l.unacked, t), append(l.fresh, t)
}

func (l *transferLog) sendPlayer(to string, member *pb.Member) *pb.Mail {
	t := &pb.Mail{To: to, Body: &pb.Mail_Arrival{Arrival: member}}
	l.send(t)
	return t
}

// sendLocation tells the main zone where a player is, or with no zone that it has left. While the main zone
// cannot be reached, only the leavers are kept for it: the others are also found by asking their earlier zones.
func (l *transferLog) sendLocation(player *pb.Member) {
	if player.Zone == "" || len(l.unacked) < protocol.MaxVisitors {
		l.send(&pb.Mail{To: protocol.MainZone, Body: &pb.Mail_Sighting{Sighting: player}})
	}
}

// lastLeavers returns the reports of leavers that the main zone has not acknowledged, for a zone that is over and sends no
// more transfers. There is one for each player, without a number, and only the first have reasons, so all fit in a batch.
func (l *transferLog) lastLeavers() (reports []*pb.Mail) {
	byVisitor := map[uint32]*pb.Mail{}
	for _, t := range l.unacked {
		seen := t.GetSighting()
		if seen == nil || seen.Zone != "" {
			continue
		}
		r := byVisitor[seen.Visitor]
		if r == nil {
			r = &pb.Mail{Body: t.Body}
			byVisitor[seen.Visitor], reports = r, append(reports, r)
		}
		if t.Ban {
			r.Body, r.Ban = t.Body, true
		}
		if r.Reason == "" && len(reports) <= maxBatchTransfers {
			r.Reason = t.Reason
		}
	}
	return reports
}

// takeChanges returns what the next record needs.
func (l *transferLog) takeChanges() (fresh []*pb.Mail, counts zoneCounts) {
	if l.changed {
		fresh, counts, l.fresh, l.changed = l.fresh, cloneAll(l.counts), nil, false
	}
	return fresh, counts
}

func (l *transferLog) isFinal(t *pb.Mail) bool { return t.Number <= l.final.of(t.To).GetSent() }

func (l *transferLog) isUnacked(to string, number uint64) bool {
	return slices.ContainsFunc(l.unacked, func(t *pb.Mail) bool { return t.To == to && t.Number == number })
}

// sendable reports whether a transfer is final, and still of use: nobody arrives in a match that is over.
func (s *State) sendable(t *pb.Mail) bool { return s.Ending == nil && s.transfers.isFinal(t) }

// Recipients appends the zones for which TransfersFor has something.
func (m *Master) Recipients(dst []string) []string {
	if protocol.SecondaryZone(m.State.Spec) && m.Unpublished() {
		dst = append(dst, protocol.MainZone)
	}
	if m.stage == notifyingZones {
		dst = append(dst, m.State.unendedZones()...)
	}
	for _, t := range m.State.transfers.unacked {
		if m.State.sendable(t) && !slices.Contains(dst, t.To) {
			dst = append(dst, t.To)
		}
	}
	return dst
}

// TransfersFor returns a batch of what another zone has yet to acknowledge.
func (m *Master) TransfersFor(to string) *pb.Post {
	s := &m.State
	batch := &pb.Post{From: s.Spec.Zone, Nonce: s.Spec.Nonce}
	for _, t := range s.transfers.unacked {
		if t.To == to && len(batch.Mail) < maxBatchTransfers && s.sendable(t) {
			batch.Mail = append(batch.Mail, t)
		}
	}
	if m.stage == notifyingZones {
		batch.Ending = s.Ending
	} else if protocol.SecondaryZone(s.Spec) && to == protocol.MainZone {
		batch.Events = s.events.between(s.events.published, min(m.record.finalEvent, s.events.published+maxBatchEvents))
		if n := len(batch.Events); n > 0 && batch.Events[n-1].Kind == protocol.EventEnded {
			batch.Mail = s.transfers.lastLeavers()
		}
	}
	return batch
}

// ReceiveTransfers acts on what is new in another zone's batch, and reports whether that is from this
// match. The answer is AckFor, now and whenever a record has been stored.
func (m *Master) ReceiveTransfers(now time.Duration, batch *pb.Post) bool {
	s := &m.State
	// A zone whose journal is damaged may not know its nonce.
	if protocol.FindZone(s.Spec, batch.From) == nil || batch.Nonce != s.Spec.Nonce && batch.Nonce != 0 {
		return false
	}
	// The game's last step waits until the zone knows which version is to run it.
	if batch.Ending != nil && protocol.SecondaryZone(s.Spec) && (!m.Upgrading() || batch.Ending.Reason != protocol.EndBackend) {
		m.End(batch.Ending.Reason, batch.Ending.Detail)
	}
	if !m.stage.hearsZones() {
		return true
	}
	for _, t := range batch.Mail {
		if t.Number == s.transfers.counts.of(batch.From).GetReceived()+1 && !m.stage.halted() {
			s.transfers.change(batch.From).Received++
			m.Players.receive(now, t)
		}
	}
	for _, e := range batch.Events {
		m.relayEvent(batch, e)
	}
	return true
}

// relayEvent gives another zone's key event its number in the match. That zone's end ends the match.
func (m *Master) relayEvent(batch *pb.Post, e *pb.Event) {
	from := batch.From
	known, last := m.State.transfers.counts.of(from), e.Kind == protocol.EventEnded
	// A zone whose journal is damaged has lost count, and only reports its end.
	inOrder := e.Seq == known.GetEvents()+1 || last && e.Reason == protocol.EndJournal
	// While the event stream is slow, the other zones' events wait, so that they do not pause this zone.
	if known.GetEnded() || !inOrder || m.State.events.size() > (recentBytes+maxOutbox)/2 || !protocol.ValidID(e.Kind) {
		return
	}
	c := m.State.transfers.change(from)
	c.Events = max(c.Events, e.Seq)
	if last {
		m.Players.noteLastLeavers(batch.Mail)
		m.zoneEnded(from, e.Reason, fmt.Sprintf("in zone %s, %s", from, e.Detail))
		return
	}
	e = proto.CloneOf(e)
	e.Zone, e.ZoneSeq = from, e.Seq
	m.journalEvent(e)
}

// AckFor says how much of what another zone has sent is in the journal.
func (m *Master) AckFor(from string) *pb.Posted {
	c := m.State.transfers.final.of(from)
	return &pb.Posted{From: m.State.Spec.Zone, Mail: c.GetReceived(), Events: c.GetEvents()}
}

// AckIsCurrent reports whether AckFor covers all that was received from a zone.
func (m *Master) AckIsCurrent(from string) bool {
	return m.State.transfers.counts.of(from).EqualVT(m.State.transfers.final.of(from))
}

// HasHeardFrom reports whether another zone has sent or acknowledged anything, and so has had a journal.
func (m *Master) HasHeardFrom(zone string) bool {
	c := m.State.transfers.counts.of(zone)
	return c.GetReceived() > 0 || c.GetEvents() > 0 || c.GetSent() > 0 && !m.State.transfers.isUnacked(zone, 1)
}

// ReceiveAck takes another zone's AckFor, and reports whether that covers anything new.
func (m *Master) ReceiveAck(ack *pb.Posted) bool {
	l := &m.State.transfers
	unacked, published := len(l.unacked), m.State.events.published
	l.unacked = slices.DeleteFunc(l.unacked, func(t *pb.Mail) bool { return t.To == ack.From && t.Number <= ack.Mail })
	if protocol.SecondaryZone(m.State.Spec) && ack.From == protocol.MainZone {
		m.Published(min(ack.Events, m.record.finalEvent))
	}
	return len(l.unacked) < unacked || m.State.events.published > published
}
