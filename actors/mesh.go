package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Mesh carries signals between the peers of team-mates.
type Mesh any

// signalling is the part of a peer that brings team-mates together.
type signalling struct{}

// Welcomed and FromPlayer make a peer a gateway.MeshOutlet.
func (p *peer) Welcomed(time.Duration, *pb.Welcome) {}

func (p *peer) FromPlayer(time.Duration, []byte) {}

// receiveMesh takes the messages that the rest of the peer does not know.
func (p *peer) receiveMesh(actor.Context) {}

func (p *peer) leaveMesh() {}
