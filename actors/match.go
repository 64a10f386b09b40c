package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// An outcome is what is to become of a match whose actor has stopped.
type outcome struct {
	again  bool   // it goes on, in a new epoch:
	moveTo string // on this node, or else here;
	end    *end   // but only to be ended
}

// superseded tells a match that a later epoch of it is running elsewhere.
type superseded struct{}

// A match is the actor that supervises a zone, and lists it in the directory. Of many zones, each has
// such an actor beside it; the one beside the main zone speaks for the match.
type match struct {
	*Env
	id    string
	nonce uint64
	epoch protocol.Epoch
	child *zone
	done  func(outcome)

	zone    *actor.PID
	listed  *pb.Description
	outcome outcome // until it is told otherwise, that of a failure
}

func (m *match) Receive(c actor.Context) {
	if m.done == nil {
		return
	}
	switch msg := c.Message().(type) {
	case abandoned:
		m.done = nil
	case *pb.Call:
		if msg.Nonce != 0 && msg.Nonce != m.nonce {
			c.Respond(refusal(OtherMatch, ""))
		} else {
			c.Send(m.zone, call{Call: msg, from: c.Sender()})
		}
	case report:
		m.list(msg)
	case *actor.Started:
		props := actor.PropsFromProducer(func() actor.Actor { return m.child }, m.inline("zone", &m.child.mailbox))
		m.zone, _ = c.SpawnNamed(props, zoneName) // the name is free, as its parent's was
	case finished:
		m.outcome = msg.outcome
		c.Stop(c.Self())
	case superseded:
		m.outcome = outcome{}
		c.Stop(c.Self())
	case *actor.Terminated:
		c.Stop(c.Self())
	case *actor.Stopped:
		m.Directory.Disown(m.id, m.epoch)
		m.done(m.outcome)
	}
}

// list tells the cluster of the match when its phase or its players have changed. The listing leaves
// out what changes with every tick.
func (m *match) list(r report) {
	if d := r.description; m.listed == nil || m.listed.Status.Phase != d.Status.Phase || m.listed.Roster != r.players {
		m.listed = &pb.Description{Spec: d.Spec, Status: d.Status, Node: d.Node, Epoch: d.Epoch, Roster: r.players}
		m.Directory.Own(m.listed)
	}
}
