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

// The zones of a match talk by mail. A zone sends nothing that its journal lacks, and acknowledges
// nothing that its journal lacks, and both count the mail there. So each piece is acted on exactly
// once, in order, whichever of the two fails, and however often it is repeated.

const (
	// One Post stays well under the 1 MiB that NATS takes by default.
	maxPostMail   = 128
	maxPostEvents = 48
)

// A mailroom is the ledger's part of that.
type mailroom struct {
	mail           []*pb.Mail // not known to have arrived
	correspondents []*pb.Correspondent
}

func findCorrespondent(all []*pb.Correspondent, zone string) *pb.Correspondent {
	if i := slices.IndexFunc(all, func(c *pb.Correspondent) bool { return c.Zone == zone }); i >= 0 {
		return all[i]
	}
	return nil
}

func cloneCorrespondents(all []*pb.Correspondent) []*pb.Correspondent {
	clones := make([]*pb.Correspondent, len(all))
	for i, c := range all {
		clones[i] = proto.CloneOf(c)
	}
	return clones
}

// undelivered reports whether a piece of mail may not have arrived.
func (r *mailroom) undelivered(to string, number uint64) bool {
	return slices.ContainsFunc(r.mail, func(m *pb.Mail) bool { return m.To == to && m.Number == number })
}

// followMail applies a record's, or a checkpoint's.
func (p *State) followMail(mail []*pb.Mail, correspondents []*pb.Correspondent) error {
	if slices.ContainsFunc(mail, func(m *pb.Mail) bool { return protocol.FindZone(p.Spec, m.To) == nil }) {
		return errors.New("the mail in the journal is for a zone that the match does not have")
	}
	if p.mail = append(p.mail, mail...); len(correspondents) > 0 {
		p.correspondents = correspondents
	}
	return nil
}

// correspondent returns the counts for a zone, to be changed and then journaled at once.
func (m *Master) correspondent(zone string) *pb.Correspondent {
	c := findCorrespondent(m.correspondents, zone)
	if c == nil {
		c = &pb.Correspondent{Zone: zone}
		m.correspondents = append(m.correspondents, c)
	}
	m.corresponded, m.urgent = true, true
	return c
}

func (m *Master) send(mail *pb.Mail) {
	c := m.correspondent(mail.To)
	c.Sent++
	mail.Number = c.Sent
	m.mail, m.next.Mail = append(m.mail, mail), append(m.next.Mail, mail)
}

// Recipients appends the zones for which Post has something.
func (m *Master) Recipients(dst []string) []string {
	add := func(zone string) {
		if !slices.Contains(dst, zone) {
			dst = append(dst, zone)
		}
	}
	if protocol.SecondaryZone(m.Spec) && m.published < m.finalEvent {
		add(protocol.MainZone)
	}
	if m.finalEnding {
		m.eachUnended(add)
	}
	for _, mail := range m.mail {
		if m.sendable(mail) {
			add(mail.To)
		}
	}
	return dst
}

// sendable reports whether mail is final, and still of use: nobody arrives in a match that is over.
func (m *Master) sendable(mail *pb.Mail) bool {
	return m.Ending == nil && mail.Number <= findCorrespondent(m.finalCorrespondents, mail.To).GetSent()
}

// TransfersFor returns what another zone has yet to acknowledge.
func (m *Master) TransfersFor(to string) *pb.Post {
	p := &pb.Post{From: m.Spec.Zone, Nonce: m.Spec.Nonce}
	for _, mail := range m.mail {
		if mail.To == to && len(p.Mail) < maxPostMail && m.sendable(mail) {
			p.Mail = append(p.Mail, mail)
		}
	}
	if !protocol.SecondaryZone(m.Spec) && m.finalEnding {
		p.Ending = m.Ending
	} else if protocol.SecondaryZone(m.Spec) && to == protocol.MainZone {
		p.Events = m.eventsIn(m.published, min(m.finalEvent, m.published+maxPostEvents))
	}
	return p
}

// ReceiveTransfers acts on what is new in another zone's Post, and reports whether that is from this match. The
// answer is AckFor, now and whenever a record has been stored.
func (m *Master) ReceiveTransfers(now time.Duration, p *pb.Post) bool {
	// A zone whose journal is damaged may not know its nonce.
	if protocol.FindZone(m.Spec, p.From) == nil || p.Nonce != m.Spec.Nonce && p.Nonce != 0 {
		return false
	}
	if p.Ending != nil && protocol.SecondaryZone(m.Spec) {
		m.End(p.Ending.Reason, p.Ending.Detail)
	}
	if m.HandedOver || m.Ending != nil && !m.WindingUp {
		return true
	}
	for _, mail := range p.Mail {
		if mail.Number == findCorrespondent(m.correspondents, p.From).GetReceived()+1 && !m.halted {
			m.correspondent(p.From).Received++
			m.deliver(now, mail)
		}
	}
	for _, e := range p.Events {
		m.relay(p.From, e)
	}
	return true
}

func (m *Master) deliver(now time.Duration, mail *pb.Mail) {
	switch body := mail.Body.(type) {
	case *pb.Mail_Arrival:
		m.arrive(now, body.Arrival)
	case *pb.Mail_Sighting:
		m.sight(body.Sighting)
	case *pb.Mail_Kick:
		if member := m.visitor(body.Kick); member != nil {
			m.Evict(now, member.Ticket)
		}
	}
}

// relay gives another zone's key event its number in the match. That zone's end ends the match.
func (m *Master) relay(from string, e *pb.Event) {
	known := findCorrespondent(m.correspondents, from)
	last := e.Kind == protocol.EventEnded
	// A zone whose journal is damaged has lost count. While the event stream is slow, the others wait.
	if known.GetEnded() || e.Seq != known.GetEvents()+1 && (!last || e.Reason != protocol.EndJournal) || m.crowded() || !protocol.ValidID(e.Kind) {
		return
	}
	c := m.correspondent(from)
	if c.Events = max(c.Events, e.Seq); last {
		m.zoneEnded(from, e.Reason, fmt.Sprintf("in zone %s, %s", from, e.Detail))
		return
	}
	e = proto.CloneOf(e)
	e.Zone = from
	m.number(e)
}

// AckFor says how much of another zone's posts is in the journal.
func (m *Master) AckFor(from string) *pb.Posted {
	c := findCorrespondent(m.finalCorrespondents, from)
	return &pb.Posted{From: m.Spec.Zone, Mail: c.GetReceived(), Events: c.GetEvents()}
}

// HasHeardFrom reports whether another zone has been heard from, and so has had a journal.
func (m *Master) HasHeardFrom(zone string) bool {
	c := findCorrespondent(m.correspondents, zone)
	return c.GetReceived() > 0 || c.GetEvents() > 0 || c.GetSent() > 0 && !m.undelivered(zone, 1)
}

// AckIsCurrent reports whether AckFor covers all that was taken from a zone.
func (m *Master) AckIsCurrent(from string) bool {
	return findCorrespondent(m.correspondents, from).EqualVT(findCorrespondent(m.finalCorrespondents, from))
}

// ReceiveAck takes another zone's AckFor, and reports whether that covers anything new.
func (m *Master) ReceiveAck(r *pb.Posted) bool {
	mail, published := len(m.mail), m.published
	m.mail = slices.DeleteFunc(m.mail, func(mail *pb.Mail) bool { return mail.To == r.From && mail.Number <= r.Mail })
	if protocol.SecondaryZone(m.Spec) && r.From == protocol.MainZone {
		m.Published(min(r.Events, m.finalEvent))
	}
	return len(m.mail) < mail || m.published > published
}
