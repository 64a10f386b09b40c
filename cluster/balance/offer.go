package balance

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Offer returns what the node that is to take a zone is asked first. The zone stands still only once that has agreed.
func (m Move) Offer(from capacity.Status, asked bool) *pb.Offer {
	return &pb.Offer{Match: m.Key, Reason: m.Reason, Work: m.Work.Microseconds(), Load: from.Load - m.Load, Zones: uint32(from.Zones), Asked: asked}
}

// Consider answers an offer by this node's own figures, which the sender knew only as they were. If it agrees, it sets
// the zone's CPU aside, so that many nodes cannot fill it at once. Busy means that the sender may soon ask again.
func Consider(now time.Duration, ledger *capacity.Ledger, o *pb.Offer) *pb.Refusal {
	self, work := ledger.Status(), protocol.Micros(o.Work)
	after := self.Load + ledger.LoadOf(work)
	switch {
	case o.Match == protocol.QueueKey:
		return nil
	case o.Reason == pb.Offer_REASON_DRAIN:
		return ledger.AdmitMove(now, o.Match, work, capacity.DrainUpTo)
	case o.Reason == pb.Offer_REASON_CPU && !evensLoad(o.Load, after),
		o.Reason == pb.Offer_REASON_COUNT && !evensCount(int(o.Zones), self.Zones, o.Load, after):
		return protocol.RefuseFull(protocol.LimitCPU, fmt.Sprintf("it has %d matches and a load of %.0f%% already", self.Zones, 100*self.Load))
	case !o.Asked && ledger.Filling():
		return protocol.Refuse(protocol.Busy, "other matches are on their way to it")
	}
	return ledger.AdmitMove(now, o.Match, work, capacity.NewUpTo)
}

// evensLoad takes two nodes' loads after a move. The one that gave must still be the busier, so no move calls for another back.
func evensLoad(from, to float64) bool { return from-to >= stopGap }

// evensCount takes their counts before a move, and their loads after it.
func evensCount(fromZones, toZones int, from, to float64) bool {
	return fromZones > toZones+1 && to <= max(from, lightUpTo-stopGap)
}
