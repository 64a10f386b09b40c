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

// An uplink decodes the player's payloads, and holds them to the rate limits.
type uplink struct {
	packets, actions, bytes protocol.RateLimiter
	floodSince, floodAt     time.Duration

	forwarded    uint32 // the highest action that has been counted against the limits
	rtt          time.Duration
	synchronized bool
}

// allow reports whether new actions are within the limits, and if so counts them.
func (u *uplink) allow(now time.Duration, actions []zones.Action) bool {
	size := 0
	for i := range actions {
		size += len(actions[i].Data)
	}
	if !u.actions.Allows(now, ActionRate, len(actions)) || !u.bytes.Allows(now, DataRate, size) {
		return false
	}
	u.actions.Spend(len(actions))
	u.bytes.Spend(size)
	return true
}

func (u *uplink) flooding(now time.Duration) bool {
	return u.floodAt-u.floodSince > floodFor && now-u.floodAt < time.Second
}

func (u *uplink) discardFlood(now time.Duration, out Driver) {
	if now-u.floodAt > time.Second {
		u.floodSince = now
	}
	u.floodAt = now
	out.Discarded("flood")
}

// Receive takes a payload from the player, which it does not keep. It reports whether that brought
// new actions; if so, the caller may note the time with Admitted.
func (p *PlayerConn) Receive(now time.Duration, payload []byte) (fresh bool) {
	return p.ReceiveLate(now, now, payload)
}

// ReceiveLate is Receive for a payload that has waited since it arrived, as in a socket's buffer.
func (p *PlayerConn) ReceiveLate(now, arrived time.Duration, payload []byte) (fresh bool) {
	if !p.up.packets.Take(now, PacketRate) {
		p.up.discardFlood(now, p.out)
		return false
	}
	up := &p.work.up
	err := p.work.decode(payload)
	if err == nil {
		p.work.parsed, err = protocol.ParseActions(p.work.parsed[:0], protocol.Micros(up.Through), up.Actions)
	}
	if err != nil || len(payload) > protocol.MaxPayload || up.Through < 0 || up.Through > maxStamp || p.hello == nil && up.Hello == nil {
		p.out.Discarded("malformed")
		return false
	}
	p.down.packer.Ack(up.Compact)
	if p.hello == nil {
		kept := new(pb.Up) // up points into the payload
		_ = kept.UnmarshalVT(payload)
		p.receiveHello(now, kept.Hello)
	}
	if len(up.Mesh) > 0 {
		if mesh := p.mesh(); mesh != nil && len(up.Mesh) <= protocol.MaxMesh {
			mesh.FromPlayer(now, up.Mesh)
		}
		return false
	}
	p.down.stream.Ack(up.Received, up.Runs)
	if p.entities.sender != nil {
		p.entities.sender.Ack(up.EntitiesAck)
	}
	if up.Ping.Id != 0 {
		p.ping(now, arrived, up.Ping)
	}
	if p.refused {
		p.done = p.down.stream.Backlog() == 0 || now-p.refusedAt > linger
	} else {
		p.release(now)
		p.askMainIfDue(now)
		p.reattachIfDue(now, up.Desync)
		fresh = p.admit(now, arrived, up)
		p.sendModule(now, up.Fetch)
	}
	p.answer(now)
	return fresh
}

// decode reads a payload into up, with no allocation. A real ping's id is never 0.
func (w *Workspace) decode(payload []byte) error {
	// The generated code appends to a list that has an element, and replaces an empty one.
	ping, lists := &w.ping, &w.lists
	for i := range lists {
		lists[i] = append(lists[i][:0], 0)
	}
	*ping = pb.Ping{Seqs: lists[0], Took: lists[1], Ages: lists[2], Late: lists[4]}
	w.up = pb.Up{Runs: lists[3], Ping: ping}
	err := w.up.UnmarshalVTUnsafe(payload)
	*lists = [...][]uint32{ping.Seqs, ping.Took, ping.Ages, w.up.Runs, ping.Late}
	ping.Seqs, ping.Took, ping.Ages, w.up.Runs = ping.Seqs[1:], ping.Took[1:], ping.Ages[1:], w.up.Runs[1:]
	ping.Late = ping.Late[1:]
	return err
}

func (p *PlayerConn) ping(now, arrived time.Duration, ping *pb.Ping) {
	p.down.pong, p.down.pinged = pb.Pong{Id: ping.Id, Arrived: arrived.Microseconds()}, true
	p.up.rtt, p.up.synchronized = protocol.Micros(ping.Rtt), ping.Synchronized
	if ping.Synchronized {
		p.out.Pinged(p.up.rtt, protocol.Micros(ping.Uncertainty))
	}
	p.traces.report(now, ping, p.out)
	p.considerMove(now)
	p.reportDraws(ping)
	p.spares.held = ping.Spares > 0
	since := now - p.spares.sentAt
	if !p.spares.sent || since > spareEvery || ping.Spares < protocol.Spares && since > time.Second+p.up.rtt && p.down.stream.Backlog() < protocol.MaxPayload {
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
	if p.client.welcomes == 0 || p.zone.switching || p.pass.Seat == game.Nobody { // nothing of a spectator's reaches the zone
		return false
	}
	u := &p.work.toZone
	u.Parsed = nil
	u.Uplink = pb.Uplink{Seat: uint32(p.client.seat), Ticket: uint32(p.client.ticket), Session: p.hello.Session, Rtt: protocol.Span(p.up.rtt),
		Synchronized: p.up.synchronized && !p.down.sendingLevel(), Leave: up.Leave, Flooding: p.up.flooding(now)}
	if origin, ok := p.client.localOrigin(); ok && protocol.Epoch(up.Epoch) == p.zone.epoch && up.Visit == p.client.visit && up.First <= p.up.forwarded+1 && up.First > 0 {
		unseen := p.work.parsed[min(int(p.up.forwarded+1-up.First), len(p.work.parsed)):]
		if !p.up.allow(now, unseen) {
			p.up.discardFlood(now, p.out)
		} else {
			for range unseen {
				p.up.forwarded++
				p.traces.begin(arrived, p.up.forwarded)
			}
			u.Epoch, u.First, u.Actions, u.Through, u.Arrived = up.Epoch, up.First, up.Actions, up.Through, (arrived - origin).Microseconds()
			u.Parsed, fresh = p.work.parsed, len(unseen) > 0
		}
	}
	p.out.Uplink(p.zone.node, u)
	return fresh
}
