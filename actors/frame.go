package actors

import (
	"sync"
	"sync/atomic"

	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A frame goes from a zone or the bus to a feed, and on to its peers. The last to be done with it
// puts it back in the pool. One that a peer keeps, or a mailbox refuses, is left to the collector.
type frame struct {
	raw      pb.Frame
	unpacked gateway.DecodedFrame
	encoded  []byte // if it comes from the bus; raw then points into it
	holders  atomic.Int32
}

var frames = sync.Pool{New: func() any { return new(frame) }}

func newFrame(encoded []byte) *frame {
	f := frames.Get().(*frame)
	f.encoded = encoded
	f.holders.Store(1)
	return f
}

// SizeVT makes a frame traffic.
func (f *frame) SizeVT() int { return len(f.encoded) }

func (f *frame) release() {
	if f.holders.Add(-1) > 0 {
		return
	}
	if f.encoded != nil { // events and names that peers still hold point into it too
		f.raw, f.encoded = pb.Frame{}, nil
	}
	frames.Put(f)
}
