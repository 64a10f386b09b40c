package gateway

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// maxTraces bounds the actions whose times are kept; past it the oldest goes unreported.
const maxTraces = 256

// ActionTrace is the times of one action, from its issue to the player's seeing the result, all on the
// gateway's clock. It is complete only afterwards, so whether to trace it can depend on how it went.
type ActionTrace struct {
	Seq     uint32
	Tick    game.Tick
	Kind    zones.Kind
	Dropped zones.Drop
	Node    string // that ran the zone

	Issued, Arrived, Admitted time.Duration
	Began, Published          time.Duration // the frame that showed it
	Received, Sent, Confirmed time.Duration

	// Of that frame. Origin is when match time was zero.
	Epoch  protocol.Epoch
	Shown  game.Tick
	Origin time.Duration

	Rollback     uint32
	RollbackTook time.Duration
}

// actionTraces holds the traces of the actions that the player has not reported on yet.
type actionTraces struct {
	open     []ActionTrace // by seq
	admitted int           // those from here on lack that time
}

func (t *actionTraces) begin(now time.Duration, seq uint32) {
	if len(t.open) == maxTraces {
		t.close(maxTraces / 2)
	}
	t.open = append(t.open, ActionTrace{Seq: seq, Arrived: now, Admitted: now})
}

func (t *actionTraces) close(n int) {
	t.open, t.admitted = slices.Delete(t.open, 0, n), max(t.admitted-n, 0)
}

func (t *actionTraces) forgetAfter(seq uint32) {
	t.open = slices.DeleteFunc(t.open, func(o ActionTrace) bool { return o.Seq > seq })
	t.admitted = len(t.open)
}

func (t *actionTraces) find(seq uint32) int {
	for i := range t.open {
		if t.open[i].Seq == seq {
			return i
		}
	}
	return -1
}

// Admitted notes when the peer had passed its latest actions on.
func (p *PlayerConn) Admitted(now time.Duration) {
	for t := &p.traces; t.admitted < len(t.open); t.admitted++ {
		t.open[t.admitted].Admitted = now
	}
}

func (t *actionTraces) shown(now, origin time.Duration, seq uint32, e *zones.Entry, f *DecodedFrame, out Driver) {
	if i := t.find(seq); i >= 0 {
		offset, _ := out.Offset(f.Node)
		a := &t.open[i]
		a.Tick, a.Kind, a.Dropped, a.Node = e.Tick, e.Kind, e.Reason, f.Node
		a.Began, a.Published = protocol.Micros(f.Began)-offset, protocol.Micros(f.Published)-offset
		a.Received, a.Sent = f.Received, now
		a.Epoch, a.Shown, a.Origin = protocol.Epoch(f.Epoch), game.Tick(f.Shown), origin
		a.Rollback, a.RollbackTook = f.Rollback, protocol.Micros(f.RollbackTook)
	}
}

// report completes the traces that a ping tells of. The client's times are claims: they are held
// to what is possible, and only count for actions that really passed through here, once each.
func (t *actionTraces) report(now time.Duration, ping *pb.Ping, out Driver) {
	const longest = time.Minute
	for k := range min(len(ping.Seqs), len(ping.Took), len(ping.Ages), protocol.MaxReports) {
		i := t.find(ping.Seqs[k])
		if i < 0 {
			continue
		}
		if a := &t.open[i]; a.Tick != 0 {
			claimed := protocol.Micros(min(max(ping.Now, -maxStamp), maxStamp)) - protocol.Micros(ping.Ages[k])
			a.Issued = min(max(claimed, now-longest), a.Arrived)
			a.Confirmed = a.Issued + min(protocol.Micros(ping.Took[k]), longest)
			out.Confirmed(a)
		}
		t.close(i + 1)
	}
}
