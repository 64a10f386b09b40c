package master

import (
	"cmp"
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
	// clearCrashesAfter is how much play must become final to reset a zone's count of Crashes.
	clearCrashesAfter = 2 * time.Second
)

// A Mark stands for the journal's record that holds a change. See Written.
type Mark uint64

// A recordBuilder collects what is sealed for the journal's next record, and knows what the journal
// has. One record is on its way at a time.
type recordBuilder struct {
	next       pb.Record
	entries    []zones.Entry
	entryBytes int
	urgent     bool // the next record does not wait for its period

	built, stored         Mark
	inFlight              *pb.Record
	builtAt, checkpointAt time.Duration
	finalEvent            uint64
	finalRoster           *pb.Roster

	// As of the epoch's beginning:
	firstTick       game.Tick
	beganAt         time.Duration
	firstEventBytes int
}

func newRecordBuilder(s *State, now time.Duration) recordBuilder {
	return recordBuilder{builtAt: now, checkpointAt: now, finalEvent: s.events.last, finalRoster: s.Roster,
		firstTick: s.Final, beganAt: now, firstEventBytes: s.events.bytes}
}

func (b *recordBuilder) addEntry(e *zones.Entry) {
	b.entries, b.entryBytes = append(b.entries, *e), b.entryBytes+8+len(e.Data)
}

// mark stands for all that has happened so far.
func (b *recordBuilder) mark() Mark { return b.built + 1 }

// hurry is mark for a change that a caller waits for.
func (b *recordBuilder) hurry() Mark {
	b.urgent = true
	return b.mark()
}

func (b *recordBuilder) written(mark Mark) bool { return b.stored >= mark }

func (b *recordBuilder) isDue(now time.Duration) bool {
	return b.urgent || len(b.next.Hashes) > 0 && now/recordEvery != b.builtAt/recordEvery
}

// NextRecord returns when the next period begins, if there are ticks for its record. That is the same time for all of a
// node's zones.
func (m *Master) NextRecord(now time.Duration) (_ time.Duration, ok bool) {
	return now.Truncate(recordEvery) + recordEvery, len(m.record.next.Hashes) > 0
}

// build completes a record with what has been collected, encodes it, and begins the next.
func (b *recordBuilder) build(now time.Duration, r *pb.Record, history *history) []byte {
	last, n := game.Tick(r.Last), &b.next
	r.Hashes, r.Events, r.Keys, r.Roster, r.Accounts, r.Census, r.Attempts = n.Hashes, n.Events, n.Keys, n.Roster, n.Accounts, n.Census, n.Attempts
	r.Entries = protocol.AppendEntries(make([]byte, 0, b.entryBytes), last, b.entries)
	encoded := protocol.Marshal(nil, r)
	history.add(segment{last - game.Tick(len(r.Hashes)), last, r.Entries})
	clear(b.entries)
	b.next, b.entries, b.entryBytes, b.urgent = pb.Record{Hashes: r.Hashes[:0]}, b.entries[:0], 0, false
	b.built, b.inFlight, b.builtAt = b.built+1, r, now
	if r.Checkpoint != nil {
		b.checkpointAt = now
	}
	r.Checkpoint, r.Entries, r.Hashes = nil, nil, nil
	return encoded
}

// acknowledge notes that the journal has the record that was on its way, and returns that.
func (b *recordBuilder) acknowledge() *pb.Record {
	r := b.inFlight
	b.inFlight, b.stored, b.finalRoster = nil, b.stored+1, cmp.Or(r.Roster, b.finalRoster)
	b.finalEvent += uint64(len(r.Events))
	return r
}

// journalIsBehind reports whether the zone must pause, because too much waits to be stored or published.
func (m *Master) journalIsBehind() bool {
	t, b, unpublished := &m.ticks, &m.record, m.State.events.size()
	// An epoch may begin with events that were published after its checkpoint, and needs a moment to learn so.
	return t.config.End(t.sealed-m.State.Final) > maxLag && !t.config.Turns || b.entryBytes > maxUnstored ||
		unpublished > maxOutbox && (unpublished > b.firstEventBytes+maxOutbox/4 || t.advancedAt-b.beganAt > time.Second)
}

