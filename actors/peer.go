package actors

import (
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/runtime/mailbox"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// What a gateway tells its peers.
type (
	// resupply has a peer send new spare tokens.
	resupply struct{ move bool }
	// moveDue has a peer welcome a player who is moving here.
	moveDue struct{}
	// shedChanged says that the node has become short of CPU, or no longer is.
	shedChanged struct{}
)

// A localUplink takes parsed actions from a peer to a zone on the same node, which puts it back in the pool.
type localUplink struct {
	uplink protocol.Uplink
	from   *actor.PID
}

var localUplinks = sync.Pool{New: func() any { return new(localUplink) }}

// workspaces are lent to peers for one message. A zone's peers run one after another on one goroutine, and so get the same.
var workspaces = sync.Pool{New: func() any { return gateway.NewWorkspace() }}

// SizeVT makes an uplink a message that a full mailbox refuses.
func (u *localUplink) SizeVT() int { return u.uplink.SizeVT() }

// A peer is the actor of one connection, and the gateway.Driver of its state machine.
type peer struct {
	env       *Env
	machine   *gateway.PlayerConn
	context   actor.Context
	conn      Conn
	feeds     peerFeeds
	asked     *pb.Attach // a copy of the latest, since whoever answers may change it
	askedMain *pb.Attach // likewise, for other zones' key events
	remote    *actor.PID // the last zone on another node that it sent to, which remembers the way there
	remoteKey string
	held      bool // the last packet has waited for its zone's tick

	pass      protocol.Pass
	refusal   *pb.Refusal // decided before the player has spoken
	gateway   *Gateway
	sparesVia string     // the node that the player's spare tokens name first
	counted   int        // of its backlog, in the node's
	supplied  bool       // it is counted among those that need no spare token
	mesh      *meshAgent // nil in a match without a mesh
}

func newPeer(g *Gateway, pass protocol.Pass, conn Conn, refusal *pb.Refusal) (*actor.Props, mailbox.Address) {
	env := g.env
	inbox := env.mailboxes.New("peer", mailbox.Always)
	p := &peer{env: env, conn: conn, pass: pass, refusal: refusal, gateway: g,
		feeds: peerFeeds{registry: &env.feeds, life: g.life, mailbox: inbox, match: pass.Match, delayed: pass.Delay > 0}}
	return inbox.Props(func() actor.Actor { return p }), inbox.Address()
}

func (p *peer) Receive(c actor.Context) {
	work := workspaces.Get().(*gateway.Workspace)
	if p.machine != nil {
		p.machine.Use(work)
	}
	p.receive(c)
	workspaces.Put(work)
}

func (p *peer) receive(c actor.Context) {
	now := p.env.Scheduler.Now()
	if p.machine != nil {
		p.machine.Ration(p.env.backlogs.share())
	}
	switch m := c.Message().(type) {
	case *mailbox.Packet:
		p.receivePacket(now, m)
	case *sharedFrame:
		p.receiveFrame(now, m)
		p.feeds.mailbox.Describe(now, p)
	case *pb.Attached:
		p.answered(c, now, m)
	case journalAnswer:
		p.attached(c, now, m.reply)
	case zoneMoved:
		p.machine.Reattach(now)
	case feedRestarted:
		p.feeds.followAgain(c)
	case shedChanged:
		p.machine.Shed(now, p.gateway.shedding.Load())
	case moveDue:
		p.machine.FinishMove(now)
	case resupply:
		p.machine.Resupply(now, m.move)
	case *pb.MeshNote:
		p.mesh.deliver(now, m)
	case meshLeaseDue:
		p.mesh.checkLease(now)
	case *actor.Started:
		p.start(c, now)
	case *actor.Stopping:
		p.stop(c)
		return
	default:
		return
	}
	p.feeds.update(c, p.machine)
	p.env.backlogs.count(&p.counted, p.machine.Backlog())
	p.setSupplied(!p.machine.NeedsSpares())
	if p.machine.Done() {
		p.conn.Close()
	}
}

func (p *peer) setSupplied(supplied bool) {
	if supplied && !p.supplied {
		p.gateway.supplied.Add(1)
	} else if p.supplied && !supplied {
		p.gateway.supplied.Add(-1)
	}
	p.supplied = supplied
}

func (p *peer) start(c actor.Context, now time.Duration) {
	p.context = c
	if p.env.Probe == nil {
		p.machine = gateway.NewPlayerConn(p.pass, p, now)
	} else {
		p.machine = p.env.Probe.Peer(p.pass, p, now)
	}
	if p.refusal != nil {
		p.machine.Refuse(now, p.refusal)
	}
}

func (p *peer) stop(c actor.Context) {
	p.env.backlogs.count(&p.counted, 0)
	p.setSupplied(false)
	p.feeds.leave(c, p.feeds.following)
	if p.mesh != nil {
		p.mesh.leave()
	}
	p.conn.Close()
}

func (p *peer) receivePacket(now time.Duration, packet *mailbox.Packet) {
	p.held = packet.Held
	fresh := p.machine.ReceiveLate(now, packet.Arrived, packet.Payload)
	if fresh && !packet.Held && p.env.Telemetry.Tracing() { // a wait in a batch is the zone's, and not the peer's
		p.machine.Admitted(p.env.Scheduler.Now())
	}
}

func (p *peer) receiveFrame(now time.Duration, f *sharedFrame) {
	kept := p.machine.Frame(now, &f.decoded)
	if !kept {
		f.release()
	}
}

// answered takes a zone's answer to an Attach, or has the journal confirm it.
func (p *peer) answered(c actor.Context, now time.Duration, m *pb.Attached) {
	switch doubtful := m.Refusal.GetReason() == protocol.Ended && m.Welcome == nil; {
	case doubtful && gateway.AnswersRelay(m) && p.askedMain != nil:
		c.Request(p.feeds.main().pid, askJournal{proto.CloneOf(p.askedMain)})
	case doubtful && p.asked != nil && !p.asked.Rematch:
		c.Request(p.feeds.own.pid, askJournal{proto.CloneOf(p.asked)})
	default:
		p.attached(c, now, m)
	}
}

func (p *peer) attached(c actor.Context, now time.Duration, m *pb.Attached) {
	p.machine.Attached(now, m)
	p.feeds.update(c, p.machine)
	if p.owner() != p.sparesVia { // the player has changed zones, or its zone nodes
		p.machine.RenewSpares()
	}
}

// owner returns the address of the node that runs the player's zone, if it is known.
func (p *peer) owner() (address string) {
	if p.feeds.own != nil {
		address, _, _ = p.env.Directory.Owner(p.feeds.own.key)
	}
	return address
}

func (p *peer) ToPlayer(payload []byte) { p.conn.Send(payload) }

// Attach goes to the feed if no node lists the zone, since the match may be over.
func (p *peer) Attach(node string, a *pb.Attach) {
	p.feeds.update(p.context, p.machine) // first, so that no frame falls between the Welcome and the feed
	feed := p.feeds.own
	if a.Relay {
		feed, p.askedMain = p.feeds.main(), proto.CloneOf(a)
	} else {
		p.asked = proto.CloneOf(a)
	}
	if node == "" {
		node, _, _ = p.env.Directory.Owner(feed.key)
	}
	switch {
	case node != "":
		p.context.Request(zonePID(node, feed.key), a)
	case !a.Rematch || a.Hello.GetResumed(): // one who waits for a rematch knows that already
		p.context.Request(feed.pid, a)
	}
}

// Uplink has one route to a zone on this node, and one to a zone on another.
func (p *peer) Uplink(node string, u *protocol.Uplink) {
	if node == p.env.Self {
		m := localUplinks.Get().(*localUplink)
		m.from = p.context.Self()
		m.uplink.CopyFrom(u)
		p.context.Send(p.feeds.own.localZone, m)
		return
	}
	if key := p.feeds.own.key; key != p.remoteKey || node != p.remote.Address {
		p.remoteKey, p.remote = key, zonePID(node, key)
	}
	if !p.held { // then nothing here knows when the other node ticks, so no packet for it should wait
		p.env.Scheduler.Hurry()
	}
	p.context.Request(p.remote, &u.Uplink) // it is encoded before this returns
}

func (p *peer) Offset(node string) (time.Duration, bool) {
	if node == p.env.Self {
		return 0, true
	}
	return p.env.Directory.Offset(node)
}

func (p *peer) Spares() ([][]byte, []string) {
	p.sparesVia = p.owner()
	return p.gateway.tokens.Spares(p.machine.Pass(), p.sparesVia, p.machine.Returning())
}

// IsLocal, BeginMove and FinishMoveAt make a peer a gateway.MoveDriver.
func (p *peer) IsLocal(node string) bool { return node == p.env.Self }

func (p *peer) FinishMoveAt(at time.Duration) {
	inbox := p.feeds.mailbox.Address()
	p.env.Scheduler.NewTimer(func() { inbox.Send(moveDue{}) }).Set(at)
}

// BeginMove waits for the directory to agree, which the tokens go by.
func (p *peer) BeginMove(node string) bool {
	_, websocket := p.conn.(interface{ Transport() string })
	return p.pass.Via != p.gateway.via && p.owner() == node && p.gateway.beginMove(node, websocket)
}

// OfferedModule and ClientModule make a peer a gateway.ModuleDriver.
func (p *peer) OfferedModule(s *pb.Spec) (hash []byte) {
	if modules, ok := p.env.Games.(gateway.ModuleDriver); ok {
		return modules.OfferedModule(s)
	}
	return nil
}

func (p *peer) ClientModule(hash []byte) ([]byte, bool) {
	if modules, ok := p.env.Games.(gateway.ModuleDriver); ok {
		return modules.ClientModule(hash)
	}
	return nil, false
}

func (p *peer) Confirmed(t *gateway.ActionTrace) {
	pass := p.pass
	pass.Seat = p.machine.Seat()
	spans := p.env.Telemetry.Command(pass, t, p.env.Scheduler.Now())
	p.inspectAction(pass, t, spans.GetTraceparent())
	if spans != nil {
		spans.ZoneKey = p.feeds.own.key
		p.context.Send(HostPID(t.Node), spans)
	}
}

// Drawn makes a peer a gateway.DrawDriver.
func (p *peer) Drawn(r *pb.DrawRequest, arrived, drawn time.Duration) {
	p.env.Telemetry.Drawn(r, arrived, drawn)
}

func (p *peer) Pinged(rtt, uncertainty time.Duration) {
	p.env.Telemetry.RTT.Observe(rtt)
	p.env.Telemetry.ClockUncertainty.Observe(uncertainty)
	p.inspectLink(rtt, uncertainty)
}

func (p *peer) Discarded(reason string) { p.env.Telemetry.DroppedPackets.Inc(reason) }

// Welcomed and FromPlayer make a peer a gateway.MeshDriver.
func (p *peer) Welcomed(now time.Duration, w *pb.Welcome) {
	if p.mesh != nil && w.Spec.Nonce != p.pass.Nonce { // a rematch has teams of its own
		p.mesh.leave()
		p.mesh = nil
	}
	p.pass.Nonce = w.Spec.Nonce
	if p.mesh == nil {
		p.mesh = newMeshAgent(p.env, p.context.Self(), p.machine)
	}
	p.mesh.machine.Welcomed(now, w)
}

func (p *peer) FromPlayer(now time.Duration, message []byte) {
	if p.mesh != nil {
		p.mesh.machine.FromPlayer(now, message)
	}
}
