package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// tryUpgrade answers whether another version can load the zone's state. The trial runs beside the ticks, so one that
// fails costs the players nothing.
func (z *zone) tryUpgrade(c actor.Context, version string) {
	trial, refused := z.master.UpgradeTrial(version)
	switch {
	case refused.GetReason() == protocol.Ended && z.master.Phase() != pb.Phase_PHASE_ENDED: // a crash could take that back
		c.Respond(refusal(protocol.Unavailable, "the match is ending"))
	case trial == nil:
		c.Respond(&pb.Answer{Refusal: refused})
	case z.trying.Swap(true):
		c.Respond(refusal(protocol.Unavailable, "another version is still loading a copy of its state"))
	default:
		from := c.Sender()
		z.env.Scheduler.Go(func() {
			answer := &pb.Answer{Refusal: trial()}
			z.trying.Store(false)
			z.env.System.Root.Send(from, answer)
		})
	}
}

// sendNotes tells the other zones of the match that this one is prepared for an upgrade.
func (z *zone) sendNotes(c actor.Context, now time.Duration) {
	note, to := z.master.UpgradeNotes(now)
	for _, zone := range to {
		key := protocol.ZoneKey(z.master.State.Spec.Match, zone)
		if node, _, listed := z.env.Directory.Owner(key); listed {
			c.Request(zonePID(node, key), note)
		}
	}
}

func (z *zone) receiveNote(c actor.Context, now time.Duration, note *pb.UpgradeNote) {
	if answer := z.master.ReceiveUpgradeNote(now, note); answer != nil && c.Sender() != nil {
		c.Request(c.Sender(), answer)
	}
}
