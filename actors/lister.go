package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/observe/listing"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const listerName = "lister"

// ListerPID is the actor that answers other nodes from a node's table of zones.
func ListerPID(node string) *actor.PID { return actor.NewPID(node, listerName) }

// SpawnLister starts that actor.
func (h *Host) SpawnLister() error { return h.env.Spawn(listerName, h.serveListing) }

func (h *Host) serveListing(c actor.Context) {
	switch m := c.Message().(type) {
	case *pb.ListQuery:
		c.Respond(&pb.Answer{Listed: h.List(m)})
	case *pb.ZoneReport:
		h.env.listing.Hear(h.env.Scheduler.Now(), m)
	}
}

// List answers a query with this node's own matches, and those that it holds for dead nodes.
func (h *Host) List(q *pb.ListQuery) *pb.Listed {
	e := h.env
	orphans, maxBytes := e.Directory.Orphans(), min(e.conn.MaxPayload()/2, 512<<10)
	if q.Limit > 0 {
		return e.listing.Search(e.Scheduler.Now(), q, maxBytes, orphans...)
	}
	counts := e.listing.Count()
	counts.Queue, counts.Held = h.HasQueue(), listing.Hearsay(q, orphans, listing.Dead, maxBytes).Held
	return counts
}

// Matches counts those whose main zone runs here.
func (h *Host) Matches() int { return int(h.env.listing.Count().Matches) }

// report writes the zone's row in the node's table. One of many zones also tells the main zone's node.
func (z *zone) report(now time.Duration) {
	stats := z.master.Stats
	sample := listing.Sample{Ticks: z.ticks, Overruns: z.overruns, Actions: stats.Actions, Late: stats.Late, Dropped: stats.Dropped, Desyncs: stats.Desyncs}
	sample.Slowest, sample.RTT = z.master.SlowestLink(now)
	report := z.row.Put(now, z.master.Describe(now), sample)
	if report == nil {
		return
	}
	if node, _, ok := z.env.Directory.Owner(report.Match); ok && node != z.env.Self {
		z.env.System.Root.Send(ListerPID(node), report)
	} else {
		z.env.listing.Hear(now, report)
	}
}
