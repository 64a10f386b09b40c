package protocol

import (
	"slices"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// Uplink is a gateway's message to a zone, together with the actions that the gateway parsed to
// validate it. A zone on the same node uses those, and so does not parse them again.
type Uplink struct {
	pb.Uplink
	Parsed []zones.Action

	data []byte // of Parsed, in a copy
}

// CopyFrom makes u a copy for a zone on the same node, and uses its buffers again. The copy shares no
// memory with src, and has the actions only in Parsed.
func (u *Uplink) CopyFrom(src *Uplink) {
	u.Uplink = pb.Uplink{Seat: src.Seat, Ticket: src.Ticket, Session: src.Session, Epoch: src.Epoch, First: src.First,
		Through: src.Through, Arrived: src.Arrived, Rtt: src.Rtt, Synchronized: src.Synchronized, Leave: src.Leave, Flooding: src.Flooding}
	u.Parsed, u.data = append(u.Parsed[:0], src.Parsed...), u.data[:0]
	for i := range u.Parsed {
		start := len(u.data)
		u.data = append(u.data, u.Parsed[i].Data...)
		u.Parsed[i].Data = u.data[start:]
	}
}

// slabSize is how many bytes share an allocation.
const slabSize = 512

// A Slab copies what is only lent. A few bytes each, its copies share a block that is freed as a whole.
type Slab struct{ block []byte }

// Copy returns a copy, which nobody may change.
func (s *Slab) Copy(data []byte) []byte {
	if len(data) > cap(s.block)-len(s.block) {
		s.block = make([]byte, 0, max(slabSize, len(data)))
	}
	start := len(s.block)
	s.block = append(s.block, data...)
	return slices.Clip(s.block[start:])
}
