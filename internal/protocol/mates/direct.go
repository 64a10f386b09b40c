package mates

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// period is the time between messages to a mate. News of actions shortens it, down to minGap.
	period = 50 * time.Millisecond
	minGap = 8 * time.Millisecond
)

// messageRate is what is taken from one mate.
var messageRate = protocol.Rate{PerSecond: 200, Burst: 200}

// sendUpdates sends each mate what is due, and returns when to do so again.
func (m *Mesh) sendUpdates(now time.Duration, info player.Info) (next time.Duration) {
	if news := m.session.News(); news != m.news {
		m.news, m.dueAt = news, min(m.dueAt, m.sentAt+minGap)
	}
	if now < m.dueAt {
		return m.dueAt
	}
	// A timer that is a little late does not lower the rate.
	m.sentAt, m.dueAt = now, max(m.dueAt, now-minGap)+period
	var own *pb.Position
	truth, _ := m.session.Truth(now)
	for _, o := range m.mates {
		o.avatar.forgetIfUnseen(now, truth)
		l := o.link
		if l == nil || !l.connecting {
			continue
		}
		if own == nil {
			own = m.position(now)
		}
		d := &pb.Direct{Version: rendezvous.Version, At: uint32((now - l.since).Milliseconds()), Visit: info.Visit,
			Acted: uint32(m.session.Acted()), Position: own}
		if m.seatOf(o) != game.Nobody && l.live(now) {
			d.Inputs = m.session.Share(l.last.Inputs)
		}
		message := protocol.Marshal(nil, d)
		if l.heard {
			m.Stats.Sent += uint64(len(message))
		}
		l.channel.Send(message)
	}
	return m.dueAt
}

// Admit charges a link for a message of any kind, and reports whether to pass that to Receive. It
// belongs to the link's one reader, who needs no lock for it, and may use a clock of its own.
func (l *MateConn) Admit(now time.Duration) bool { return l.limiter.Take(now, messageRate) }

// Receive takes a message that a link has admitted. It does not keep it.
func (m *Mesh) Receive(now time.Duration, l *MateConn, message []byte) {
	o, d := l.mate, new(pb.Direct)
	if o.link != l || len(message) > protocol.MaxMesh || d.UnmarshalVT(message) != nil ||
		d.Version != rendezvous.Version || l.heard && d.At <= l.last.At {
		return
	}
	at := time.Duration(d.At) * time.Millisecond
	// The offset creeps up, to follow a path that has become longer and a clock that is slow.
	l.offset = min(l.offset+(now-l.heardAt)/20, now-at)
	if !l.heard {
		l.offset = now - at
	}
	l.heard, l.heardAt, l.last = true, now, d
	m.Stats.Received += uint64(len(message))

	seat := m.seatOf(o)
	if d.Visit != o.Visit { // the mate has changed zones, and the node has not said so yet
		seat = game.Nobody
	}
	inputs := d.Inputs != nil && seat != game.Nobody && m.session.Hint(seat, d.Inputs)
	if inputs {
		m.Stats.Inputs++
	}
	placed := d.Position != nil && m.acceptPosition(now, o, seat, d.Position, l.offset+at)
	if m.config.Heard != nil && (inputs || placed) {
		m.config.Heard(now, o.Visitor, uint64(d.Acted), inputs, placed)
	}
}
