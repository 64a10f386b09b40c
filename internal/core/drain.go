package core

import (
	"context"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/cluster/drain"
	"github.com/tickmesh/tickmesh/cluster/takeover"
	"github.com/tickmesh/tickmesh/internal/observe/history"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// adminName is what other nodes know the drainer by.
const adminName = "admin"

func adminPID(node string) *actor.PID { return actor.NewPID(node, adminName) }

// What the drainer is told by its own node.
type (
	beginDrain struct{}
	drainTimer struct{}
	moveEnded  struct{}
)

// drainer is the actor that empties its node. Its machine decides; it does the work.
type drainer struct {
	env     *actors.Env
	cluster *cluster.Cluster
	host    *actors.Host
	gateway *actors.Gateway
	life    context.Context
	timeout time.Duration
	drained func()

	machine *drain.Drain // nil until the drain begins
	timer   scheduler.Timer
	began   time.Duration
	done    bool
}

func setDraining(m *membership.Member) { m.Status = membership.Draining }

func (d *drainer) receive(c actor.Context) {
	now := d.env.Scheduler.Now()
	switch c.Message().(type) {
	case *pb.Drain:
		if d.cluster.Self().Status == membership.Starting {
			c.Respond(&pb.Answer{Refusal: protocol.Refuse(protocol.Unavailable, "the node is still starting")})
			return
		}
		c.Respond(&pb.Answer{})
		d.begin(now)
	case beginDrain:
		d.begin(now)
	case moveEnded:
		d.machine.Moved(now)
	}
	if d.machine != nil && !d.done && d.life.Err() == nil {
		d.carryOut(c, d.machine.Advance(now, d.status()))
	}
}

func (d *drainer) begin(now time.Duration) {
	if d.machine != nil {
		return
	}
	d.cluster.Update(setDraining)
	d.env.Log.Info("draining", "matches", d.host.Len(), "peers", d.gateway.Len())
	d.began = now
	d.env.History.Add(history.Entry{Kind: history.Draining, Node: membership.NameOf(d.env.Self)})
	d.machine = drain.New(now, d.timeout)
	d.timer = d.env.Scheduler.NewTimer(func() { d.tell(drainTimer{}) })
}

func (d *drainer) tell(message any) { d.env.System.Root.Send(adminPID(d.env.Self), message) }

// status asks for the silent nodes first. One that comes back between the two looks is then not missed by both.
func (d *drainer) status() drain.Status {
	silent := slices.ContainsFunc(d.cluster.Lost(), inService)
	zones := d.host.Len()
	if d.host.HasQueue() {
		zones++
	}
	return drain.Status{Zones: zones, Running: d.running, Peers: d.gateway.Len(), Silent: silent,
		Others: slices.ContainsFunc(d.cluster.Members(), inService)}
}

func (d *drainer) running() (keys []string) {
	for _, l := range d.cluster.Listings() {
		if l.Owner == d.env.Self {
			keys = append(keys, l.Match)
		}
	}
	return keys
}

func (d *drainer) carryOut(c actor.Context, o drain.Orders) {
	for _, key := range o.Move {
		d.move(key)
	}
	if matches := d.host.Len(); o.Stranded > 0 && matches > 0 {
		d.env.Log.Warn("no node can take these matches; they wait in the journal for one that can", "matches", matches)
	}
	for _, key := range o.Park { // the next round tries again, so the answer goes to an actor that ignores it
		c.RequestWithCustomSender(actors.MatchPID(d.env.Self, key), moveTo(takeover.Park), actors.HostPID(d.env.Self))
	}
	if o.MovePlayers {
		d.gateway.Resupply(true)
	}
	d.done = o.Done
	if d.done {
		d.env.History.Add(history.Entry{Kind: history.Drained, Node: membership.NameOf(d.env.Self), Millis: new((d.env.Scheduler.Now() - d.began).Milliseconds())})
		d.drained()
	} else {
		d.timer.Set(o.Next)
	}
}

// move hands a zone to the best other node. If there is none, or it fails, the next round tries again.
func (d *drainer) move(key string) {
	var targets []membership.Member
	if l, ok := d.cluster.Find(key); ok && l.Owner == d.env.Self {
		targets = d.cluster.Place(l.Game, l.Version, schema.Shard(key), d.env.Self)
	}
	to := takeover.Park
	if len(targets) > 0 {
		to = targets[0].Address()
	} else if key != protocol.QueueKey { // which never ends, so it is left for any node to take
		d.tell(moveEnded{})
		return
	}
	d.env.Scheduler.Go(func() {
		_, _ = request.Ask(context.Background(), d.env.System, d.env.Scheduler, actors.MatchPID(d.env.Self, key), moveTo(to), askTimeout)
		d.tell(moveEnded{})
	})
}

func moveTo(node string) *pb.Call { return &pb.Call{Body: &pb.Call_Move{Move: node}} }
