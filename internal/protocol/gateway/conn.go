// Package gateway is the node's end of a player's connection: it admits what the player sends, and
// turns a zone's frames into the player's stream. It is pure: the peer actor and the lab do its I/O.
package gateway

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/replicate"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// linger is how long a Refusal is repeated to a player who does not acknowledge it.
const linger = 3 * time.Second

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

// MeshDriver is a Driver that takes part in the mesh. It is told of matches that have one.
type MeshDriver interface {
	// Welcomed tells of each Welcome of a player's, which it must not keep.
	Welcomed(now time.Duration, w *pb.Welcome)
	// FromPlayer is lent each message that the player has for the mesh.
	FromPlayer(now time.Duration, message []byte)
}

// PlayerConn is one connection. It has no timer: a client sends at least 20 times a second, and whatever
// has to be repeated is repeated then.
type PlayerConn struct {
	pass    protocol.Pass
	out     Driver
	work    *Workspace
	hello   *pb.Hello
	helloAt time.Duration

	refusedAt time.Duration
	refused   bool
	done      bool

	zone     subscription
	client   clientState
	up       uplink
	down     downlink
	interest areaOfInterest
	entities replication
	delay    delayBuffer
	relay    relay
	traces   actionTraces
	spares   spareTokens
	move     move
	rematch  rematch
	download download
	ration   ration
	draws    draws // last, since it is large and a tick uses little of it
}

// NewPlayerConn makes the peer of a connection that showed a valid token.
func NewPlayerConn(pass protocol.Pass, out Driver, now time.Duration) *PlayerConn {
	if pass.Seat != game.Nobody {
		pass.Delay = 0
	}
	p := &PlayerConn{pass: pass, out: out, client: clientState{seat: pass.Seat, ticket: pass.Ticket, spectator: pass.Seat == game.Nobody}}
	p.up = uplink{floodSince: now - time.Hour, floodAt: now - time.Hour}
	p.down = downlink{out: out, client: &p.client}
	p.interest = areaOfInterest{out: out, client: &p.client, zone: &p.zone}
	p.entities = replication{client: &p.client, interest: &p.interest}
	p.Use(&Workspace{senders: new(replicate.Workspace)})
	p.rematch.nonce = pass.Nonce
	p.switchZone(pass.Zone)
	return p
}

// Done reports whether the connection should be closed.
func (p *PlayerConn) Done() bool { return p.done }

// WantsWorld reports whether the peer needs its frames' entities, now or after its delay.
func (p *PlayerConn) WantsWorld() bool {
	return p.zone.switching || p.client.spec == nil || p.client.spec.StateReplication
}

func (p *PlayerConn) receiveHello(now time.Duration, hello *pb.Hello) {
	p.hello, p.helloAt = hello, now
	p.client.extras, p.client.setupHash = hello.Extras, hello.SetupHash
	if hello.Version != protocol.Version {
		// It can play no game here. The zone is told so, and frees the seat.
		p.hello = &pb.Hello{Session: hello.Session, Games: []*pb.GameVersion{{}}}
		p.attach(now, "")
		p.Refuse(now, protocol.Refuse(protocol.WrongWire,
			fmt.Sprintf("the client speaks version %d of the protocol, and the node %d", hello.Version, protocol.Version)))
	}
	if p.visitor() != 0 && hello.Resumed && protocol.ValidID(hello.Zone) {
		p.switchZone(hello.Zone) // that zone settles the actions that were sent to it
	}
	p.relay.heard = hello.Heard
	if p.relay.first = p.manyZones() && !hello.Resumed && len(hello.Heard) == 0; p.relay.first {
		p.askMain(now)
	}
	p.noteRematchWait(now)
	p.attach(now, "")
	if hello.Resumed && !p.refused && !p.spares.sent && p.pass.Renewals < maxRenewals { // it may have spent its last token, and this node may be the next to go
		p.writeSpares(now, false)
	}
}

// refuseAfterWelcome passes on the zone's refusal, after the Welcome that settles the player's actions.
func (p *PlayerConn) refuseAfterWelcome(now time.Duration, a *pb.Attached) {
	if a.Welcome != nil {
		p.down.notify(&pb.Notice{Body: &pb.Notice_Welcome{Welcome: a.Welcome}})
	}
	p.dismiss(now, a.Refusal)
}

// Refuse ends the connection, and tells the player why.
func (p *PlayerConn) Refuse(now time.Duration, r *pb.Refusal) {
	if !p.refused {
		p.refused, p.refusedAt, p.zone.attaching, p.zone.early, p.delay.held, p.relay.finish = true, now, false, nil, nil, nil
		p.down.notify(&pb.Notice{Body: &pb.Notice_Refusal{Refusal: r}})
		p.transmit(now)
	}
}

// maxRenewals keeps a player who is out of its match from trading each spare token for new ones, without end.
const maxRenewals = 4

// spareTokens says when the player was last sent tokens to reconnect with, and whether it has any.
type spareTokens struct {
	sent   bool
	sentAt time.Duration
	held   bool // by its last ping
}

// NeedsSpares reports whether the player might have no token to come back with, were this node to close now.
func (p *PlayerConn) NeedsSpares() bool { return !p.spares.held && !p.refused }

// RenewSpares has new spare tokens sent with the answer to the player's next ping.
func (p *PlayerConn) RenewSpares() { p.spares.sent = false }

// Resupply sends new spare tokens, as when the cluster has changed. With move set, the client
// connects with one of them at once, and then leaves this gateway.
func (p *PlayerConn) Resupply(now time.Duration, move bool) {
	// A new player whose zone has no owner yet is not made to wait for the Welcome: this node may be the next to die.
	stranded := p.hello != nil && now-p.helloAt >= attachRetry
	if p.refused {
		return
	}
	if p.client.welcomes == 0 && !stranded {
		p.RenewSpares() // the Welcome replaces those that answered the Hello
		return
	}
	if move {
		p.move.asked, p.move.returnAt, p.move.returning = true, 0, false
	}
	p.writeSpares(now, move)
	p.transmit(now)
}

func (p *PlayerConn) writeSpares(now time.Duration, move bool) {
	if tokens, websockets := p.out.Spares(); len(tokens) > 0 {
		p.down.notify(&pb.Notice{Body: &pb.Notice_Spares{Spares: &pb.Spares{Tokens: tokens, Move: move, Websockets: websockets}}})
		p.spares.sentAt, p.spares.sent = now, true
	}
}
