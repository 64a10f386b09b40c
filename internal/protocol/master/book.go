package master

import (
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// recordEvery is a period of the node's clock, not the zone's, so that zones append in bursts.
	recordEvery     = 320 * time.Millisecond
	checkpointEvery = 10 * time.Second
	// A zone pauses when this much is waiting for the journal, or for the event stream.
	maxLag      = 15 * time.Second
	maxUnstored = 1 << 20
	maxOutbox   = 512 << 10
	// keepEvents covers the longest absence that a seat is held through, and a spectator's delay.
	keepEvents = max(protocol.SeatHold, protocol.MaxDelay) + 30*time.Second
	// proofOfLife is how much play must become final to clear a match's strikes.
	proofOfLife = 2 * time.Second
	// MaxCrashes is how many takeovers without progress a match is given.
	MaxCrashes = 2
)

// A book is what is sealed and on its way to the journal.
type book struct {
	sealed     game.Tick
	began      game.Tick
	beganAt    time.Duration
	inherited  int // bytes of events, when the epoch began
	over       bool
	next       pb.Record // filling
	entries    []zones.Entry
	entryBytes int
	urgent     bool
	// attempted says that commands are waiting for the next record, which is due from the tick attemptsFrom on.
	attempted    bool
	attemptsFrom game.Tick
	// corresponded says that the next record needs the correspondents.
	corresponded    bool
	records, stored uint64

	inFlight            *pb.Record
	recordAt            time.Duration
	checkpointAt        time.Duration
	finalEvent          uint64
	finalRoster         *pb.Roster
	finalCorrespondents []*pb.Correspondent
	finalEnding         bool // of a main zone that is winding up
	released            bool
}

// Claim returns the record with which a successor takes the zone over, and applies it.
func (p *State) Claim() []byte {
	if !p.HandedOver {
		p.Crashes++
	}
	attempts := p.interrupt(!p.HandedOver, p.Crashes > 1)
	p.HandedOver = false
	return protocol.Marshal(nil, &pb.Record{Version: protocol.Version, Last: uint32(p.Final), Attempts: attempts,
		Ending: p.Ending, Strikes: p.Crashes, Started: p.Started, WindingUp: p.WindingUp})
}

