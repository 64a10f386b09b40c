package master

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A stage is where a zone stands in the life of one epoch.
type stage uint8

const (
	waiting        stage = iota // for enough players to start
	running                     // the only stage with ticks
	stopped                     // all that was shown is sealed; a handover or the end follows
	handingOver                 // the record that gives the zone up is on its way to the journal
	released                    // the journal has that record, and a successor can go on
	windingUp                   // the match is over, and this main zone has not journaled that yet
	notifyingZones              // it has, and waits for the other zones' last key events
	ending                      // the "ended" event is on its way to the journal
	ended                       // the journal has it
)

// A trigger is what moves a zone from one stage to another.
type trigger uint8

const (
	onStart trigger = iota
	onStop
	onHandOver
	onHandOverStored
	onEnd
	onWindUpStored
	onZonesEnded // at once, but for the main zone of many
	onEndStored
)

// transitions gives the next stage. A trigger that a stage does not list has no effect in it.
//
// A game can still fail during a handover, when it is asked for a frame's entities. If the handover's
// record is on its way by then, that record wins, and the successor meets the fault again.
var transitions = map[stage]map[trigger]stage{
	waiting:        {onStart: running, onStop: stopped, onEnd: windingUp},
	running:        {onStop: stopped, onEnd: windingUp},
	stopped:        {onHandOver: handingOver, onEnd: windingUp},
	handingOver:    {onHandOverStored: released, onEnd: windingUp},
	windingUp:      {onWindUpStored: notifyingZones, onZonesEnded: ending, onHandOverStored: released},
	notifyingZones: {onZonesEnded: ending},
	ending:         {onEndStored: ended, onHandOverStored: released},
}

// fire makes a transition, and reports whether there is one.
func (s *stage) fire(t trigger) bool {
	next, ok := transitions[*s][t]
	if ok {
		*s = next
	}
	return ok
}

// halted reports whether this epoch will run no more ticks.
func (s stage) halted() bool { return s > running }

// leaving reports whether it is decided how this epoch finishes: with a handover, or with the match's end.
func (s stage) leaving() bool { return s > stopped }

func (s stage) awaitsZones() bool { return s == windingUp || s == notifyingZones }

// hearsZones reports whether what other zones send can still be journaled.
func (s stage) hearsZones() bool { return !s.leaving() || s.awaitsZones() }

func firstStage(s *State) stage {
	switch {
	case s.windingUp:
		return notifyingZones
	case s.Ending != nil:
		return ended
	case !s.Playable() || s.upgrade.GetPrepared():
		return stopped
	case s.Started:
		return running
	}
	return waiting
}

// Phase returns the phase that frames announce.
func (m *Master) Phase() pb.Phase { return m.status.Phase }

// Ticking reports whether the zone runs ticks. During a handover it does not, though its Phase stays.
func (m *Master) Ticking() bool { return m.stage == running }

// Start announces that match time will be zero at a moment of the node's clock.
func (m *Master) Start(origin time.Duration) {
	if m.stage.fire(onStart) {
		m.State.Started, m.ticks.origin, m.frame.due, m.record.urgent = true, origin, true, true
		m.status = &pb.Status{Phase: pb.Phase_PHASE_RUNNING}
	}
}

// stop ends the ticks, and seals all that was shown.
func (m *Master) stop() {
	wasRunning := m.stage == running
	m.stage.fire(onStop)
	if wasRunning {
		m.takeStep(m.ticks.zone.Settle(m.onSealed))
	}
	m.frame.due = true
}

func (m *Master) pause(reason, detail string) {
	m.HandOver()
	m.status = &pb.Status{Phase: pb.Phase_PHASE_PAUSED, Reason: reason, Detail: detail, Pace: m.status.Pace}
}

// HandOver ends the epoch in good order. Once the zone is Released, all that was shown is final, so a
// successor takes nothing back. A zone that has paused hands itself over.
func (m *Master) HandOver() {
	m.stop()
	if m.stage.fire(onHandOver) {
		m.record.urgent = true
	}
}

// Released reports whether a HandOver is complete.
func (m *Master) Released() bool { return m.stage == released }

// End ends the match. Players and backends hear of it when that is final. A backend's end gives the game a last
// step, which goes into the same record as the end, and so is final exactly once.
func (m *Master) End(reason, detail string) {
	if m.stage.leaving() {
		return
	}
	if reason == protocol.EndBackend && m.State.Playable() && !m.Upgrading() {
		m.lastStep()
	}
	m.stop()
	m.beginEnd(reason, detail)
}

func (m *Master) lastStep() {
	t := &m.ticks
	m.stage.fire(onStop)
	unsent, _ := protocol.ParseEntries(nil, t.shown, m.frame.entries) // the frame that carries them has a later base
	m.frame.entries = protocol.AppendEntries(nil, t.shown+1, unsent)
	m.takeStep(t.zone.Finish(m.onSealed))
}

// fail ends the match at its last sealed tick, for a fault of the game.
func (m *Master) fail(fault error) {
	m.State.Release()
	m.fault, m.State.sim = fault, nil
	m.beginEnd(protocol.EndPanic, fault.Error())
}

// Fault returns what the game did wrong, if that ended the match.
func (m *Master) Fault() error { return m.fault }

func (m *Master) beginEnd(reason, detail string) {
	if !m.stage.fire(onEnd) {
		return
	}
	const limit = 1024
	detail = clip(detail, limit)
	m.State.Ending, m.record.urgent = &pb.Status{Phase: pb.Phase_PHASE_ENDED, Reason: reason, Detail: detail}, true
	if m.State.Spec.Zone == protocol.MainZone {
		m.Players.noteLastLeavers(m.State.transfers.lastLeavers())
	}
	m.concludeEnd()
}

// concludeEnd emits "ended" unless another zone may still have key events: it must be the match's last.
func (m *Master) concludeEnd() {
	if len(m.State.unendedZones()) == 0 && m.stage.fire(onZonesEnded) {
		m.emit(&pb.Event{Kind: protocol.EventEnded, Seat: uint32(game.Nobody), Reason: m.State.Ending.Reason, Detail: m.State.Ending.Detail})
	}
}

// unendedZones returns the zones that the main zone has to wait for. One whose journal was damaged
// waits for none: it cannot tell which of their events it has numbered.
func (s *State) unendedZones() (names []string) {
	if s.Spec.Zone != protocol.MainZone || s.salvaged {
		return nil
	}
	for _, z := range s.Spec.Zones {
		if z.Name != protocol.MainZone && !s.transfers.counts.of(z.Name).GetEnded() {
			names = append(names, z.Name)
		}
	}
	return names
}

func (m *Master) zoneEnded(zone, reason, detail string) {
	m.State.transfers.change(zone).Ended = true
	m.End(reason, detail)
	m.concludeEnd()
}

// ZoneGone says that another zone's journal is closed, or will never be made. That ends the match.
func (m *Master) ZoneGone(zone string) {
	detail := fmt.Sprintf("zone %s is gone", zone)
	switch secondary := protocol.SecondaryZone(m.State.Spec); {
	case !secondary && m.stage.hearsZones() && !m.State.transfers.counts.of(zone).GetEnded():
		m.zoneEnded(zone, protocol.EndJournal, detail)
	case secondary && zone == protocol.MainZone:
		m.End(protocol.EndJournal, detail)
		m.Published(m.record.finalEvent) // nobody is left to number them
	}
}
