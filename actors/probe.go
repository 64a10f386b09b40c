package actors

import (
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Probe shows the simulation the actors' state machines, which is safe only where one thing runs at a time. A real node has none.
type Probe interface {
	// Frame is lent each frame that a zone publishes.
	Frame(*master.Master, *pb.Frame)
	// NeedsEntities reports whether those must have their Entities, even if nobody else reads them.
	NeedsEntities(*pb.Spec) bool
	// Peer stands in for gateway.NewPlayerConn.
	Peer(pass protocol.Pass, driver PeerDriver, now time.Duration) *gateway.PlayerConn
}

// PeerDriver is all that a peer does for its state machine.
type PeerDriver interface {
	gateway.Driver
	gateway.MeshDriver
	gateway.MoveDriver
	gateway.DrawDriver
}
