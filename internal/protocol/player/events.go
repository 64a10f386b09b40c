package player

import (
	"cmp"

	"github.com/tickmesh/tickmesh/game"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// keyEvents lets each key event through once, though it may come on two connections, or from two zones.
type keyEvents struct {
	last  map[string]uint64 // by zone
	zones []string          // in the order of Hello.Heard, once a gateway has named them
}

func (k *keyEvents) advance(zone string, seq uint64) (fresh bool) {
	if fresh = seq > k.last[zone]; fresh {
		k.last[zone] = seq
	}
	return fresh
}

func (k *keyEvents) heard() (heard []uint64) {
	for _, zone := range k.zones {
		heard = append(heard, k.last[zone])
	}
	return heard
}

// takeEvents passes events on. Those that name no zone are of the one given.
func (s *Session) takeEvents(zone string, events []*pb.Event) {
	for _, e := range events {
		e.Zone = cmp.Or(e.Zone, zone)
		if len(s.events.last) > game.MaxZones+1 { // no honest gateway names more
			return
		}
		if (e.Seq == 0 || s.events.advance(e.Zone, e.Seq)) && s.hooks.Event != nil {
			s.hooks.Event(e)
		}
	}
}

// superseded reports whether a later connection is in use. The events of an earlier one would leave a gap, since its
// frames are ignored.
func (s *Session) superseded(l *GatewayConn) bool { return l.opened < s.clock.active.order() }

// takeRelayed takes the key events of zones that the player was not in.
func (s *Session) takeRelayed(l *GatewayConn, r *pb.Relayed) {
	if s.superseded(l) || s.zone.closing {
		return
	}
	if n := len(r.GetZones()); s.events.zones == nil && n > 0 && n <= game.MaxZones && n == len(r.Heard) {
		s.events.zones = r.Zones
		for i, zone := range r.Zones {
			s.events.advance(zone, r.Heard[i])
		}
	}
	s.takeEvents("", r.GetEvents())
}
