// Package gateway is the node's end of a player's connection: it admits what the player sends, and
// turns a zone's frames into the player's stream. It is pure: the peer actor and the lab do its I/O.
package gateway

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	attachRetry = 200 * time.Millisecond
	// attachAtLeast spaces the Welcomes that a client can bring about by reporting desyncs.
	attachAtLeast = time.Second
	// zoneSilence is how long frames may stay away before the peer looks for its zone again.
	zoneSilence = time.Second
	// maxEarly bounds the frames that are kept while a Welcome is on its way.
	maxEarly = 64
	// linger is how long a Refusal is repeated to a player who does not acknowledge it.
	linger = 3 * time.Second
)

// Driver is a PlayerConn's I/O. Every argument is lent.
type Driver interface {
	ToPlayer(payload []byte)
	// Attach and Uplink go to the zone on the node given, or wherever it is if that is empty.
	Attach(node string, a *pb.Attach)
	Uplink(node string, u *protocol.Uplink)
	// Offset returns another node's clock less this one's.
	Offset(node string) (time.Duration, bool)
	// Spares mints tokens for the player's seat, and says where a browser can use them.
	Spares() (tokens [][]byte, websockets []string)
	// Confirmed tells of an action that the player has seen executed or dropped.
	Confirmed(*ActionTrace)
	// Pinged tells of the player's link and clock.
	Pinged(rtt, uncertainty time.Duration)
	// Discarded tells of a payload that changed nothing: "malformed" or "flood".
	Discarded(reason string)
}

// MeshDriver is an Driver that takes part in the mesh. It is told of matches that have one.
type MeshDriver interface {
	// Welcomed tells of each Welcome of a player's, which it must not keep.
	Welcomed(now time.Duration, w *pb.Welcome)
	// FromPlayer is lent each message that the player has for the mesh.
	FromPlayer(now time.Duration, message []byte)
}

// PlayerConn is one connection. It has no timer: a client sends at least 20 times a second, and whatever
// has to be repeated is repeated then.
type PlayerConn struct {
	pass      protocol.Pass
	out       Driver
	hello     *pb.Hello
	greetedAt time.Duration

	node    string        // where the zone was last seen
	offset  time.Duration // that node's clock less this one's
	epoch   uint32
	frame   uint64
	frameAt time.Duration

	attaching bool
	attachID  uint32
	attachAt  time.Duration
	desync    *pb.Desync
	early     []*DecodedFrame

	refusedAt time.Duration
	refused   bool
	done      bool

	whereabouts
	sight
	admission
	downlink
	replication
	delayLine
	journeys
}

// NewPlayerConn makes the peer of a connection that showed a valid token.
func NewPlayerConn(pass protocol.Pass, out Driver, now time.Duration) *PlayerConn {
	if pass.Seat != game.Nobody {
		pass.Delay = 0
	}
	p := &PlayerConn{pass: pass, out: out, admission: newAdmission(now), whereabouts: whereabouts{seat: pass.Seat, ticket: uint32(pass.Ticket)}}
	p.turnTo(pass.Zone)
	return p
}

// Done reports whether the connection should be closed.
func (p *PlayerConn) Done() bool { return p.done }

// WantsWorld reports whether the peer needs its frames' entities, now or after its delay.
func (p *PlayerConn) WantsWorld() bool {
	return p.travelling || p.spec == nil || p.spec.StateReplication
}

func (p *PlayerConn) greet(now time.Duration, hello *pb.Hello) {
	p.hello, p.greetedAt = hello, now
	if hello.Version != protocol.Version {
		// It can play no game here. The zone is told so, and frees the seat.
		p.hello = &pb.Hello{Session: hello.Session, Games: []*pb.GameVersion{{}}}
		p.attach(now, "")
		p.Refuse(now, protocol.Refuse(protocol.WrongWire,
			fmt.Sprintf("the client speaks version %d of the protocol, and the node %d", hello.Version, protocol.Version)))
	}
	if p.visitor() != 0 && hello.Resumed && protocol.ValidID(hello.Zone) {
		p.turnTo(hello.Zone) // it has the last word on the actions there
	}
	p.attach(now, "")
}

// attach asks the zone for a Welcome. That one step repairs everything: a lost frame, a new epoch,
// a client whose state went wrong.
func (p *PlayerConn) attach(now time.Duration, node string) {
	if p.refused || p.closing || p.hello == nil {
		return
	}
	if !p.attaching {
		p.attachID++
	}
	p.attaching, p.attachAt = true, now
	if p.welcomes > 0 && p.pass.Delay == 0 || p.final > 0 {
		p.hello = proto.CloneOf(p.hello) // a zone may be holding it
		p.hello.HistoryFrom = p.final + 1
	}
	p.out.Attach(node, &pb.Attach{Id: p.attachID, Nonce: p.pass.Nonce, Seat: uint32(p.pass.Seat),
		Ticket: uint32(p.pass.Ticket), Hello: p.hello, Desync: p.desync, Visitor: p.visitor()})
}

// Reattach says that the zone may have moved, so a peer that is looking for it need not wait.
func (p *PlayerConn) Reattach(now time.Duration) {
	if p.attaching {
		p.attach(now, "")
	}
}

