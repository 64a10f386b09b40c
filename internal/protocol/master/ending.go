package master

import (
	"fmt"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// End ends the match. Players and backends hear of it when that is final.
func (m *Master) End(reason, detail string) {
	if m.Ending == nil && !m.HandedOver {
		m.settle()
		m.finish(reason, detail)
	}
}

// finish stops the zone for good. The main zone of many then winds up: its "ended" must be the
// match's last key event, so it waits for the last of every other zone.
func (m *Master) finish(reason, detail string) {
	if m.Ending != nil || m.released {
		return
	}
	const limit = 1024
	detail = string([]rune(detail[:min(len(detail), limit)])) // valid UTF-8, as protobuf demands
	m.halted, m.urgent, m.HandedOver = true, true, false
	m.Ending = &pb.Status{Phase: pb.Phase_PHASE_ENDED, Reason: reason, Detail: detail}
	m.WindingUp = true
	m.conclude()
}

func (m *Master) conclude() {
	waiting := false
	m.eachUnended(func(string) { waiting = true })
	if m.WindingUp && !waiting {
		m.WindingUp = false
		m.emit(&pb.Event{Kind: protocol.EventEnded, Seat: uint32(game.Nobody), Reason: m.Ending.Reason, Detail: m.Ending.Detail})
	}
}

// eachUnended visits the zones that the main zone would have to wait for. One whose journal was
// damaged waits for none: it cannot tell which of their events it has numbered.
func (m *Master) eachUnended(visit func(zone string)) {
	if m.Spec.Zone != protocol.MainZone || m.salvaged {
		return
	}
	for _, z := range m.Spec.Zones {
		if z.Name != protocol.MainZone && !findCorrespondent(m.correspondents, z.Name).GetEnded() {
			visit(z.Name)
		}
	}
}

func (m *Master) zoneEnded(zone, reason, detail string) {
	m.correspondent(zone).Ended = true
	m.End(reason, detail)
	m.conclude()
}

// ZoneGone says that another zone's journal is closed, or will never be made. That ends the match.
func (m *Master) ZoneGone(zone string) {
	detail := fmt.Sprintf("zone %s is gone", zone)
	switch {
	case !protocol.SecondaryZone(m.Spec):
		if !m.HandedOver && !findCorrespondent(m.correspondents, zone).GetEnded() && (m.Ending == nil || m.WindingUp) {
			m.zoneEnded(zone, protocol.EndJournal, detail)
		}
	case zone == protocol.MainZone:
		m.End(protocol.EndJournal, detail)
		m.Published(m.finalEvent) // nobody is left to number them
	}
}
