package master

import (
	"slices"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// In a match of many zones, a client gets the key events of its own zone from that zone, and those of the others from
// the main zone, which has them all. It keeps the number of the last one from each zone. Either source continues from
// that number and leaves out nothing that is for the client, so it gets each zone's events once and in order.

func (s *State) zoneIndex(name string) int {
	return slices.IndexFunc(s.Spec.Zones, func(z *pb.Zone) bool { return z.Name == name })
}

// relay answers a gateway that asks the main zone for the key events that its client lacks. The counts are those of
// the record that has the last final event.
func (s *State) relay(a *pb.Attach, finalEvent uint64, counts zoneCounts) *pb.Attached {
	relayed, heard := new(pb.Relayed), a.Hello.GetHeard()
	reply := &pb.Attached{Id: a.Id, Relayed: relayed, LastEvent: finalEvent}
	for _, z := range s.Spec.Zones {
		relayed.Zones = append(relayed.Zones, z.Name)
	}
	if len(heard) != len(relayed.Zones) { // the client begins here
		for _, name := range relayed.Zones {
			last := counts.of(name).GetEvents()
			if name == protocol.MainZone {
				last = finalEvent
			}
			relayed.Heard = append(relayed.Heard, last)
		}
		return reply
	}
	var l protocol.Listener
	if player := s.players.get(a.Listener); player != nil {
		l = protocol.Listener{Visitor: player.Visitor, Player: player.Player, Team: player.Team}
	} else if a.Listener != 0 {
		// The player is out, and its name and team are forgotten. The public events alone would take the client past its own.
		reply.Relayed = nil
		return reply
	}
	for _, e := range s.events.between(0, finalEvent) {
		if !l.HearsAnywhere(e) {
			continue
		}
		zone, seq := protocol.Origin(protocol.MainZone, e)
		if i := s.zoneIndex(zone); i >= 0 && seq > heard[i] {
			relayed.Events = append(relayed.Events, protocol.ForPlayerElsewhere(protocol.MainZone, e))
		}
	}
	return reply
}

// beforeArrival returns this zone's key events for a client that come before those of a Welcome, and that the main zone
// has not relayed to it yet. The Attach is one that has been located.
func (s *State) beforeArrival(a *pb.Attach, w *pb.Welcome) *pb.Relayed {
	heard, i := a.Hello.GetHeard(), s.zoneIndex(s.Spec.Zone)
	if !a.Hello.GetResumed() || i < 0 || len(heard) != len(s.Spec.Zones) {
		return nil
	}
	l, relayed := s.listener(a), new(pb.Relayed)
	for _, e := range s.events.between(heard[i], min(a.Hello.LastEvent, w.LastEvent)) {
		if protocol.OwnEvent(s.Spec.Zone, e) && l.HearsAnywhere(e) {
			relayed.Events = append(relayed.Events, protocol.ForPlayerElsewhere(s.Spec.Zone, e))
		}
	}
	return relayed
}

// lastEventOfVisit returns the number up to which the final key events are from before a player's departure.
func (s *State) lastEventOfVisit(account *pb.Account, finalEvent uint64) uint64 {
	for _, e := range slices.Backward(s.events.kept) {
		if own := protocol.OwnEvent(s.Spec.Zone, e); own && e.Tick <= account.LeftAt {
			break
		} else if own {
			finalEvent = min(finalEvent, e.Seq-1)
		}
	}
	return finalEvent
}
