// Package master is a zone's end of the protocol. It takes peers' and backends' messages and the
// node's clock, and gives frames to publish and records to append. It is pure: the zone actor and
// the lab do its I/O.
package master

import (
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// Heartbeat is the longest time between frames.
	Heartbeat = 250 * time.Millisecond
	// keyFrameEvery is the longest that a new subscriber waits for all the entities.
	keyFrameEvery = time.Second
	// maxCatchUp is the longest standstill of the node that is made up for by running ticks in a
	// burst. After a longer one the zone goes on in a new epoch.
	maxCatchUp = 2 * time.Second
)

// Master runs one epoch of one zone.
type Master struct {
	// State is the sealed history, but for Final, which waits for the journal.
	State
	// Stats counts what happens, for the caller to collect and reset.
	Stats    Stats
	Observer Observer // nil unless the match is being inspected
	// Unwatched says that nobody needs the entities or the cosmetic events of the frames for now.
	Unwatched bool
	// MayTest, if set, is asked before a command is tested, which may kill the process. See Testing.
	MayTest func() bool

	config zones.Config
	zone   *zones.Zone
	node   string
	epoch  protocol.Epoch
	origin time.Duration // on the node's clock

	seats      []occupant
	departures []departure
	commands   []command    // the backends' that are not sealed yet
	joining    []*pb.Member // visitors whose Join is not sealed yet
	sentAway   []game.Seat  // whose Leave is not sealed yet
	departed   []uint32     // tickets, for the next frame
	actions    []zones.Action
	data       protocol.Slab // of the actions

	status     *pb.Status
	halted     bool // no more ticks in this epoch
	shown      game.Tick
	frames     uint64
	frameAt    time.Duration
	advancedAt time.Duration
	news       bool        // a frame should go out without waiting for a tick
	unsent     []byte      // entries, for the next frame
	events     []*pb.Event // for the next frame
	onSealed   func(zones.Sealed)
	broken     error // the game has emitted what cannot be published

	view       []game.Entity
	encoder    entity.Encoder
	keyFrameAt time.Duration
	guesses    *guessFilter

	book
}

// Stats is counts since the caller last reset them.
type Stats struct {
	Actions, Late, Dropped int
	Rollbacks, RolledBack  int
	Desyncs, Cheats        int
}

// FirstRecord returns the first record of a new match's journal.
func FirstRecord(g game.Game, spec *pb.Spec, roster *pb.Roster) ([]byte, error) {
	sim, err := protocol.Simulate(g, spec)
	if err != nil {
		return nil, err
	}
	if err := protocol.CheckReplication(spec, sim.State()); err != nil {
		return nil, err
	}
	_, hash := sim.Sealed()
	checkpoint := &pb.Checkpoint{Spec: spec, Snapshot: sim.Snapshot(), Hash: hash, Roster: roster}
	return protocol.Marshal(nil, &pb.Record{Version: protocol.Version, Checkpoint: checkpoint}), nil
}

// New begins an epoch where the past leaves off. Match time has stood still: if the match had
// started, its next tick is due at now. The past must be Playable, or else End must follow.
func New(past *State, node string, epoch protocol.Epoch, now time.Duration) *Master {
	m := &Master{State: *past, node: node, epoch: epoch, shown: past.Final, advancedAt: now, news: true}
	m.config, _ = protocol.ConfigOf(m.Spec) // the State has checked it
	m.onSealed = m.seal
	m.status = &pb.Status{Phase: pb.Phase_PHASE_WAITING}
	m.book = book{sealed: m.Final, finalEvent: m.lastEvent, recordAt: now, checkpointAt: now, began: m.Final, beganAt: now, inherited: m.eventBytes}
	m.HandedOver, m.finalRoster = false, m.Roster
	m.finalCorrespondents, m.finalEnding = cloneCorrespondents(m.correspondents), m.WindingUp
	if m.halted = m.Ending != nil; m.halted && !m.WindingUp {
		m.status = m.Ending
	}
	if m.halted = m.halted || m.sim == nil; m.halted {
		return m
	}
	m.zone = zones.New(m.config, m.sim)
	m.sim.Cosmetic = func(tick game.Tick, e game.Event) {
		if !m.Unwatched && len(m.events) < protocol.MaxEvents && checkEvent(e) == nil {
			m.events = append(m.events, &pb.Event{Tick: uint32(tick), Kind: e.Kind, Seat: uint32(e.Seat), Data: e.Data})
		}
	}
	if m.Started {
		m.origin, m.status.Phase = now-m.config.End(m.Final+1), pb.Phase_PHASE_RUNNING
	}
	m.restoreSeats(now)
	return m
}

