// Package master is a zone's end of the protocol, and the authority on its game and its seats. It takes
// the messages of gateways and backends and the node's clock, and gives frames to publish and records
// to append. It is pure: the zone actor does its I/O.
package master

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// maxCatchUp is the longest standstill of the node that is made up for by running ticks in a burst.
// After a longer one the zone goes on in a new epoch.
const maxCatchUp = 2 * time.Second

// Master runs one epoch of one zone.
type Master struct {
	// State is the zone as of the last sealed tick. Only its Final waits for the journal.
	State State
	// Players lets players into the match, and takes them out.
	Players Players
	// Stats counts what happens, in this epoch.
	Stats    Stats
	Observer Observer // nil unless the match is being inspected
	// Unwatched says that nobody needs the entities or the cosmetic events of the frames for now.
	Unwatched bool
	// Unencoded leaves the Entities out of the frames, for when all who need them can take the World.
	Unencoded bool
	// MayTest, if set, is asked before a command is tested, which may kill the process. See Testing.
	MayTest func() bool
	// MaxRecord, if set, returns the most bytes that the journal takes in one record.
	MaxRecord func() int

	node   string
	epoch  protocol.Epoch
	stage  stage
	status *pb.Status // what frames announce
	fault  error      // what the game did wrong

	ticks    timeline
	draws    drawRequests
	seats    seating
	commands commandQueue
	record   recordBuilder
	doubts   map[unknownTicket]Mark // the first record after each was shown
	frame    frameBuilder
	upgrade  upgrader
	guesses  *guessFilter // nil unless the zone rolls back and replicates state

	onSealed func(zones.Sealed) // seal, bound once so that a tick does not allocate
	parsed   []zones.Action     // of the last Uplink from another node
	admitted []zones.Action     // of the last Uplink
	data     protocol.Slab      // of the players' actions
}

// A timeline ties the zone's ticks to the node's clock.
type timeline struct {
	config        zones.Config
	zone          *zones.Zone   // nil if the epoch began without a game to run
	origin        time.Duration // when match time is zero
	advancedAt    time.Duration
	shown, sealed game.Tick
	gameOver      bool // the game said so in the sealed tick
}

// nextTick returns when the zone can next advance.
func (t *timeline) nextTick() time.Duration {
	due := t.origin + t.config.End(t.shown+1)
	if due <= t.advancedAt { // lockstep is stalled: look again, to say for whom and to time them out
		return t.advancedAt + t.config.Tick
	}
	return due
}

// Stats is the counts of one epoch.
type Stats struct {
	zones.Counts
	Rollbacks, RolledBack int
	Desyncs, Cheats       int
}

// New begins an epoch where a State leaves off. Match time has stood still: if the match had
// started, its next tick is due at now. The State must be Playable, or else End must follow.
func New(state *State, node string, epoch protocol.Epoch, now time.Duration) *Master {
	m := &Master{State: *state, node: node, epoch: epoch, stage: firstStage(state), status: &pb.Status{Phase: pb.Phase_PHASE_WAITING}}
	config, _ := protocol.ConfigOf(state.Spec) // the State has checked it
	m.ticks = timeline{config: config, advancedAt: now, shown: state.Final, sealed: state.Final}
	m.record = newRecordBuilder(state, now)
	m.seats = seating{state: &m.State, record: &m.record, ticks: &m.ticks, activeAt: now}
	m.Players = Players{state: &m.State, record: &m.record, seats: &m.seats, stage: &m.stage, frame: &m.frame, fail: m.fail}
	m.commands = commandQueue{state: &m.State, record: &m.record, ticks: &m.ticks}
	m.frame.due, m.onSealed = true, m.seal
	m.State.transfers.final = cloneAll(state.transfers.counts)
	m.resumeUpgrade(now)
	switch m.stage {
	case ended:
		m.status = state.Ending
	case notifyingZones:
		m.concludeEnd() // after Salvage there is no zone left to wait for
	case running:
		m.ticks.origin, m.status.Phase = now-config.End(state.Final+1), pb.Phase_PHASE_RUNNING
	}
	if m.stage.halted() {
		return m
	}
	m.ticks.zone = zones.New(config, state.sim)
	state.sim.Cosmetic = func(tick game.Tick, e game.Event) {
		if !m.Unwatched {
			m.frame.addCosmetic(tick, e)
		}
	}
	m.seats.restore(now)
	return m
}