// Record returns the next record to append, and whether it holds a checkpoint; or nil, if none is
// due or the last is not Stored yet.
func (m *Master) Record(now time.Duration) (record []byte, checkpoint bool) {
	s, t, b := &m.State, &m.ticks, &m.record
	if !m.stage.halted() {
		m.commands.beginTest(m.MayTest)
	}
	// A match that has not started has no ticks to show for itself, only that its node still runs.
	if s.Crashes > 0 && !s.Started && now-b.beganAt >= clearCrashesAfter {
		s.Crashes, b.urgent = 0, true
	}
	b.urgent = b.urgent || s.transfers.changed
	checkpoint = now-b.checkpointAt >= checkpointEvery || b.urgent && m.stage.leaving()
	if b.inFlight != nil || m.stage == released || m.stage == ended || !checkpoint && !b.isDue(now) && !m.commands.needRecord() {
		return nil, false
	}
	if t.config.End(t.sealed-b.firstTick) >= clearCrashesAfter || t.config.Turns && t.sealed > b.firstTick {
		s.Crashes = 0
	}
	r := m.header()
	if checkpoint {
		r.Checkpoint = s.checkpoint()
		m.recordUpgrade(r)
		r.Checkpoint.History = m.historyForCheckpoint(now)
	}
	r.Mail, r.Correspondents = s.transfers.takeChanges()
	m.commands.recorded()
	return b.build(now, r, &s.history), checkpoint
}

func (m *Master) header() *pb.Record {
	s := &m.State
	return &pb.Record{Version: s.format(), Upgrade: s.upgrade, Last: uint32(m.ticks.sealed), Ending: s.Ending, Strikes: s.Crashes,
		Waited: m.waited(m.ticks.advancedAt).Microseconds(), Abandoned: s.abandoned && !s.Started,
		Started: s.Started, HandedOver: m.stage == handingOver, WindingUp: m.stage.awaitsZones(), KeyPages: s.keys.pages}
}

// Stored says that the last Record is in the journal, which makes its ticks final. It may call the game.
func (m *Master) Stored() {
	r := m.record.acknowledge()
	m.State.Final = game.Tick(r.Last)
	m.frame.events = append(m.frame.events, r.Events...)
	if r.Correspondents != nil {
		m.State.transfers.final = r.Correspondents
	}
	switch {
	case r.HandedOver:
		m.stage.fire(onHandOverStored)
	case r.WindingUp:
		m.stage.fire(onWindUpStored)
	case r.Ending != nil:
		m.stage.fire(onEndStored)
		m.status = r.Ending
	}
	// While ticks come the next frame will do, and subscribers get one for each tick.
	m.frame.due = m.frame.due || m.stage.halted() || m.ticks.config.Turns
	if !m.stage.halted() {
		m.commands.submit()
	}
}

// Written reports whether the journal has all that a Mark stands for.
func (m *Master) Written(mark Mark) bool { return m.record.written(mark) }

// Closing returns the journal's last record, once the end is final and every key event is
// published; and nil before.
func (m *Master) Closing() []byte {
	if m.stage != ended || m.State.events.published < m.State.events.last {
		return nil
	}
	r := m.header()
	r.Checkpoint = m.State.checkpoint()
	return protocol.Marshal(nil, r)
}

// Mark stands for all that has happened so far.
func (m *Master) Mark() Mark { return m.record.mark() }

// Confirm is Written, and has the Mark's record built at once. The journal refuses the records of a zone that has been
// deposed, so one that it takes confirms what the zone knew before. A zone that is over or Released builds no more.
func (m *Master) Confirm(mark Mark) bool {
	m.record.urgent = m.record.urgent || mark > m.record.built
	return m.record.written(mark)
}
