package player

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tickmesh/tickmesh/clocksync"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/replicate"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// A new connection pings with every packet for a while, to set its clock quickly, and then now and then.
	pingFastFor = 3 * time.Second
	pingEvery   = 250 * time.Millisecond
	// maxTrain bounds the packets that a backlog of actions is spread over.
	maxTrain = 4
)

// GatewayConn is one connection to a gateway. A session has two while it moves from one to another.
type GatewayConn struct {
	send   func(payload []byte)
	opened uint64 // connections are numbered as they are opened
	since  time.Duration
	// rematches is the session's count of them when this connection was opened, or brought one.
	rematches int

	stream   protocol.StreamReceiver
	entities replicate.Receiver
	clock    clocksync.Estimator
	origin   time.Duration // of match time, on the gateway's clock
	answered bool
	refused  bool
	skims    bool
	welcomes uint32
	setup    *pb.PublicSetup // what its gateway takes the client to have

	module *pb.ModuleChunk // what has come of one

	arrivals arrivals

	pacer           pacer
	heardAt, pingAt time.Duration
	through         time.Duration
	pingID, pongID  uint32
	pings           [256]time.Duration // when each was sent, by id: enough for a round trip of seconds

	up            pb.Up
	down          pb.Down
	ping          pb.Ping
	pong          pb.Pong
	updates       updates
	packed, bytes []byte
}

// Open adds a connection, which sends payloads with the function given. They are lent.
func (s *Session) Open(now time.Duration, send func(payload []byte)) *GatewayConn {
	s.conns++
	return &GatewayConn{send: send, opened: s.conns, setup: s.view.setup, rematches: s.Stats.Rematches, since: now, heardAt: now, pacer: pacer{sentAt: now - time.Hour, changeAt: now - time.Hour, quietUntil: now, lossyUntil: now}}
}

func (l *GatewayConn) order() uint64 {
	if l == nil {
		return 0
	}
	return l.opened
}

// HeardAt returns when the gateway was last heard, or else when the connection was opened.
func (l *GatewayConn) HeardAt() time.Duration { return l.heardAt }

// Skim has the connection acknowledge entities from now on, and not read them. It is for a bot that is only
// a load: the gateway does the same work, and the session's View stays as it is.
func (l *GatewayConn) Skim() { l.skims = true }

// Refused reports whether the gateway has turned the connection away.
func (l *GatewayConn) Refused() bool { return l.refused }