// Start announces that match time will be zero at a moment of the node's clock.
func (m *Master) Start(origin time.Duration) {
	if !m.Started && !m.halted {
		m.Started, m.origin, m.news, m.urgent = true, origin, true, true
		m.status = &pb.Status{Phase: pb.Phase_PHASE_RUNNING}
	}
}

// Deadline returns when Advance should next be called, if no message comes first.
func (m *Master) Deadline(now time.Duration) time.Duration {
	switch {
	case m.news || m.ticking() && m.config.Mode == zones.Lockstep && m.zone.Ready(now-m.origin):
		return now
	case !m.ticking() || m.config.Turns:
		return m.frameAt + Heartbeat
	}
	due := m.origin + m.config.End(m.shown+1)
	if due <= m.advancedAt { // lockstep is stalled: look again, to say for whom and to time them out
		due = m.advancedAt + m.config.Tick
	}
	return min(due, m.frameAt+Heartbeat)
}

func (m *Master) ticking() bool { return m.Started && !m.halted }

// Advance runs what is due, and returns the frame to publish, if there is one. The caller fills in
// the frame's timings.
func (m *Master) Advance(now time.Duration) *pb.Frame {
	if f := new(pb.Frame); m.AdvanceInto(now, f) {
		return f
	}
	return nil
}

// AdvanceInto is Advance with a frame to overwrite, whose buffers it uses again.
func (m *Master) AdvanceInto(now time.Duration, f *pb.Frame) bool {
	if m.ticking() && now-m.advancedAt > maxCatchUp {
		m.pause("stalled", "the node stood still")
	}
	if m.ticking() && m.overfull() {
		m.pause(protocol.EndJournal, "the journal cannot be reached, or is too far behind")
	}
	m.advancedAt = now
	var step zones.Frame
	before := m.shown
	if m.ticking() {
		err := m.filterGuesses()
		if step.Shown = m.shown; err == nil {
			step, err = m.zone.Advance(now-m.origin, m.onSealed)
		}
		m.absorb(step, err)
		m.announce(step.WaitingFor)
	}
	if m.shown == before && len(m.unsent) == 0 && !m.news && now < m.frameAt+Heartbeat {
		return false
	}
	m.frames++
	m.fillForPlayers(f)
	entities := append(f.Entities[:0], m.entities(now)...)
	*f = pb.Frame{
		Version: protocol.Version, Epoch: uint32(m.epoch), Seq: m.frames, Node: m.node, Origin: m.origin.Microseconds(),
		Shown: uint32(m.shown), Sealed: uint32(m.sealed), Final: uint32(m.Final), Hash: m.Hash,
		Entries: append(f.Entries[:0], m.unsent...), Events: append(f.Events[:0], m.events...), Entities: entities,
		Status: m.status, Rollback: uint32(step.Rollback), Departed: m.departed,
		Guessing: m.guesses != nil, Confirmed: f.Confirmed, PlayerEvents: f.PlayerEvents,
	}
	clear(m.events)
	m.unsent, m.events, m.departed, m.news, m.frameAt = m.unsent[:0], m.events[:0], nil, false, now
	return true
}

