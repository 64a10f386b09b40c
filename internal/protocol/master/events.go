package master

import (
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// keepEvents covers the longest absence that a seat is held through, and a spectator's delay.
	keepEvents = max(protocol.SeatHold, protocol.MaxDelay) + 30*time.Second
	// recentBytes bounds the published key events that are kept for returning players. With
	// maxOutbox, it keeps a checkpoint's events under the 1 MiB that NATS takes by default.
	recentBytes = 256 << 10
)

// An eventLog holds the key events that are not published yet, and the recent ones that are.
type eventLog struct {
	kept            []*pb.Event
	bytes           int
	last, published uint64
}

func (l *eventLog) add(e *pb.Event) {
	l.kept, l.last = append(l.kept, e), e.Seq
	l.bytes += e.SizeVT()
}

// apply takes a record's events, or a checkpoint's.
func (l *eventLog) apply(events []*pb.Event) error {
	for _, e := range events {
		if e.Seq != l.last+1 || !protocol.ValidID(e.Kind) {
			return fmt.Errorf("key event %d (%q) follows %d in the journal", e.Seq, e.Kind, l.last)
		}
		l.add(e)
	}
	return nil
}

// trim forgets events from before a tick, and the oldest past the bound, but none that is
// unpublished: the journal is their outbox.
func (l *eventLog) trim(before game.Tick) {
	for len(l.kept) > 0 && l.kept[0].Seq <= l.published && (game.Tick(l.kept[0].Tick) < before || l.bytes > recentBytes) {
		if len(l.kept) == 1 && l.kept[0].To != nil { // for the next one's AfterPrivate
			return
		}
		l.bytes -= l.kept[0].SizeVT()
		l.kept[0], l.kept = nil, l.kept[1:] // the array would keep it alive
	}
}

// size trims the log, and returns its bytes. It is over recentBytes only by events that are unpublished.
func (l *eventLog) size() int {
	l.trim(0)
	return l.bytes
}

// between returns the events that are kept with numbers in (after, upTo].
func (l *eventLog) between(after, upTo uint64) []*pb.Event {
	oldest := l.last - uint64(len(l.kept)) // the number before the first that is kept
	after = max(after, oldest)
	if after >= upTo {
		return nil
	}
	return slices.Clone(l.kept[after-oldest : upTo-oldest])
}

func checkEvent(e game.Event) error {
	switch {
	case !protocol.ValidID(e.Kind) || e.Kind == protocol.EventEnded || e.Kind == protocol.EventCheat:
		return fmt.Errorf("the game emitted the kind %.80q, which is reserved, or not %s", e.Kind, protocol.IDRule)
	case len(e.Data) > protocol.MaxEventData:
		return fmt.Errorf("the game emitted %q with %d bytes, and the limit is %d", e.Kind, len(e.Data), protocol.MaxEventData)
	}
	return nil
}

// emit adds a key event of the sealed tick. Nobody sees it until it is stored.
func (m *Master) emit(e *pb.Event) {
	e.Tick = uint32(m.ticks.sealed)
	if e.Player == "" {
		e.Player = m.State.accounts.bySeat(game.Seat(e.Seat)).GetPlayer()
	}
	m.journalEvent(e)
}

// journalEvent gives a key event the next number, and a place in the next record.
func (m *Master) journalEvent(e *pb.Event) {
	kept := m.State.events.kept
	e.Seq, e.AfterPrivate = m.State.events.last+1, len(kept) > 0 && kept[len(kept)-1].To != nil
	m.State.events.add(e)
	m.record.next.Events, m.record.urgent = append(m.record.next.Events, e), true
}

// Outbox returns the key events that are final and not yet published.
func (m *Master) Outbox() []*pb.Event {
	return m.State.events.between(m.State.events.published, m.record.finalEvent)
}

// Unpublished reports whether the Outbox has any.
func (m *Master) Unpublished() bool { return m.State.events.published < m.record.finalEvent }

// Published says that the event stream holds the key events up to seq.
func (m *Master) Published(seq uint64) {
	events, sealed := &m.State.events, m.ticks.sealed
	events.published = max(events.published, seq)
	events.trim(sealed - min(sealed, m.ticks.config.TickAt(keepEvents)))
}
