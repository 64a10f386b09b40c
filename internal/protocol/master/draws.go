package master

import (
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxDraws bounds the requests that one frame carries.
const maxDraws = 64

// drawRequests are the traced actions that wait for the next frame.
type drawRequests struct {
	waiting []*pb.DrawRequest
	viewer  int // the seat that was asked last
}

// AskViewer has the next frame ask another player's gateway when that player drew a traced action. The players take
// turns. In a match of turns there is no match time to measure by.
func (m *Master) AskViewer(now time.Duration, r *pb.DrawRequest) {
	d, seats := &m.draws, m.seats.occupants
	if protocol.Epoch(r.Epoch) != m.epoch || len(d.waiting) == maxDraws || m.State.Spec.Turns {
		return
	}
	for range seats {
		d.viewer = (d.viewer + 1) % len(seats)
		if o := &seats[d.viewer]; d.viewer != int(r.Sender) && o.joined && o.isConnected(now) {
			r.Viewer, d.waiting = uint32(d.viewer), append(d.waiting, r)
			return
		}
	}
}
