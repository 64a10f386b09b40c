package actors

import (
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/roster"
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

// A match is the actor that owns a match's roster, start and end, and supervises its zone. Its
// state is kept in that zone's journal. Of many zones, each has such an actor beside it, and keeps
// its own roster; the one beside the main zone speaks for the match.
type match struct {
	*Env
	id     string
	nonce  uint64
	epoch  protocol.Epoch
	roster *roster.Roster
	child  *zone
	done   func(outcome)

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
			m.call(c, msg)
		}
	case report:
		m.review(c, msg)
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

func (m *match) call(c actor.Context, request *pb.Call) {
	decided := call{Call: request, from: c.Sender()}
	if m.zoned() {
		if request.GetCommand() != nil {
			m.roster.Touch(m.Scheduler.Now())
		}
		c.Send(m.zone, decided)
		return
	}
	if changesRoster(request) && m.child.crowded.Load() {
		c.Respond(busy(m.id))
		return
	}
	switch body := request.Body.(type) {
	case *pb.Call_Join:
		if zone := body.Join.GetZone(); zone != "" && zone != protocol.MainZone {
			c.Respond(refusal(protocol.NotFound, fmt.Sprintf("zone: match %s has no %.80q", m.id, zone)))
			return
		}
		var refused *pb.Refusal
		if decided.member, refused = m.roster.Reserve(body.Join); refused != nil {
			c.Respond(&pb.Answer{Refusal: refused})
			return
		}
	case *pb.Call_Kick:
		decided.absent = !m.roster.Kick(body.Kick)
	case *pb.Call_Command:
		m.roster.Touch(m.Scheduler.Now())
	}
	decided.roster = m.roster.State()
	if m.listed != nil {
		m.list(m.listed)
	}
	c.Send(m.zone, decided)
}

func (m *match) zoned() bool { return m.roster.Spec().Zone != "" }

func (m *match) review(c actor.Context, r report) {
	if m.zoned() {
		m.reviewZone(c, r)
		return
	}
	before := m.roster.State()
	verdict := m.roster.Review(m.Scheduler.Now(), r.presence)
	if m.roster.State() != before {
		c.Send(m.zone, setRoster{m.roster.State()})
	}
	if verdict.Idle {
		c.Send(m.zone, idle)
	} else if verdict.CanStart && r.description.Status.Phase == pb.Phase_PHASE_WAITING {
		c.Send(m.zone, start{verdict.Lead})
	}
	m.list(r.description)
}

var idle = end{protocol.EndIdle, "it had no players, and no commands, for its idle timeout"}

func (m *match) reviewZone(c actor.Context, r report) {
	for _, p := range r.presence {
		if roster.Lapsed(p) {
			c.Send(m.zone, evict{p.Ticket})
		}
	}
	census := r.description.Census
	if census == nil || len(census.Members) > 0 {
		m.roster.Touch(m.Scheduler.Now())
	}
	if m.roster.Review(m.Scheduler.Now(), nil).Idle {
		c.Send(m.zone, idle)
	}
	m.list(r.description)
}

// list tells the cluster of the match when its phase or its roster has changed. The listing leaves
// out what changes with every tick.
func (m *match) list(d *pb.Description) {
	roster := m.roster.State()
	if m.zoned() {
		roster = d.Census
	}
	if m.listed == nil || m.listed.Status.Phase != d.Status.Phase || m.listed.Roster != roster {
		m.listed = &pb.Description{Spec: d.Spec, Status: d.Status, Node: d.Node, Epoch: d.Epoch, Roster: roster}
		m.Directory.Own(m.listed)
	}
}