// Deadline returns when Advance should next be called, if no message comes first.
func (m *Master) Deadline(now time.Duration) time.Duration {
	t, heartbeat := &m.ticks, m.frame.sentAt+Heartbeat
	switch {
	case m.frame.due || m.stage == running && t.config.Mode == zones.Lockstep && t.zone.Ready(now-t.origin):
		return now
	case m.Upgrading():
		return min(t.advancedAt+noteEvery, heartbeat)
	case m.stage != running || t.config.Turns:
		return heartbeat
	}
	return min(t.nextTick(), heartbeat)
}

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
	t := &m.ticks
	if m.stage == running && now-t.advancedAt > maxCatchUp {
		m.pause("stalled", "the node stood still")
	}
	if m.stage == running && m.journalIsBehind() {
		m.pause(protocol.EndJournal, "the journal cannot be reached, or is too far behind")
	}
	t.advancedAt = now
	step, before := zones.Frame{Shown: t.shown}, t.shown
	if m.stage == running {
		err := m.filterGuesses()
		if err == nil {
			step, err = t.zone.Advance(now-t.origin, m.onSealed)
		}
		m.takeStep(step, err)
		m.announce(step.WaitingFor)
	}
	if t.shown == before && !m.frame.isDue(now) {
		return false
	}
	m.buildFrame(now, f, step.Rollback)
	f.Draws, m.draws.waiting = m.draws.waiting, nil
	return true
}

// takeStep takes the result of running ticks.
func (m *Master) takeStep(step zones.Frame, err error) {
	t := &m.ticks
	// Match time has whole microseconds, so it waits for what a tick has beyond them.
	t.origin += time.Duration(step.Shown-t.shown) * time.Duration(m.State.Spec.TickNanos)
	t.shown = step.Shown
	if step.Rollback > 0 {
		m.Stats.Rollbacks++
		m.Stats.RolledBack += step.Rollback
	}
	m.frame.entries = protocol.AppendEntries(m.frame.entries, t.shown, step.Entries)
	if fault := cmp.Or(err, m.fault); fault != nil {
		m.fail(fault)
	} else if t.gameOver {
		m.beginEnd(protocol.EndOver, "the game is over")
	}
}

// seal takes a tick that no action can change any more, for the next record.
func (m *Master) seal(t zones.Sealed) {
	m.ticks.sealed, m.State.Hash, m.ticks.gameOver = t.Tick, t.Hash, t.Over
	m.record.next.Hashes = append(m.record.next.Hashes, t.Hash)
	for i := range t.Entries {
		e := &t.Entries[i]
		if m.seats.skipDeparted(e) {
			continue
		}
		m.record.addEntry(e)
		m.State.accounts.enter(e)
		if e.Arrival != nil {
			m.seats.openAccount(e)
		} else if e.Kind == zones.Leave {
			m.Players.announceReason(e.Seat)
		}
		if e.Kind == zones.End {
			m.ticks.gameOver = false // whatever the game says, it is the backend that has ended the match
		} else if e.Seat == game.Nobody {
			m.commands.seal(t.Tick)
		}
	}
	m.sealEvents(t)
	for _, r := range t.Removals {
		m.Players.remove(m.ticks.advancedAt, r)
	}
	if err := m.Players.takeAdmission(t.Admission); err != nil && m.fault == nil {
		m.fault = fmt.Errorf("in tick %d, %w", t.Tick, err)
	}
	for _, d := range t.Departures {
		ticket, err := m.seats.depart(d)
		if err == nil {
			m.frame.departed = append(m.frame.departed, uint32(ticket))
		} else if m.fault == nil {
			m.fault = fmt.Errorf("in tick %d, %w", t.Tick, err)
		}
	}
}

// announce replaces the status if the pace has changed, or the seats that lockstep waits for.
func (m *Master) announce(waitingFor []game.Seat) {
	pace := m.ticks.zone.Pace()
	same := slices.EqualFunc(waitingFor, m.status.WaitingFor, func(a game.Seat, b uint32) bool { return uint32(a) == b })
	if m.stage.halted() || same && pace == protocol.PaceOf(m.status.Pace) {
		return
	}
	m.frame.due = true
	m.status = &pb.Status{Phase: m.status.Phase, Pace: &pb.Pace{From: uint32(pace.From), Delay: uint32(pace.Delay), Before: uint32(pace.Before)}}
	for _, seat := range waitingFor {
		m.status.WaitingFor = append(m.status.WaitingFor, uint32(seat))
	}
}

// Describe returns the match as it is now.
func (m *Master) Describe(now time.Duration) *pb.Description {
	d := m.State.Describe()
	d.Status, d.Node, d.Epoch, d.Shown, d.Sealed = m.status, m.node, uint32(m.epoch), uint32(m.ticks.shown), uint32(m.ticks.sealed)
	for seat := range m.seats.occupants {
		if m.seats.occupants[seat].isConnected(now) {
			d.Connected = append(d.Connected, uint32(seat))
		}
	}
	return d
}

// Connected counts the zone's players who are.
func (m *Master) Connected(now time.Duration) (n int) {
	for seat := range m.seats.occupants {
		if m.seats.occupants[seat].isConnected(now) {
			n++
		}
	}
	return n
}

// States returns how many copies of the game's state the zone is keeping, and the size of one.
func (m *Master) States() (count, bytes int) {
	if m.State.sim == nil {
		return 0, 0
	}
	return m.State.sim.States(), len(m.State.sim.Snapshot())
}
