package master

import (
	"cmp"
	"fmt"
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
)

// A frameBuilder collects what goes into the next frame.
type frameBuilder struct {
	seq      uint64 // of the last frame
	sentAt   time.Duration
	due      bool   // a frame should go out without waiting for a tick
	entries  []byte // packed
	events   []*pb.Event
	departed []uint32 // a frame's Departed
	removals []*pb.Removal

	world      World
	hasWorld   bool
	view       []game.Entity
	extras     []game.Extras
	encoder    entity.Encoder
	keyFrameAt time.Duration
}

func (b *frameBuilder) isDue(now time.Duration) bool {
	return b.due || len(b.entries) > 0 || now >= b.sentAt+Heartbeat
}

// takes reports whether a cosmetic event is valid, and there is room for it.
func (b *frameBuilder) takes(e game.Event) bool {
	return len(b.events) < protocol.MaxEvents && checkEvent(e) == nil
}

func (b *frameBuilder) addCosmetic(tick game.Tick, e game.Event) {
	if b.takes(e) {
		b.events = append(b.events, protocol.CosmeticEvent(tick, e))
	}
}

// look takes the frame's world. There is none if sim is nil, or its game has no entity view. The game is asked for it unless
// x, the shown tick's execution, has it already.
func (b *frameBuilder) look(sim *zones.Simulation, x *execution, shown game.Tick) (err error) {
	b.hasWorld = false
	if sim == nil {
		return nil
	}
	if x != nil {
		b.world, b.hasWorld = World{x.table, x.extras, x.globals}, true
		return nil
	}
	viewer, ok := sim.State().(game.Viewer)
	if !ok {
		return nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the game's View failed in tick %d: %v", shown, cause)
		}
	}()
	b.view = viewer.View(b.view[:0])
	b.extras = game.ExtrasOf(sim.State(), b.extras[:0])
	globals := game.GlobalsOf(sim.State())
	if err := cmp.Or(game.CheckView(b.view), game.CheckExtras(b.view, b.extras), game.CheckGlobals(globals)); err != nil {
		return fmt.Errorf("in tick %d, %w", shown, err)
	}
	b.world, b.hasWorld = World{b.view, b.extras, globals}, true
	return nil
}

// encode lends the world as a frame's Entities.
func (b *frameBuilder) encode(now time.Duration, wanted bool) []byte {
	if !b.hasWorld || !wanted {
		b.encoder.Reset()
		return nil
	}
	key := now >= b.keyFrameAt || b.seq == 1
	if key {
		b.keyFrameAt = now + keyFrameEvery
	}
	b.encoder.SetGlobals(b.world.Globals)
	return b.encoder.Encode(b.world.Entities, key, b.world.Extras...)
}

// World is a game's view of one tick.
type World struct {
	Entities []game.Entity
	Extras   []game.Extras
	Globals  game.Globals
}

// World lends that of the frame which Advance has just made, if it has one.
func (m *Master) World() (World, bool) { return m.frame.world, m.frame.hasWorld }

// moveInto gives a frame what has been collected, and begins the next.
func (b *frameBuilder) moveInto(now time.Duration, f *pb.Frame) {
	f.Seq, f.Entries, f.Events, f.Departed = b.seq, append(f.Entries[:0], b.entries...), append(f.Events[:0], b.events...), b.departed
	f.Removals, b.removals = b.removals, nil
	clear(b.events)
	b.entries, b.events, b.departed, b.due, b.sentAt = b.entries[:0], b.events[:0], nil, false, now
}

// buildFrame overwrites a frame.
func (m *Master) buildFrame(now time.Duration, f *pb.Frame, rollback int) {
	t := &m.ticks
	m.frame.seq++
	if m.needsWelcome(now) {
		m.frame.seq++
	}
	f.Confirmed, f.PlayerEvents = f.Confirmed[:0], f.PlayerEvents[:0]
	var shown *execution
	if m.guesses != nil && m.State.Playable() {
		if err := m.guesses.fill(f, m.frame.seq, m.seats.occupants, !m.Unwatched); err != nil {
			m.fail(err)
		} else {
			shown = m.guesses.at(t.shown)
		}
	}
	sim := m.State.sim
	if m.Unwatched {
		sim = nil
	}
	if err := m.frame.look(sim, shown, t.shown); err != nil {
		m.fail(err)
	}
	entities := m.frame.encode(now, !m.Unencoded)
	*f = pb.Frame{
		Version: protocol.Version, Epoch: uint32(m.epoch), Node: m.node, Origin: t.origin.Microseconds(), Status: m.status,
		Shown: uint32(t.shown), Sealed: uint32(t.sealed), Final: uint32(m.State.Final), Hash: m.State.Hash, Rollback: uint32(rollback),
		Entries: f.Entries, Events: f.Events, Entities: append(f.Entities[:0], entities...),
		Guessing: m.guesses != nil, Confirmed: f.Confirmed, PlayerEvents: f.PlayerEvents,
	}
	if m.State.Spec.Zone == protocol.MainZone {
		f.LastEvent = m.record.finalEvent
	}
	m.frame.moveInto(now, f)
}
