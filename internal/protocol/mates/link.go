package mates

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	offerEvery = 500 * time.Millisecond
	// connectWithin is how long a call may take, and silence how long a link may go unheard. Only
	// messages show that a path works, whatever ICE makes of it.
	connectWithin = 10 * time.Second
	silence       = 3 * time.Second
	// liveFor is how long a link counts as working after a message.
	liveFor = time.Second
	// After a failure a mate is left alone for firstRetry, and twice as long after each further one.
	firstRetry, lastRetry = 2 * time.Second, 64 * time.Second
	// settleFor is how long a link is safe from giving way to a better one.
	settleFor = 5 * time.Second
)

// MateConn is one call to or from a mate, and then the connection that it makes.
type MateConn struct {
	mate    *mate
	channel Channel
	call    uint32
	caller  bool
	local   *pb.Endpoint
	since   time.Duration
	offerAt time.Duration // when the offer is due

	connecting, heard bool // each end's endpoint is known; a message has come
	heardAt           time.Duration
	limiter           protocol.RateLimiter
	last              *pb.Direct
	// offset is the local time at which the mate's clock for this link was zero, by its quickest message.
	offset time.Duration
}

func (l *MateConn) live(now time.Duration) bool {
	return l != nil && l.heard && now-l.heardAt < liveFor
}

func (m *Mesh) open(now time.Duration, o *mate, call uint32, caller bool) *MateConn {
	l := &MateConn{mate: o, call: call, caller: caller, since: now, offerAt: now}
	o.link, l.channel = l, m.config.Open(l, m.stun, caller)
	return l
}

// Gathered takes a link's own endpoint, or nil if its connection has failed.
func (m *Mesh) Gathered(now time.Duration, l *MateConn, local *pb.Endpoint) {
	switch {
	case l.mate.link != l:
	case local == nil:
		m.hangUp(now, l.mate)
	default:
		l.local = local
		if !l.caller {
			m.answer(l)
		}
	}
}

func (m *Mesh) answer(l *MateConn) {
	if l.local != nil {
		m.outbox = append(m.outbox, &pb.Signal{To: l.mate.Visitor, Call: l.call, Answer: l.local})
	}
}

func (m *Mesh) decline(o *mate, call uint32) {
	m.outbox = append(m.outbox, &pb.Signal{To: o.Visitor, Call: call})
}

func (m *Mesh) hangUp(now time.Duration, o *mate) {
	if o.link != nil {
		m.decline(o, o.link.call)
		m.drop(now, o)
	}
}

func (m *Mesh) drop(now time.Duration, o *mate) {
	if o.link.heard {
		o.failures = 0
	}
	o.link.channel.Close()
	o.link, o.retryAt = nil, now+min(firstRetry<<min(o.failures, 8), lastRetry)
	o.failures++
}

func (m *Mesh) receiveSignal(now time.Duration, o *mate, s *pb.Signal) {
	l := o.link
	same := l != nil && l.call == s.Call
	switch {
	case s.Offer != nil && same && !l.caller:
		m.answer(l)
	case s.Offer != nil && rendezvous.ValidEndpoint(s.Offer):
		m.receiveOffer(now, o, s)
	case s.Answer != nil && same && !l.connecting && l.local != nil && rendezvous.ValidEndpoint(s.Answer):
		l.connecting = true
		l.channel.Connect(s.Answer)
	case s.Offer == nil && s.Answer == nil && same:
		m.drop(now, o)
	}
}

func (m *Mesh) receiveOffer(now time.Duration, o *mate, s *pb.Signal) {
	l := o.link
	// When two call each other, the lower visitor's call stands. An offer may also be a straggler.
	if len(m.stun) == 0 || l.live(now) || l != nil && l.caller && !l.heard && m.session.Info().Visitor < o.Visitor {
		return
	}
	// Each call costs sockets and a key, so a mate gets one a second. An honest one repeats its offer.
	if !o.calls.Take(now, protocol.Rate{PerSecond: 1, Burst: 1}) {
		return
	}
	if l != nil {
		l.channel.Close()
		o.link = nil
	}
	if o.refused || !m.makeRoom(now, o) {
		m.decline(o, s.Call)
		return
	}
	l = m.open(now, o, s.Call, false)
	l.connecting = true
	l.channel.Connect(s.Offer)
}

// currentRank returns a mate's rank, if it is from the node's last answer.
func (m *Mesh) currentRank(o *mate) int {
	if m.listedAt-o.listedAt > rendezvous.SeekEvery/2 {
		return unranked
	}
	return o.rank
}

// makeRoom reports whether there can be a link with a mate. One of the best takes the place of one
// that is no longer among the preferred. The gap between the two keeps links from coming and going.
func (m *Mesh) makeRoom(now time.Duration, o *mate) bool {
	var links int
	var worst *mate
	for _, other := range m.mates {
		if other.link == nil {
			continue
		}
		links++
		if other.rank > rendezvous.Preferred && now-other.link.since >= settleFor && (worst == nil || other.rank > worst.rank) {
			worst = other
		}
	}
	if links < rendezvous.MaxLinks {
		return true
	}
	if worst == nil || m.currentRank(o) > rendezvous.MaxLinks {
		return false
	}
	m.hangUp(now, worst)
	return true
}

// maintainLinks ends the links that do not work, repeats offers, and calls the best mate who has no link.
func (m *Mesh) maintainLinks(now time.Duration) {
	var best *mate
	m.mates = slices.DeleteFunc(m.mates, func(o *mate) bool {
		l, gone := o.link, m.listedAt-o.listedAt >= forgetAfter
		switch {
		case l == nil:
			if !o.refused && now >= o.retryAt && m.currentRank(o) <= rendezvous.Preferred && (best == nil || o.rank < best.rank) {
				best = o
			}
		case gone || l.heard && now-l.heardAt >= silence || !l.heard && now-l.since >= connectWithin:
			m.hangUp(now, o)
		case l.caller && l.local != nil && !l.connecting && now >= l.offerAt:
			l.offerAt = now + offerEvery
			m.outbox = append(m.outbox, &pb.Signal{To: o.Visitor, Call: l.call, Offer: l.local})
		}
		return gone
	})
	// A call is of no use while the node is not heard.
	if best != nil && now-m.listedAt < 2*rendezvous.SeekEvery && m.makeRoom(now, best) {
		m.calls++
		m.open(now, best, m.calls, true)
	}
}
