package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Mesh carries notes between the peers of team-mates, on whichever nodes. It never blocks, and may
// lose a note.
type Mesh interface {
	// Enter makes a visitor a member of a team. Deliver gets its signals, on another goroutine.
	Enter(team string, visitor uint32, deliver func(*pb.MeshNote)) Membership
	// STUN returns the servers that this node's players should use.
	STUN() []string
}

// Membership is one peer's place in a team.
type Membership interface {
	Post(*pb.MeshNote)
	Mates(self *pb.Mate, seek *pb.Seek) []*pb.Mate
	Leave()
}

// signalling is the part of a peer that brings team-mates together.
type signalling struct {
	agent      *rendezvous.Agent // nil in a match without a mesh
	membership Membership        // nil unless the player has opted in
	lease      *time.Timer       // runs while there is a membership
}

// leaseDue has a peer check that its player still takes part. One who opts out just falls silent.
type leaseDue struct{}

// Welcomed and FromPlayer make a peer a gateway.MeshDriver.
func (p *peer) Welcomed(now time.Duration, w *pb.Welcome) {
	if p.agent == nil {
		p.agent = rendezvous.NewAgent(agentOutlet{p})
	}
	p.agent.Welcomed(now, w)
}

func (p *peer) FromPlayer(now time.Duration, message []byte) {
	if p.agent != nil {
		p.agent.FromPlayer(now, message)
	}
}

// receiveMesh takes the messages that the rest of the peer does not know.
func (p *peer) receiveMesh(c actor.Context) {
	if p.membership == nil {
		return
	}
	switch m := c.Message().(type) {
	case *pb.MeshNote:
		p.agent.Deliver(p.Scheduler.Now(), m)
	case leaseDue:
		if left := p.agent.Lapse(p.Scheduler.Now()); left > 0 {
			p.lease.Reset(left)
		} else {
			p.leaveMesh()
		}
	}
}

func (p *peer) leaveMesh() {
	if p.membership != nil {
		p.lease.Stop()
		p.membership.Leave()
		p.membership = nil
	}
}

type agentOutlet struct{ *peer }

func (o agentOutlet) ToPlayer(message []byte) { o.machine.SendMesh(o.Scheduler.Now(), message) }
func (o agentOutlet) Post(note *pb.MeshNote)  { o.membership.Post(note) }
func (o agentOutlet) STUN() []string          { return o.Mesh.STUN() }

func (o agentOutlet) Enter(team string, visitor uint32) {
	root, self := o.root, o.context.Self()
	o.membership = o.Mesh.Enter(team, visitor, func(note *pb.MeshNote) { root.Send(self, note) })
	clock := o.Scheduler
	o.lease = time.AfterFunc(rendezvous.SeekEvery, func() {
		root.Send(self, leaseDue{})
		clock.Flush()
	})
}

func (o agentOutlet) Mates(self *pb.Mate, seek *pb.Seek) []*pb.Mate {
	return o.membership.Mates(self, seek)
}