// watch repeats an Attach that has had no answer, and makes one when the zone has gone quiet.
func (p *PlayerConn) watch(now time.Duration, desync *pb.Desync) {
	switch {
	case p.attaching:
		if now-p.attachAt >= attachRetry {
			if p.redirects > maxRedirects {
				p.turnTo(protocol.MainZone)
			}
			p.redirects = 0
			p.attach(now, "")
		}
	case desync != nil && desync.Welcomes == p.welcomes && now-p.attachAt >= attachAtLeast:
		p.desync = &pb.Desync{Tick: desync.Tick}
		p.attach(now, p.node)
	case now-p.frameAt >= zoneSilence:
		p.attach(now, "")
	}
}

// Attached takes the zone's answer. It keeps the message, and changes it.
func (p *PlayerConn) Attached(now time.Duration, a *pb.Attached) {
	if p.refused || p.closing || a.Id != 0 && (!p.attaching || a.Id != p.attachID) {
		return
	}
	if a.Redirect != "" {
		p.redirect(now, a)
		return
	}
	w := a.Welcome
	if a.Refusal != nil && p.pass.Delay > 0 && p.welcomes > 0 {
		p.hold(now, delayed{answer: a})
		return
	} else if a.Refusal != nil {
		p.dismiss(now, a)
		return
	}
	offset, known := p.out.Offset(w.GetNode())
	if w.GetSpec() == nil || !known || w.Epoch < p.epoch || w.Visit < p.visit {
		return
	}
	p.node, p.offset, p.epoch, p.frame = w.Node, offset, w.Epoch, w.Frame
	p.attaching, p.desync, p.frameAt = false, nil, now
	p.travelling, p.redirects, p.rezoned = false, 0, true
	if origin := protocol.Micros(w.Origin) - offset; p.pass.Delay > 0 {
		p.holdWelcome(now, a, origin)
	} else {
		p.welcome(now, w, origin)
	}
	early := p.early
	p.early = nil
	for _, f := range early {
		p.follow(now, f)
	}
	p.transmit(now)
}

// Frame takes the next frame of one of its Zones, and reports whether it keeps it. In steady play it
// keeps only those of zones that it is near.
func (p *PlayerConn) Frame(now time.Duration, f *DecodedFrame) (kept bool) {
	if f.Zone != p.zone {
		return p.glimpse(f)
	}
	if p.follow(now, f) {
		p.transmit(now)
	}
	p.release(now)
	return p.world == f || p.pass.Delay > 0 || len(p.early) > 0
}

func (p *PlayerConn) follow(now time.Duration, f *DecodedFrame) (forwarded bool) {
	switch {
	case p.refused || p.closing || f.Epoch < p.epoch || f.Epoch == p.epoch && f.Seq <= p.frame:
		return false
	// The frame that seals a departure is not passed on: what follows in it is not this player's history.
	case !p.attaching && f.Epoch == p.epoch && f.Seq == p.frame+1 && (p.visitor() == 0 || !slices.Contains(f.Departed, p.ticket)):
		if offset, known := p.out.Offset(p.node); known {
			p.offset = offset
		}
		p.frame, p.frameAt = f.Seq, now
		if origin := protocol.Micros(f.Origin) - p.offset; p.pass.Delay > 0 {
			p.hold(now, delayed{frame: f.Frame, origin: origin, size: f.SizeVT()})
		} else {
			p.forward(now, f, origin)
		}
		return true
	}
	news := len(p.early) == 0 || f.Epoch > p.early[len(p.early)-1].Epoch
	p.early = append(p.early[max(0, len(p.early)+1-maxEarly):], f)
	if !p.attaching || news && f.Epoch > p.epoch && p.epoch > 0 {
		p.attach(now, f.Node)
	}
	return false
}

// dismiss passes on the zone's refusal, after its last word on the player's actions.
func (p *PlayerConn) dismiss(now time.Duration, a *pb.Attached) {
	if a.Welcome != nil {
		p.notify(&pb.Notice{Body: &pb.Notice_Welcome{Welcome: a.Welcome}})
	}
	p.Refuse(now, a.Refusal)
}

// Refuse ends the connection, and tells the player why.
func (p *PlayerConn) Refuse(now time.Duration, r *pb.Refusal) {
	if !p.refused {
		p.refused, p.refusedAt, p.attaching, p.early, p.held = true, now, false, nil, nil
		p.notify(&pb.Notice{Body: &pb.Notice_Refusal{Refusal: r}})
		p.transmit(now)
	}
}

// RenewSpares has new spare tokens sent with the answer to the player's next ping.
func (p *PlayerConn) RenewSpares() { p.supplied = false }

// Resupply sends new spare tokens, as when the cluster has changed. With move set, the client
// connects with one of them at once, and then leaves this gateway.
func (p *PlayerConn) Resupply(now time.Duration, move bool) {
	// A player who is coming back has just spent a token. If its zone has no owner yet, it is not
	// made to wait for the Welcome: this node may be the next to die.
	stranded := p.hello.GetResumed() && now-p.greetedAt >= attachRetry
	if p.refused || p.welcomes == 0 && !stranded {
		return
	}
	if tokens, websockets := p.out.Spares(); len(tokens) > 0 {
		p.notify(&pb.Notice{Body: &pb.Notice_Spares{Spares: &pb.Spares{Tokens: tokens, Move: move, Websockets: websockets}}})
		p.suppliedAt, p.supplied = now, true
		p.transmit(now)
	}
}
