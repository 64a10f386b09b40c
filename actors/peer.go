package actors

import (
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Conn is a player's connection, over any transport. Both methods are safe from any goroutine, and
// neither blocks.
type Conn interface {
	// Send does not keep the payload.
	Send(payload []byte)
	Close()
}

// A packet is a payload from a player, on its way to its peer.
type packet struct {
	at      time.Duration
	held    bool // in an inbox: that wait is the zone's, and not the peer's
	payload []byte
}

// SizeVT makes a packet traffic, which a full mailbox refuses.
func (p *packet) SizeVT() int { return len(p.payload) }

var packets = sync.Pool{New: func() any { return new(packet) }}

// An uplink goes from a peer to a zone on the same node, which puts it back in the pool.
type uplink struct {
	protocol.Uplink
	from *actor.PID
}

var uplinks = sync.Pool{New: func() any { return new(uplink) }}

// resupply has a peer send new spare tokens.
type resupply struct{ move bool }

// shed tells a peer that the node is short of CPU, or no longer is.
type shed struct{ on bool }

// A peer is the actor of one connection, and the outlet of its state machine.
type peer struct {
	handle  Peer
	mailbox mailbox
	*Gateway
	pass    protocol.Pass
	conn    Conn
	refusal *pb.Refusal // decided before the player has spoken

	machine *gateway.PlayerConn
	context actor.Context
	key     string // of the zone that it last sent to,
	node    string
	zone    *actor.PID // on that node

	sparesVia string // the node that the player's spare tokens name first

	following
	signalling
	parting
}

func (p *peer) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *packet:
		p.packet(m.at, m.payload, m.held)
		packets.Put(m)
	case *frame:
		p.frame(m)
	case parted:
		p.looked = true
		p.machine.Attached(p.Scheduler.Now(), m.reply)
	case *pb.Attached:
		if p.holdsBack(c, m) {
			return
		}
		p.machine.Attached(p.Scheduler.Now(), m)
		p.follow(c)
		if p.owner() != p.sparesVia { // the player has changed zones, or its zone nodes
			p.machine.RenewSpares()
		}
	case moved:
		p.machine.Reattach(p.Scheduler.Now())
	case shed:
		p.machine.Shed(p.Scheduler.Now(), m.on)
	case resupply:
		p.machine.Resupply(p.Scheduler.Now(), m.move)
	case *actor.Started:
		p.mailbox.setOpen(true)
		p.handle.pid, p.context, p.machine = c.Self(), c, gateway.NewPlayerConn(p.pass, p, p.Scheduler.Now())
		if p.refusal != nil {
			p.machine.Refuse(p.Scheduler.Now(), p.refusal)
		}
	case *actor.Stopping:
		p.mailbox.setOpen(false)
		p.unfollow(c, p.uses)
		p.leaveMesh()
		p.conn.Close()
		return
	default:
		p.receiveMesh(c)
		return
	}
	p.settle()
}

func (p *peer) settle() {
	if p.follow(p.context); p.machine.Done() {
		p.conn.Close()
	}
}

func (p *peer) packet(at time.Duration, payload []byte, held bool) {
	if p.machine.ReceiveLate(p.Scheduler.Now(), at, payload) && !held && p.Telemetry.Tracing() {
		p.machine.Admitted(p.Scheduler.Now())
	}
}

func (p *peer) frame(f *frame) {
	if kept := p.machine.Frame(p.Scheduler.Now(), &f.unpacked); !kept {
		f.release()
	}
}

// tryPacket and tryFrame report false if the peer is busy.
func (p *peer) tryPacket(at time.Duration, payload []byte, held bool) (taken bool) {
	if taken = p.mailbox.enter(); taken {
		defer p.mailbox.leave()
		p.packet(at, payload, held)
		p.settle()
	}
	return taken
}

func (p *peer) tryFrame(f *frame) (taken bool) {
	if taken = p.mailbox.enter(); taken {
		defer p.mailbox.leave()
		p.frame(f)
		p.settle()
	}
	return taken
}

func (p *peer) ToPlayer(payload []byte) { p.conn.Send(payload) }

func (p *peer) Attach(node string, a *pb.Attach) {
	p.follow(p.context)        // first, so that no frame falls between the Welcome and the feed
	p.asked = proto.CloneOf(a) // whoever answers may change it
	own := p.uses[0]
	if node == "" {
		var listed bool
		if node, _, listed = p.Directory.Owner(own.key); !listed {
			p.context.Request(own.pid, a)
			return
		}
	}
	p.context.Request(zonePID(node, own.key), a)
}

func (p *peer) Uplink(node string, u *protocol.Uplink) {
	if z := p.uses[0].local.Load(); z != nil && node == p.Self && z.tryUplink(u, p.handle.pid) {
		return
	}
	if key := p.uses[0].key; node != p.node || key != p.key {
		p.node, p.key, p.zone = node, key, zonePID(node, key)
	}
	if node == p.Self {
		m := uplinks.Get().(*uplink)
		m.from = p.handle.pid
		m.CopyFrom(u)
		p.context.Send(p.zone, m)
		return
	}
	// The other node's tick does not wait for this one's, so what is bound for it should not either.
	p.Scheduler.Hurry()
	p.context.Request(p.zone, &u.Uplink) // it is encoded before this returns
}

func (p *peer) Offset(node string) (time.Duration, bool) {
	if node == p.Self {
		return 0, true
	}
	return p.Directory.Offset(node)
}

func (p *peer) Spares() ([][]byte, []string) {
	p.sparesVia = p.owner()
	return p.spares(p.pass, p.sparesVia)
}

// owner returns the address of the node that runs the player's zone, if it is known.
func (p *peer) owner() (address string) {
	if len(p.uses) > 0 {
		address, _, _ = p.Directory.Owner(p.uses[0].key)
	}
	return address
}

func (p *peer) Confirmed(j *gateway.ActionTrace) {
	pass := p.pass
	pass.Seat = p.machine.Seat()
	spans := p.Telemetry.Command(pass, j, p.Scheduler.Now())
	if tape := p.Inspector.Tape(p.uses[0].key); tape != nil {
		tape.Confirmed(p.context.Self().Id, pass.Seat, j, spans.GetTraceparent())
	}
	if spans != nil {
		p.context.Send(HostPID(j.Node), spans)
	}
}

func (p *peer) Pinged(rtt, uncertainty time.Duration) {
	p.Telemetry.RTT.Observe(rtt)
	p.Telemetry.ClockUncertainty.Observe(uncertainty)
	if tape := p.Inspector.Tape(p.uses[0].key); tape != nil {
		transport := "udp"
		if other, ok := p.conn.(interface{ Transport() string }); ok {
			transport = other.Transport()
		}
		tape.Pinged(p.context.Self().Id, p.machine.Seat(), transport, rtt, uncertainty)
	}
}

func (p *peer) Discarded(reason string) { p.Telemetry.DroppedPackets.Inc(reason) }