// absorb takes the result of executing.
func (m *Master) absorb(step zones.Frame, err error) {
	// Match time has whole microseconds, so it waits for what a tick has beyond them.
	m.origin += time.Duration(step.Shown-m.shown) * time.Duration(m.Spec.TickNanos)
	m.shown = step.Shown
	if step.Rollback > 0 {
		m.Stats.Rollbacks++
		m.Stats.RolledBack += step.Rollback
	}
	m.unsent = protocol.AppendEntries(m.unsent, m.shown, step.Entries)
	if err != nil || m.broken != nil {
		m.fail(err)
	} else if m.over {
		m.finish(protocol.EndOver, "the game is over")
	}
}

// fail ends the match at its last sealed tick, for a fault of the game.
func (m *Master) fail(err error) {
	if err != nil {
		m.broken = err
	}
	m.sim = nil
	m.finish(protocol.EndPanic, m.broken.Error())
}

// Fault returns what the game did wrong, if that ended the match.
func (m *Master) Fault() error { return m.broken }

// announce replaces the status if the pace has changed, or those whom lockstep waits for.
func (m *Master) announce(waitingFor []game.Seat) {
	pace := m.zone.Pace()
	same := slices.EqualFunc(waitingFor, m.status.WaitingFor, func(a game.Seat, b uint32) bool { return uint32(a) == b })
	if m.halted || same && pace == protocol.PaceOf(m.status.Pace) {
		return
	}
	m.news = true
	m.status = &pb.Status{Phase: m.status.Phase, Pace: &pb.Pace{From: uint32(pace.From), Delay: uint32(pace.Delay), Before: uint32(pace.Before)}}
	for _, seat := range waitingFor {
		m.status.WaitingFor = append(m.status.WaitingFor, uint32(seat))
	}
}

// entities lends the next frame's.
func (m *Master) entities(now time.Duration) []byte {
	if m.sim == nil || m.Unwatched {
		m.encoder.Reset()
		return nil
	}
	viewer, ok := m.sim.State().(game.Viewer)
	if !ok {
		return nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			m.fail(fmt.Errorf("the game's View failed in tick %d: %v", m.shown, cause))
		}
	}()
	key := now >= m.keyFrameAt || m.frames == 1
	if key {
		m.keyFrameAt = now + keyFrameEvery
	}
	m.view = viewer.View(m.view[:0])
	if err := game.CheckView(m.view); err != nil {
		m.fail(fmt.Errorf("in tick %d, %w", m.shown, err))
		return nil
	}
	return m.encoder.Encode(m.view, key)
}

// settle stops the ticks, and seals all that was shown.
func (m *Master) settle() {
	if m.ticking() {
		m.halted = true
		m.absorb(m.zone.Settle(m.onSealed))
	}
	m.halted, m.news = true, true
}

func (m *Master) pause(reason, detail string) {
	m.settle()
	m.status = &pb.Status{Phase: pb.Phase_PHASE_PAUSED, Reason: reason, Detail: detail, Pace: m.status.Pace}
	m.HandOver()
}

// HandOver ends the epoch in good order. Once Released, all that was shown is final, and a
// successor can go on with nothing void. A zone that has paused hands itself over.
func (m *Master) HandOver() {
	if m.settle(); m.Ending == nil && !m.HandedOver {
		m.HandedOver, m.urgent = true, true
	}
}

// Describe returns the match as it is now.
func (m *Master) Describe(now time.Duration) *pb.Description {
	d := m.State.Describe()
	d.Status, d.Node, d.Epoch, d.Shown, d.Sealed = m.status, m.node, uint32(m.epoch), uint32(m.shown), uint32(m.sealed)
	for _, p := range m.Presence(now) {
		if p.Connected {
			d.Connected = append(d.Connected, uint32(p.Seat))
		}
	}
	return d
}

// Phase returns the phase that frames announce.
func (m *Master) Phase() pb.Phase { return m.status.Phase }

// States returns how many copies of the game's state the zone is keeping, and the size of one.
func (m *Master) States() (count, bytes int) {
	if m.sim == nil {
		return 0, 0
	}
	return m.sim.States(), len(m.sim.Snapshot())
}
