package gateway

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// askRematchEvery spaces the questions of a peer that waits. It also asks as soon as the directory lists a match with the id.
const askRematchEvery = time.Second

// A rematch has the id of the match before it, and gives each player the same seat and ticket. So a connection follows
// it with nothing but a new nonce in its pass, which only a zone of the rematch can give.
type rematch struct {
	wait    time.Duration // for which the client is willing to
	nonce   uint64        // of the match to attach to; the pass has it from that match's Welcome on
	waiting bool
	until   time.Duration
	ended   *pb.Refusal // the last that was held back
}

// Pass returns what the player's spare tokens are to be for.
func (p *PlayerConn) Pass() protocol.Pass {
	pass := p.pass
	pass.Moving = p.move.asked
	pass.Renewals = min(pass.Renewals+1, maxRenewals)
	if p.client.welcomes > 0 || p.zone.epoch != 0 {
		pass.Renewals = 0
	}
	return pass
}

// noteRematchWait takes the first Hello. A client may be in a rematch already, and come with a spare token of the match before.
func (p *PlayerConn) noteRematchWait(now time.Duration) {
	if p.hello.RematchWait <= 0 {
		return
	}
	p.rematch.wait = protocol.Micros(min(p.hello.RematchWait, protocol.MaxRematchWait.Microseconds()))
	if p.hello.Resumed && p.hello.Nonce != p.pass.Nonce {
		p.awaitRematch(now, protocol.Refuse(protocol.Ended, "the match is over"))
		// Its match exists, and may only be between owners. So it waits for as long as its seat is held.
		p.rematch.until = max(p.rematch.until, now+protocol.SeatHold)
	}
}

// dismiss is Refuse, except that at the match's end it keeps a client that waits for a rematch.
func (p *PlayerConn) dismiss(now time.Duration, r *pb.Refusal) {
	if r.Reason != protocol.Ended || p.rematch.wait == 0 || !p.hello.Resumed && p.rematch.ended == nil {
		p.Refuse(now, r)
		return
	}
	p.down.notify(&pb.Notice{Body: &pb.Notice_Intermission{Intermission: r}})
	p.transmit(now)
	p.hello = proto.CloneOf(p.hello) // a zone may be holding it
	p.hello.Resumed, p.hello.LastEvent, p.hello.Zone, p.hello.Visit, p.hello.HistoryFrom = false, 0, "", 0, 0
	p.hello.Heard, p.client.visit, p.relay, p.delay = nil, 0, relay{id: p.relay.id + 1}, delayBuffer{}
	p.awaitRematch(now, r)
	p.attach(now, "")
}

func (p *PlayerConn) awaitRematch(now time.Duration, ended *pb.Refusal) {
	p.rematch.waiting, p.rematch.until, p.rematch.ended = true, now+p.rematch.wait, ended
	p.switchZone(p.firstZone())
}

// firstZone returns the zone in which the client looks for a rematch. A spectator keeps to the one that it watches.
func (p *PlayerConn) firstZone() string {
	if p.client.spectator {
		return p.pass.Zone
	}
	return protocol.MainZone
}

func (p *PlayerConn) keepWaiting(now time.Duration) {
	if now >= p.rematch.until {
		p.Refuse(now, p.rematch.ended)
	} else if now-p.zone.attachAt >= askRematchEvery {
		p.attach(now, "")
	}
}

// followRematch takes an answer to a peer that waits. All but one that names a rematch say that there is none yet.
func (p *PlayerConn) followRematch(now time.Duration, nonce uint64) {
	if nonce == 0 {
		return
	}
	p.rematch.nonce, p.rematch.waiting = nonce, p.hello.Resumed && p.hello.Nonce != nonce
	if !p.rematch.waiting && p.visitor() != 0 && protocol.ValidID(p.hello.Zone) {
		p.switchZone(p.hello.Zone)
	} else {
		p.switchZone(p.firstZone())
	}
	p.attach(now, "")
}
