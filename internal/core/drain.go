package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/cluster/drain"
	"github.com/tickmesh/tickmesh/cluster/takeover"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/history"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// adminName is what other nodes know the drainer by.
const adminName = "admin"

const (
	// maxAsked is how many nodes are asked about a zone in one round.
	maxAsked    = 4
	declinedFor = time.Second
)

func adminPID(node string) *actor.PID { return actor.NewPID(node, adminName) }

// What the drainer is told by its own node.
type (
	beginDrain struct{}
	drainTimer struct{}
	moveEnded  struct {
		declined []declined
		stays    bool
	}
)

// declined is a node's answer to an offer. Until a time, it is offered only zones that need less work.
type declined struct {
	node        string
	work, until time.Duration
	why         error
}

// drainer is the actor that empties its node. Its machine decides; it does the work. It also passes other nodes'
// requests to the mover.
type drainer struct {
	env     *actors.Env
	cluster *cluster.Cluster
	host    *actors.Host
	gateway *actors.Gateway
	life    context.Context
	timeout time.Duration
	drained func()
	placer  *placer
	mover   *mover

	machine  *drain.Drain // nil until the drain begins
	timer    scheduler.Timer
	done     bool
	declined map[string]declined // by address
	warned   bool
	began    time.Duration
}

func setDraining(m *membership.Member) { m.Status = membership.Draining }

func (d *drainer) receive(c actor.Context) {
	now := d.env.Scheduler.Now()
	switch m := c.Message().(type) {
	case *pb.Offer:
		c.Respond(&pb.Answer{Refusal: d.mover.consider(m)})
		return
	case *pb.Rebalance:
		from := c.Sender()
		d.env.Scheduler.Go(func() { d.env.System.Root.Send(from, &pb.Answer{Moves: d.mover.rebalance(d.life)}) })
		return
	case *pb.Drain:
		if d.cluster.Self().Status == membership.Starting {
			c.Respond(&pb.Answer{Refusal: protocol.Refuse(protocol.Unavailable, "the node is still starting")})
			return
		}
		if refusal := neededByStore(d.cluster.Self(), d.cluster.Ready()); refusal != nil {
			c.Respond(&pb.Answer{Refusal: refusal})
			return
		}
		c.Respond(&pb.Answer{})
		d.begin(now)
	case beginDrain:
		d.begin(now)
	case moveEnded:
		d.machine.Moved(now)
		d.noteDeclined(m)
	}
	if d.machine != nil && !d.done && d.life.Err() == nil {
		d.carryOut(c, d.machine.Advance(now, d.status()))
	}
}

// neededByStore refuses a drain that would cost a stream its quorum, and so pause the matches of the nodes that stay. If
// no more than three store nodes are left in service, and no other, the whole cluster is taken to be stopping.
func neededByStore(self membership.Member, ready []membership.Member) *pb.Refusal {
	const replicas, quorum = 3, 2
	spare := slices.IndexFunc(ready, func(m membership.Member) bool { return !m.HoldsStore() })
	if spare < 0 && len(ready) <= replicas || !inService(self) {
		return nil
	}
	otherwise := "remove nodes with `tickmesh store --remove`"
	if spare >= 0 {
		otherwise = "drain the nodes that hold none, such as " + ready[spare].Name
	}
	for _, stream := range self.Current {
		others := 0
		for _, m := range ready {
			if m.Name != self.Name && slices.Contains(m.Current, stream) {
				others++
			}
		}
		if others < quorum {
			return protocol.Refuse(protocol.Conflict, fmt.Sprintf("the store would stop without node %s, since another replica of %s is away or behind: "+
				"wait for that, or first %s", self.Name, stream, otherwise))
		}
	}
	return nil
}

func (d *drainer) begin(now time.Duration) {
	if d.machine != nil {
		return
	}
	d.cluster.Update(setDraining)
	d.env.Log.Info("draining", "matches", d.host.Len(), "peers", d.gateway.Len())
	d.began = now
	d.env.History.Add(history.Entry{Kind: history.Draining, Node: membership.NameOf(d.env.Self)})
	d.machine, d.declined = drain.New(now, d.timeout), map[string]declined{}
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
	return drain.Status{Zones: zones, Running: d.running, Peers: d.gateway.Len(), Unsupplied: d.gateway.Unsupplied(), Silent: silent,
		Others: slices.ContainsFunc(d.cluster.Members(), inService)}
}

func (d *drainer) running() (keys []string) {
	for _, l := range d.cluster.Owned() {
		keys = append(keys, l.Match)
	}
	return keys
}

func (d *drainer) carryOut(c actor.Context, o drain.Orders) {
	for _, key := range o.Move {
		d.move(key, o.Force)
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

// move hands a zone to the best other node that has room. If there is none, or it fails, the next round tries again.
func (d *drainer) move(key string, force bool) {
	var zone capacity.Zone
	d.mover.load.with(func(now time.Duration, ledger *capacity.Ledger) { zone, _ = ledger.Zone(now, key) })
	targets := d.targets(key, zone, force)
	if len(targets) == 0 && key != protocol.QueueKey {
		d.tell(moveEnded{})
		return
	}
	d.env.Scheduler.Go(func() {
		var to string
		var ended moveEnded
		if key == protocol.QueueKey { // which never ends, so it is left for any node to take
			to = takeover.Park
		}
		for _, m := range targets[:min(len(targets), maxAsked)] {
			var err error
			if !force {
				err = d.mover.offer(d.life, m, &pb.Offer{Match: key, Reason: pb.Offer_REASON_DRAIN, Work: zone.Work.Microseconds()})
			}
			if err == nil {
				to = m.Address()
				break
			}
			ended.declined = append(ended.declined, declined{m.Address(), zone.Work, d.env.Scheduler.Now() + declinedFor, err})
		}
		if ended.stays = to == ""; !ended.stays {
			_, _ = request.Ask(context.Background(), d.env.System, d.env.Scheduler, actors.MatchPID(d.env.Self, key), moveTo(to), askTimeout)
		}
		d.tell(ended)
	})
}

// targets ranks the nodes to ask about a zone. It leaves the region that it has asked for only if that has no node for it.
func (d *drainer) targets(key string, zone capacity.Zone, force bool) []membership.Member {
	l, ok := d.cluster.Find(key)
	if !ok || l.Owner != d.env.Self {
		return nil
	}
	able := func(m membership.Member) bool { return m.Address() != d.env.Self && m.Has(l.Game, l.Version) }
	stays := l.Region != "" && slices.ContainsFunc(d.cluster.Candidates(), func(m membership.Member) bool { return able(m) && m.Region == l.Region })
	now := d.env.Scheduler.Now()
	return d.placer.rank(key, cmp.Or(l.Region, d.cluster.Self().Region), zone.Seats, func(m membership.Member) bool {
		last := d.declined[m.Address()]
		return able(m) && (force || takesRunning(m) && (!stays || m.Region == l.Region) && (now >= last.until || zone.Work < last.work))
	})
}

// noteDeclined keeps the next rounds from asking the same again and again.
func (d *drainer) noteDeclined(m moveEnded) {
	for _, answer := range m.declined {
		d.declined[answer.node] = answer
		if m.stays && !d.warned && api.Code(answer.why) == protocol.Full {
			d.warned = true
			d.env.Log.Warn("the other nodes have no room, so matches play on here until they end or the drain times out", "why", answer.why)
		}
	}
}

func moveTo(node string) *pb.Call { return &pb.Call{Body: &pb.Call_Move{Move: node}} }