// Receive takes a payload, which it does not keep. After an error the connection is of no further use.
func (s *Session) Receive(now time.Duration, l *GatewayConn, payload []byte) error {
	if l.rematches != s.Stats.Rematches { // it was opened for the match before this one
		l.refused = true
		return nil
	}
	d := &l.down
	*d, l.pong = pb.Down{Pong: &l.pong}, pb.Pong{} // a real pong's id is never 0
	if err := d.UnmarshalVTUnsafe(payload); err != nil {
		return fmt.Errorf("the gateway sent a malformed payload: %w", err)
	}
	l.heardAt, l.answered = now, true
	l.pacer.unacked++
	if d.Pong.Id != 0 {
		s.pong(now, l, d.Pong)
	}
	if len(d.Mesh) > 0 && s.hooks.Mesh != nil {
		s.hooks.Mesh(now, d.Mesh)
	}
	l.stream.Add(d.Offset, d.Data)
	for s.refusal == nil {
		message, ok, err := l.stream.Next()
		if !ok && err == nil && len(d.Entities) > 0 {
			if l.skims {
				return s.skimEntities(now, l, d)
			}
			return s.receiveEntities(now, l, d)
		} else if !ok {
			return err
		}
		u, err := l.updates.decode(message)
		if err != nil {
			return fmt.Errorf("the gateway sent a malformed update: %w", err)
		}
		if err := s.update(now, l, u); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) pong(now time.Duration, l *GatewayConn, p *pb.Pong) {
	if l.pingID-p.Id >= uint32(len(l.pings)) {
		return
	}
	sent, arrived := l.pings[p.Id%uint32(len(l.pings))], protocol.Micros(p.Arrived)
	// Early pings come so fast that one pong may do for two.
	if p.Id > l.pongID+1 && sent-l.since > 2*pingFastFor {
		l.pacer.lossyUntil = now + lossyFor
	}
	l.pongID = max(l.pongID, p.Id)
	l.clock.Add(clocksync.Sample{Sent: sent, Received: arrived,
		Replied: arrived + protocol.Micros(p.Held), Returned: now})
	if l == s.clock.active {
		if protocol.Epoch(p.Epoch) == s.zone.epoch && p.Visit == s.zone.visit {
			l.origin = protocol.Micros(p.Origin)
		}
		s.actions.reports = slices.DeleteFunc(s.actions.reports, func(r latencyReport) bool { return r.ping != 0 && r.ping <= p.Id })
	}
}

// transmit sends every unconfirmed action, so that a lost packet costs no round trip.
func (s *Session) transmit(now time.Duration, l *GatewayConn) {
	up := &l.up
	*up = pb.Up{Runs: up.Runs[:0], Leave: s.actions.leaving && (s.zone.waiting() || len(s.actions.pending) == s.actions.confirmed)}
	up.Received, up.Runs = l.stream.Ack(up.Runs)
	up.EntitiesAck = l.entities.Ack()
	if !l.answered {
		up.Hello = s.hello(l)
	}
	// With nothing to acknowledge the payload would be empty, and no transport carries that.
	if now-l.since < pingFastFor || now-l.pingAt >= pingEvery || up.Received == 0 {
		up.Ping = s.ping(now, l)
	}
	l.pacer.sent(now, &s.zone)
	stamp, ok := s.clock.stamp(now)
	if l == s.clock.active {
		up.Desync = s.replica.desync
		up.Fetch = s.module.fetch
	}
	if l != s.clock.active || !ok {
		l.write()
		return
	}
	l.pacer.schedule(now, stamp, s.actions.hasUnsent(), &s.zone.config, &l.clock)
	for next, train := s.actions.confirmed, 0; train == 0 || next < len(s.actions.pending) && train < maxTrain; train++ {
		up.Epoch, up.Visit, up.First = uint32(s.zone.epoch), s.zone.visit, s.actions.first+uint32(next)
		end := s.actions.fit(next, protocol.MaxPayload-up.SizeVT()-16)
		l.through = stamp
		if end < len(s.actions.pending) {
			l.through = s.actions.pending[end].sent
		}
		l.packed = l.packed[:0]
		for ; next < end; next++ {
			a := &s.actions.pending[next]
			l.packed, a.transmitted = protocol.AppendAction(l.packed, &a.Entry, l.through-a.sent), true
		}
		up.Actions, up.Through = l.packed, l.through.Microseconds()
		l.write()
		*up = pb.Up{Received: up.Received, Runs: up.Runs[:0]}
	}
	for i := s.actions.confirmed; i < len(s.actions.pending); i++ {
		s.actions.pending[i].transmitted = true // what did not fit goes with later packets, in no more hurry
	}
}

func (l *GatewayConn) write() {
	l.bytes = protocol.Marshal(l.bytes[:0], &l.up)
	l.send(l.bytes)
}

func (s *Session) hello(l *GatewayConn) *pb.Hello {
	h := &pb.Hello{Version: protocol.Version, Session: s.id, Resumed: s.zone.spec != nil, LastEvent: s.events.last[s.zone.spec.GetZone()],
		Zone: s.zone.spec.GetZone(), Visit: s.zone.visit, Heard: s.events.heard(), Extras: true, SetupHash: l.setup.GetHash()}
	if s.rematchWait > 0 {
		h.RematchWait, h.Nonce = s.rematchWait.Microseconds(), s.zone.spec.GetNonce()
	}
	for _, g := range s.games {
		several := slices.ContainsFunc(s.games, func(o game.Game) bool { return o.Name == g.Name && o.Version != g.Version })
		h.Games = append(h.Games, &pb.GameVersion{Name: g.Name, Version: g.Version, FollowsUpgrades: several})
	}
	return h
}

func (s *Session) ping(now time.Duration, l *GatewayConn) *pb.Ping {
	l.pingID++
	l.pings[l.pingID%uint32(len(l.pings))], l.pingAt = now, now
	p := &l.ping
	*p = pb.Ping{Seqs: p.Seqs[:0], Took: p.Took[:0], Ages: p.Ages[:0], Id: l.pingID, Rtt: protocol.Span(l.clock.RTT()), Uncertainty: protocol.Span(l.clock.Uncertainty()),
		Synchronized: l.clock.Settled() && s.module.awaited == nil, Spares: uint32(len(s.spares))}
	if l != s.clock.active || !l.clock.Ready() {
		return p
	}
	s.reportArrivals(l, p)
	for i := range s.actions.reports[:min(len(s.actions.reports), protocol.MaxReports)] {
		r := &s.actions.reports[i]
		if r.ping == 0 {
			r.ping = p.Id
		}
		p.Seqs, p.Took = append(p.Seqs, r.seq), append(p.Took, protocol.Span(r.took))
		p.Ages, p.Now = append(p.Ages, protocol.Span(now-r.issued)), l.clock.Remote(now).Microseconds()
	}
	return p
}

// The tags of the fields of an Update that are in every frame.
const (
	tagSkipped  = 1<<3 | byte(protowire.VarintType)
	tagUnsealed = 2<<3 | byte(protowire.VarintType)
	tagHash     = 3<<3 | byte(protowire.Fixed32Type)
	tagUnfinal  = 4<<3 | byte(protowire.VarintType)
	tagEntries  = 5<<3 | byte(protowire.BytesType)
)

// updates decodes the stream's messages. The generated code would allocate for each optional field.
type updates struct {
	last          pb.Update
	hash, unfinal uint32
	entries       protocol.Slab
}

// decode lends an Update until the next call. Its Entries, Events, Status and Notice may be kept.
func (d *updates) decode(b []byte) (*pb.Update, error) {
	u := &d.last
	for *u = (pb.Update{}); len(b) > 0; {
		v, n := uint64(0), -1
		switch value := b[1:]; b[0] {
		case tagSkipped:
			v, n = protowire.ConsumeVarint(value)
			u.Skipped = int32(protowire.DecodeZigZag(uint64(uint32(v))))
		case tagUnsealed:
			v, n = protowire.ConsumeVarint(value)
			u.Unsealed = uint32(v)
		case tagHash:
			d.hash, n = protowire.ConsumeFixed32(value)
			u.Hash = &d.hash
		case tagUnfinal:
			v, n = protowire.ConsumeVarint(value)
			d.unfinal, u.Unfinal = uint32(v), &d.unfinal
		case tagEntries:
			value, n = protowire.ConsumeBytes(value)
			u.Entries = d.entries.Copy(value)
		}
		if n < 0 {
			return u, u.UnmarshalVT(b) // which merges the rest, or says what is wrong with it
		}
		b = b[1+n:]
	}
	return u, nil
}
