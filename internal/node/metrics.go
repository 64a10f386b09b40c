package node

import (
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/core"
)

// exposeMetrics adds the metrics that are read from the node's parts, and not counted as things happen.
func exposeMetrics(n *Node) {
	t, s := n.core.Env.Telemetry, n.socket
	t.Gauge("matches", "Matches whose main zone runs on this node.", n.core.Host.Matches)
	t.Gauge("zones", "Zones that run on this node, start here, or are being handed over.", n.core.Host.Len)
	t.Gauge("peers", "Players and spectators who are connected to this node.", n.core.Gateway.Len)
	t.Gauge("feeds", "Zones whose frames this node follows for its players.", n.core.Gateway.Feeds)
	t.Gauge("load.percent", "The share of its cores that the node uses.", func() int { return core.Percent(n.core.Load.Status().Measured) })
	t.Gauge("load.expected.percent", "The same over a longer time, with the seats that are not in play yet.", func() int { return core.Percent(n.core.Load.Status().Load) })
	t.Gauge("backlog.bytes", "What waits for this node's players, or for their acknowledgements.", n.core.Gateway.Backlog)
	t.Gauge("nodes", "Nodes that this one holds to be alive.", func() int { return len(n.cluster.Members()) })
	t.Gauge("queue.frames", "Frames that wait to be published.", n.core.Env.QueuedFrames)
	t.Gauge("tickets.waiting", "Tickets that wait for a match, if the queue is on this node.", n.core.Env.WaitingTickets)
	t.Gauge("mesh.players", "Connections on this node whose players have opted in to a mesh.", n.core.Env.MeshPlayers)
	store := n.core.Env.Journal
	t.Gauge("store.used.percent", "How much of its limit the fullest stream takes.", func() int { return store.Usage().Percent() })
	t.Gauge("store.full", "1 while the store has no room for new matches.", func() int {
		if store.Usage().Full() {
			return 1
		}
		return 0
	})
	t.Total("store.trimmed_bytes", "History of running matches that this node has deleted to keep them running.", store.Trimmed)
	t.Total("udp.received", "Packets that have arrived.", func() int { return int(s.Counters().PacketsIn) })
	t.Total("udp.sent", "Packets that were sent.", func() int { return int(s.Counters().PacketsOut) })
	t.Total("udp.sent_bytes", "Their payload.", func() int { return int(s.Counters().BytesOut) })
	t.Total("udp.lost", "Packets that were too large to read, or that found a buffer of the socket full.", func() int {
		c := s.Counters()
		return int(c.Oversized + c.DroppedIn + c.DroppedOut)
	})
	stats := natsStats(n.store.Conn())
	t.Total("nats.sent", "Messages that the node has published to NATS.", func() int { return int(stats().OutMsgs) })
	t.Total("nats.sent_bytes", "Their payload.", func() int { return int(stats().OutBytes) })
	t.Total("nats.received", "Messages that it has got from NATS.", func() int { return int(stats().InMsgs) })
}

// natsStats returns a reader of a connection's counters that waits only a moment for fresh ones. A
// blocked write holds the connection's lock, and that is when the metrics are needed most.
func natsStats(conn *nats.Conn) func() nats.Statistics {
	var last atomic.Pointer[nats.Statistics]
	last.Store(new(nats.Statistics))
	var reading atomic.Bool
	return func() nats.Statistics {
		first := reading.CompareAndSwap(false, true)
		if first {
			read := make(chan struct{})
			go func() {
				last.Store(new(conn.Stats()))
				reading.Store(false)
				close(read)
			}()
			select {
			case <-read:
			case <-time.After(20 * time.Millisecond):
			}
		}
		return *last.Load()
	}
}
