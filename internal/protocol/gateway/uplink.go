package gateway

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// A player's limits. A burst covers what a link can hold back and release at once.
var (
	PacketRate = protocol.Rate{PerSecond: 500, Burst: 1000}
	ActionRate = protocol.Rate{PerSecond: 250, Burst: protocol.MaxPending}
	DataRate   = protocol.Rate{PerSecond: 16 << 10, Burst: 64 << 10} // bytes of actions
)

const (
	// floodFor is how long a player must keep hitting a limit to be reported.
	floodFor = 5 * time.Second
	// maxStamp keeps arithmetic on claimed times far from overflow.
	maxStamp = 1 << 50
	// spareEvery is how often unused tokens are replaced, well before they expire.
	spareEvery = 4 * time.Minute
)

// admission is what a peer needs to judge a payload.
type admission struct {
	packets, actions, bytes protocol.RateLimiter
	floodSince, floodAt     time.Duration

	forwarded    uint32 // the highest action that has been paid for
	rtt          time.Duration
	synchronized bool
	supplied     bool
	suppliedAt   time.Duration

	up       pb.Up
	lastPing pb.Ping
	lists    [4][]uint32
	uplink   protocol.Uplink
	parsed   []zones.Action
}

func newAdmission(now time.Duration) admission {
	return admission{floodSince: now - time.Hour, floodAt: now - time.Hour}
}

func (p *PlayerConn) flood(now time.Duration) {
	if now-p.floodAt > time.Second {
		p.floodSince = now
	}
	p.floodAt = now
	p.out.Discarded("flood")
}

// Receive takes a payload from the player, which it does not keep. It reports whether that brought
// new actions; if so, the caller may note the time with Admitted.
func (p *PlayerConn) Receive(now time.Duration, payload []byte) (fresh bool) {
	return p.ReceiveLate(now, now, payload)
}

// ReceiveLate is Receive for a payload that has waited since it arrived, as in a socket's buffer.
func (p *PlayerConn) ReceiveLate(now, arrived time.Duration, payload []byte) (fresh bool) {
	if !p.packets.Take(now, PacketRate) {
		p.flood(now)
		return false
	}
	up := &p.up
	err := p.decode(payload)
	if err == nil {
		p.parsed, err = protocol.ParseActions(p.parsed[:0], protocol.Micros(up.Through), up.Actions)
	}
	if err != nil || len(payload) > protocol.MaxPayload || up.Through < 0 || up.Through > maxStamp || p.hello == nil && up.Hello == nil {
		p.out.Discarded("malformed")
		return false
	}
	if p.hello == nil {
		kept := new(pb.Up) // up points into the payload
		_ = kept.UnmarshalVT(payload)
		p.greet(now, kept.Hello)
	}
	if len(up.Mesh) > 0 {
		if mesh := p.mesh(); mesh != nil && len(up.Mesh) <= protocol.MaxMesh {
			mesh.FromPlayer(now, up.Mesh)
		}
		return false
	}
	p.acknowledge(up)
	if up.Ping.Id != 0 {
		p.ping(now, arrived, up.Ping)
	}
	if p.refused {
		p.done = p.stream.Backlog() == 0 || now-p.refusedAt > linger
	} else {
		p.release(now)
		p.watch(now, up.Desync)
		fresh = p.admit(now, arrived, up)
	}
	p.answer(now)
	return fresh
}

// decode reads a payload into p.up, with no allocation. A real ping's id is never 0.
func (a *admission) decode(payload []byte) error {
	// The generated code appends to a list that has an element, and replaces an empty one.
	ping, lists := &a.lastPing, &a.lists
	for i := range lists {
		lists[i] = append(lists[i][:0], 0)
	}
	*ping = pb.Ping{Seqs: lists[0], Took: lists[1], Ages: lists[2]}
	a.up = pb.Up{Runs: lists[3], Ping: ping}
	err := a.up.UnmarshalVTUnsafe(payload)
	*lists = [...][]uint32{ping.Seqs, ping.Took, ping.Ages, a.up.Runs}
	ping.Seqs, ping.Took, ping.Ages, a.up.Runs = ping.Seqs[1:], ping.Took[1:], ping.Ages[1:], a.up.Runs[1:]
	return err
}

func (p *PlayerConn) ping(now, arrived time.Duration, ping *pb.Ping) {
	p.pong, p.pinged = pb.Pong{Id: ping.Id, Arrived: arrived.Microseconds()}, true
	p.rtt, p.synchronized = protocol.Micros(ping.Rtt), ping.Synchronized
	if ping.Synchronized {
		p.out.Pinged(p.rtt, protocol.Micros(ping.Uncertainty))
	}
	p.report(now, ping)
	since := now - p.suppliedAt
	if !p.supplied || since > spareEvery || ping.Spares < protocol.Spares && since > time.Second+p.rtt && p.stream.Backlog() < protocol.MaxPayload {
		p.Resupply(now, false)
	}
}

// admit passes a payload's actions on to the zone. All that the client repeats is repeated to the
// zone too, so a message that is lost between nodes is made good like a lost packet. Actions past
// the limits are not lost either: they wait in the client, and may go stale there.
func (p *PlayerConn) admit(now, arrived time.Duration, up *pb.Up) (fresh bool) {
	if p.pass.Seat == game.Nobody && up.Leave {
		p.Refuse(now, protocol.Refuse(protocol.Removed, "the spectator has left"))
	}
	if p.welcomes == 0 || p.travelling || p.pass.Seat == game.Nobody { // nothing of a spectator's reaches the zone
		return false
	}
	u := &p.uplink
	u.Parsed = nil
	u.Uplink = pb.Uplink{Seat: uint32(p.seat), Ticket: p.ticket, Session: p.hello.Session, Rtt: protocol.Span(p.rtt),
		Synchronized: p.synchronized, Leave: up.Leave, Flooding: p.floodAt-p.floodSince > floodFor && now-p.floodAt < time.Second}
	if origin, ok := p.localOrigin(); ok && up.Epoch == p.epoch && up.Visit == p.visit && up.First <= p.forwarded+1 && up.First > 0 {
		news := p.parsed[min(int(p.forwarded+1-up.First), len(p.parsed)):]
		size := 0
		for i := range news {
			size += len(news[i].Data)
		}
		if !p.actions.Allows(now, ActionRate, len(news)) || !p.bytes.Allows(now, DataRate, size) {
			p.flood(now)
		} else {
			p.actions.Spend(len(news))
			p.bytes.Spend(size)
			for range news {
				p.forwarded++
				p.depart(arrived, p.forwarded)
			}
			u.Epoch, u.First, u.Actions, u.Through, u.Arrived = up.Epoch, up.First, up.Actions, up.Through, (arrived - origin).Microseconds()
			u.Parsed, fresh = p.parsed, len(news) > 0
		}
	}
	p.out.Uplink(p.node, u)
	return fresh
}
