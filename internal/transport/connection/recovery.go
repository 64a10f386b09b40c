package connection

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
)

// A dead gateway and a stalled link look alike at first, and a player has only two spare tokens. So
// an attempt starts early, which is free, and goes on to spend its token only while no better line
// is to be had.
const (
	// silence is how long a gateway may go unheard, beyond the round trip. A live one answers every 50 ms.
	silence = 250 * time.Millisecond
	// maxRTT caps the round trip that is allowed for, as one that was measured in a stall is too long.
	maxRTT = time.Second
	// stoodStill is a time between steps that shows this process to have been held up. What it
	// has not heard may then be waiting in its socket.
	stoodStill = 4 * maxStep
	// sparePatience is short, as a challenge that comes after its server's turn is still taken.
	sparePatience = 100 * time.Millisecond
	// An attempt runs alone for this long after it answers a challenge, and after it
	// greets a gateway that keeps answering: a zone's takeover, or a cluster's restart, takes time.
	connectWithin = time.Second
	welcomeWithin = 20 * time.Second
	// secondAfter is how long an attempt sends requests before another joins it. A token is bound to the
	// address that first showed it, so the first may be in vain.
	secondAfter = 5 * time.Second
	maxAttempts = 2
	// yieldFor lets the packets of a spent token come first, when a stall releases all at once.
	yieldFor = 100 * time.Millisecond
	// retryAfter follows an attempt that was turned away.
	retryAfter = time.Second
	// settleFor is how long a connection must work before its attempts are given up. By then the gateway
	// has replaced their tokens.
	settleFor = 4 * time.Second
	// An overloaded cluster is silent too, and every move costs it a snapshot. So each move from a
	// silent gateway is remembered for a while, and from the third on the silence allowed doubles.
	rememberFor = 10 * time.Second
	maxMoves    = 5
)

type recovery struct {
	spare                          *netcode.Token // taken from the session, and not yet used
	moving                         bool
	unhealthyAt, retryAt, decideAt time.Duration
	movesUntil                     time.Duration // when the last move will be forgotten
}

func (m *Machine) rememberMove() {
	m.recovery.movesUntil = min(max(m.recovery.movesUntil, m.now)+rememberFor, m.now+maxMoves*rememberFor)
}

// responsive reports whether a line's gateway has been greeted, and heard lately.
func (m *Machine) responsive(l *Line) bool {
	if l == nil || l.conn == nil {
		return false
	}
	quiet := m.now - l.conn.HeardAt()
	allowed := silence << max((m.recovery.movesUntil-m.now)/rememberFor-1, 0)
	return quiet < allowed || quiet < allowed+min(m.Session.Info().RTT, maxRTT)
}

// healthy reports whether the active connection is one to stay on.
func (m *Machine) healthy() bool { return m.responsive(m.active) && !m.Session.ShouldMove() }

// wanted reports whether an attempt should go on: no other line is doing the job, or about to.
func (m *Machine) wanted(attempt *Line) bool {
	return !m.healthy() && !slices.ContainsFunc(m.lines, func(l *Line) bool {
		switch {
		case l == attempt || l == m.active || !l.committed:
			return false
		case l.conn != nil:
			return m.responsive(l) && m.now-l.since < welcomeWithin
		}
		// Of two that have both spent their tokens, the first to connect greets its gateway.
		return (attempt == nil || !attempt.committed) && m.now-l.since < connectWithin
	})
}

// mayCommit reports whether an attempt may take a packet, which could be a challenge.
func (m *Machine) mayCommit(attempt *Line) bool {
	if !m.wanted(attempt) {
		return false
	}
	if !slices.ContainsFunc(m.lines, func(l *Line) bool { return l != m.active && l.committed }) {
		return true
	}
	if m.now-attempt.offeredAt > connectWithin {
		attempt.offeredAt = m.now
	}
	return m.now-attempt.offeredAt >= yieldFor
}

// recover starts an attempt when one is called for, and ends those that no longer are.
func (m *Machine) recover() {
	if m.healthy() {
		if len(m.lines) > 1 && m.now-m.recovery.unhealthyAt > settleFor {
			m.drop(func(l *Line) bool { return l != m.active })
		}
		m.recovery.spare = nil
		return
	}
	m.recovery.unhealthyAt = m.now
	if m.Session.ShouldMove() && !m.recovery.moving {
		// Older tokens may lead back to the node that is going away.
		m.recovery.moving, m.recovery.spare = true, nil
		m.drop(func(l *Line) bool { return l.conn == nil })
	}
	handshaking := func(l *Line) bool {
		return l.conn == nil && (l.wire.State() == netcode.Connected || m.now-l.since < secondAfter)
	}
	if m.now < max(m.recovery.retryAt, m.recovery.decideAt) || !m.wanted(nil) || slices.ContainsFunc(m.lines, handshaking) || !m.haveSpare() {
		return
	}
	if attempts := slices.DeleteFunc(slices.Clone(m.lines), func(l *Line) bool { return l == m.active }); len(attempts) >= maxAttempts {
		m.drop(func(l *Line) bool { return l == attempts[0] })
	}
	if m.dial(m.recovery.spare, sparePatience) == nil {
		m.recovery.spare = nil
	} else {
		m.recovery.retryAt = m.now + silence // a device between two networks has no socket to give
	}
}

func (m *Machine) haveSpare() bool {
	for m.recovery.spare == nil {
		short := m.Session.TakeSpare()
		if short == nil {
			return false
		}
		token := make([]byte, max(netcode.TokenSize, len(short)))
		copy(token, short)
		var err error
		if m.recovery.spare, err = parse(token); err != nil {
			m.fault = protocol.Refuse(protocol.Invalid, "the gateway sent a bad spare token")
		}
	}
	return true
}

// Reconnecting reports whether the session goes on without a gateway that answers.
func (m *Machine) Reconnecting() bool { return m.Session.Refusal() == nil && !m.responsive(m.active) }
