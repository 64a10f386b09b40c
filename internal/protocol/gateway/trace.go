package gateway

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// maxJourneys bounds the actions whose times are kept; past it the oldest goes unreported.
const maxJourneys = 256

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

	Rollback     uint32
	RollbackTook time.Duration
}

type journeys struct {
	open     []ActionTrace // by seq
	admitted int           // those from here on lack that time
}

func (j *journeys) depart(now time.Duration, seq uint32) {
	if len(j.open) == maxJourneys {
		j.close(maxJourneys / 2)
	}
	j.open = append(j.open, ActionTrace{Seq: seq, Arrived: now, Admitted: now})
}

func (j *journeys) close(n int) {
	j.open, j.admitted = slices.Delete(j.open, 0, n), max(j.admitted-n, 0)
}

func (j *journeys) forgetAfter(seq uint32) {
	j.open = slices.DeleteFunc(j.open, func(o ActionTrace) bool { return o.Seq > seq })
	j.admitted = len(j.open)
}

func (j *journeys) find(seq uint32) int {
	for i := range j.open {
		if j.open[i].Seq == seq {
			return i
		}
	}
	return -1
}

// Admitted notes when the peer had passed its latest actions on.
func (j *journeys) Admitted(now time.Duration) {
	for ; j.admitted < len(j.open); j.admitted++ {
		j.open[j.admitted].Admitted = now
	}
}

func (p *PlayerConn) arrive(now time.Duration, seq uint32, e *zones.Entry, f *DecodedFrame) {
	if i := p.find(seq); i >= 0 {
		offset, _ := p.out.Offset(f.Node)
		j := &p.open[i]
		j.Tick, j.Kind, j.Dropped, j.Node = e.Tick, e.Kind, e.Reason, f.Node
		j.Began, j.Published = protocol.Micros(f.Began)-offset, protocol.Micros(f.Published)-offset
		j.Received, j.Sent = f.Received, now
		j.Rollback, j.RollbackTook = f.Rollback, protocol.Micros(f.RollbackTook)
	}
}

// report completes the journeys that a ping tells of. The client's times are claims: they are held
// to what is possible, and only count for actions that really passed through here, once each.
func (p *PlayerConn) report(now time.Duration, ping *pb.Ping) {
	const longest = time.Minute
	for k := range min(len(ping.Seqs), len(ping.Took), len(ping.Ages), protocol.MaxReports) {
		i := p.find(ping.Seqs[k])
		if i < 0 {
			continue
		}
		if j := &p.open[i]; j.Tick != 0 {
			claimed := protocol.Micros(min(max(ping.Now, -maxStamp), maxStamp)) - protocol.Micros(ping.Ages[k])
			j.Issued = min(max(claimed, now-longest), j.Arrived)
			j.Confirmed = j.Issued + min(protocol.Micros(ping.Took[k]), longest)
			p.out.Confirmed(j)
		}
		p.close(i + 1)
	}
}