func (m *Master) seal(t zones.Sealed) {
	m.sealed, m.Hash, m.over = t.Tick, t.Hash, t.Over
	m.next.Hashes = append(m.next.Hashes, t.Hash)
	for i := range t.Entries {
		e := &t.Entries[i]
		// What a player did after being sent away has not reached the game, and is the next zone's.
		if i := slices.Index(m.sentAway, e.Seat); i >= 0 {
			if e.Kind == zones.Leave {
				m.sentAway = slices.Delete(m.sentAway, i, i+1)
			}
			continue
		}
		m.entries, m.entryBytes = append(m.entries, *e), m.entryBytes+8+len(e.Data)
		if m.enter(e); e.Arrival != nil {
			m.openAccount(e)
		}
		if e.Seat == game.Nobody {
			m.sealCommand(t.Tick)
		}
	}
	// A game may answer each command with an event, so a burst of commands must not end the match.
	if limit := protocol.MaxEvents + len(t.Entries); len(t.Events) > limit {
		m.broken = fmt.Errorf("the game emitted %d key events in tick %d, and the limit is %d", len(t.Events), t.Tick, limit)
	}
	for _, e := range t.Events {
		if err := checkEvent(e); err != nil {
			m.broken = fmt.Errorf("in tick %d, %w", t.Tick, err)
		}
		if m.broken == nil {
			m.emit(&pb.Event{Kind: e.Kind, Seat: uint32(e.Seat), Data: e.Data})
		}
	}
	for _, d := range t.Departures {
		if err := m.depart(d); err != nil && m.broken == nil {
			m.broken = fmt.Errorf("in tick %d, %w", t.Tick, err)
		}
	}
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

// emit numbers a key event of the sealed tick. Nobody sees it until it is stored.
func (m *Master) emit(e *pb.Event) {
	if e.Tick = uint32(m.sealed); e.Player == "" {
		e.Player = m.account(game.Seat(e.Seat)).GetPlayer()
	}
	m.number(e)
}

func (m *Master) number(e *pb.Event) {
	e.Seq = m.lastEvent + 1
	m.addEvent(e)
	m.next.Events, m.urgent = append(m.next.Events, e), true
}

func (m *Master) overfull() bool {
	m.trimEvents(0) // so that only unpublished events can be what is too much
	// An epoch may begin with events that were published after its checkpoint, and needs a moment to learn so.
	return m.config.End(m.sealed-m.Final) > maxLag && !m.config.Turns || m.entryBytes > maxUnstored ||
		m.eventBytes > maxOutbox && (m.eventBytes > m.inherited+maxOutbox/4 || m.advancedAt-m.beganAt > time.Second)
}

// crowded reports whether other zones' key events should wait, so that they do not pause this one.
func (m *Master) crowded() bool {
	m.trimEvents(0)
	return m.eventBytes > (recentBytes+maxOutbox)/2
}

// Record returns the next record to append, and whether it holds a checkpoint; or nil, if none is
// due or the last is not Stored yet.
func (m *Master) Record(now time.Duration) (record []byte, checkpoint bool) {
	m.beginTest()
	// A match that has not started has no ticks to show for itself, only that its node still runs.
	if m.Crashes > 0 && !m.Started && now-m.beganAt >= proofOfLife {
		m.Crashes, m.urgent = 0, true
	}
	checkpoint = now-m.checkpointAt >= checkpointEvery || m.urgent && (m.HandedOver || m.Ending != nil)
	periodic := len(m.next.Hashes) > 0 && now/recordEvery != m.recordAt/recordEvery
	if m.inFlight != nil || m.released || m.status.Phase == pb.Phase_PHASE_ENDED || !checkpoint && !periodic && !m.urgent && !m.attemptsDue() {
		return nil, false
	}
	if m.config.End(m.sealed-m.began) >= proofOfLife || m.config.Turns && m.sealed > m.began {
		m.Crashes = 0
	}
	r := m.header(checkpoint)
	r.Hashes, r.Events, r.Keys, r.Roster = m.next.Hashes, m.next.Events, m.next.Keys, m.next.Roster
	r.Accounts, r.Mail, r.Census, r.Attempts = m.next.Accounts, m.next.Mail, m.next.Census, m.next.Attempts
	if m.attempted {
		m.attempted, m.attemptsFrom = false, m.shown+1
	}
	if m.records++; m.corresponded {
		r.Correspondents, m.corresponded = cloneCorrespondents(m.correspondents), false
	}
	r.Entries = protocol.AppendEntries(make([]byte, 0, m.entryBytes), m.sealed, m.entries)
	if checkpoint {
		r.Checkpoint.History = m.historyToInherit(now)
	}
	record = protocol.Marshal(nil, r)
	m.remember(stretch{m.sealed - game.Tick(len(r.Hashes)), m.sealed, r.Entries})
	clear(m.entries)
	m.next, m.entries, m.entryBytes, m.urgent = pb.Record{Hashes: r.Hashes[:0]}, m.entries[:0], 0, false
	m.inFlight, m.recordAt = r, now
	if checkpoint {
		m.checkpointAt = now
	}
	r.Checkpoint, r.Entries, r.Hashes = nil, nil, nil
	return record, checkpoint
}

func (m *Master) header(checkpoint bool) *pb.Record {
	r := &pb.Record{Version: protocol.Version, Last: uint32(m.sealed), Ending: m.Ending, Strikes: m.Crashes,
		Started: m.Started, HandedOver: m.HandedOver, WindingUp: m.WindingUp, KeyPages: m.keyPages}
	if checkpoint {
		r.Checkpoint = &pb.Checkpoint{Spec: m.Spec, Hash: m.Hash, Accounts: m.accounts, Events: m.ledger.events,
			LastEvent: m.lastEvent, Published: m.published, Roster: m.Roster, Mail: m.mail, Correspondents: m.correspondents,
			Keys: m.keys, EarlierKeys: m.earlierKeys, Attempts: m.attempts}
		if m.lastVisitor > 0 {
			r.Checkpoint.Census = &pb.Roster{Members: m.visitors, LastTicket: m.lastVisitor}
		}
		if m.Ending == nil {
			r.Checkpoint.Snapshot = m.sim.Snapshot()
		}
	}
	return r
}

// Stored says that the last Record is in the journal, which makes its ticks final. It may call the game.
func (m *Master) Stored() {
	r := m.inFlight
	m.inFlight, m.Final, m.released = nil, game.Tick(r.Last), r.HandedOver
	m.finalEvent += uint64(len(r.Events))
	m.events = append(m.events, r.Events...)
	if r.Roster != nil {
		m.finalRoster = r.Roster
	}
	if m.stored++; r.Correspondents != nil {
		m.finalCorrespondents = r.Correspondents
	}
	if m.finalEnding = r.WindingUp; r.Ending != nil && !r.WindingUp {
		m.status = r.Ending
	}
	// While ticks come the next frame will do, and subscribers get one for each tick.
	m.news = m.news || m.halted || m.config.Turns
	m.submitCommands()
}

// Mark stands for all that has happened so far, for Written. The journal is then told without delay.
func (m *Master) Mark() uint64 {
	m.urgent = true
	return m.records + 1
}

// Written reports whether the journal has all that a Mark stands for.
func (m *Master) Written(mark uint64) bool { return m.stored >= mark }

// Released reports whether a HandOver is complete.
func (m *Master) Released() bool { return m.released }

// Outbox returns the key events that are final and not yet published.
func (m *Master) Outbox() []*pb.Event { return m.eventsIn(m.published, m.finalEvent) }

// Unpublished reports whether the Outbox has any.
func (m *Master) Unpublished() bool { return m.published < m.finalEvent }

// Published says that the event stream holds the key events up to seq.
func (m *Master) Published(seq uint64) {
	m.published = max(m.published, seq)
	m.trimEvents(m.sealed - min(m.sealed, m.config.TickAt(keepEvents)))
}

// Closing returns the journal's last record, once the end is final and every key event is
// published; and nil before.
func (m *Master) Closing() []byte {
	if m.status.Phase != pb.Phase_PHASE_ENDED || m.published < m.lastEvent {
		return nil
	}
	return protocol.Marshal(nil, m.header(true))
}
