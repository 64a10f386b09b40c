package play

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A player who is cut off makes the meter keep things for it. These bounds cover the minute for
// which its seat is held, at the default tick.
const (
	maxSeen    = 1 << 12 // frames, for each of the others
	maxAwaited = 1 << 16 // the others' actions; past it the oldest counts with its age so far
	maxEvents  = 1 << 12 // key events to compare
)

// match is what the players of one match are compared by.
type match struct {
	id      string
	players []*Player

	started            bool
	startedAt, endedAt time.Duration
	ending             string

	events    map[uint64]sighting // until every player has had them
	lastEvent uint64
}

type sighting struct {
	digest uint64
	by     int
}

// place is a frame's place in a match.
type place struct {
	epoch uint32
	shown game.Tick
}

func (a place) covers(b place) bool { return a.epoch >= b.epoch && a.shown >= b.shown }
func (a place) before(b place) bool {
	return a.epoch < b.epoch || a.epoch == b.epoch && a.shown < b.shown
}

// mark is a frame with the time at which it came, or at which an action in it was issued.
type mark struct {
	place
	at   time.Duration
	link *linkTally // of the player who acted
}

// spread measures when the other players learn of an action that a frame has confirmed. Some may
// have had that frame already.
func (m *match) spread(now time.Duration, from *Player, action mark) {
	for _, p := range m.players {
		if p == from || !p.welcomed || p.welcomedAt > action.at {
			continue
		}
		if at, ok := p.learnt(action.place); ok {
			action.link.remote.Add(at - action.at)
		} else if !p.gone {
			if len(p.awaited) == maxAwaited {
				p.awaited[0].link.remote.Add(now - p.awaited[0].at)
				p.awaited = p.awaited[1:]
			}
			p.awaited = append(p.awaited, action)
		}
	}
}

// learnt returns when the player first had a frame that covers a place.
func (p *Player) learnt(want place) (at time.Duration, ok bool) {
	for _, seen := range slices.Backward(p.seen) {
		if seen.before(want) {
			break
		}
		if seen.covers(want) {
			at, ok = seen.at, true
		}
	}
	return at, ok
}

// learn notes a frame at a new place.
func (p *Player) learn(now time.Duration) {
	if len(p.seen) == cap(p.seen) {
		// No action can be confirmed before the place of the player who is furthest behind.
		floor := p.at
		for _, o := range p.match.players {
			if o.welcomed && !o.gone && o.at.before(floor) {
				floor = o.at
			}
		}
		p.seen = slices.DeleteFunc(p.seen, func(m mark) bool { return m.before(floor) })
		if len(p.seen) >= maxSeen {
			p.seen = slices.Delete(p.seen, 0, len(p.seen)-maxSeen/2)
		}
		p.seen = slices.Grow(p.seen, 16)
	}
	p.seen = append(p.seen, mark{place: p.at, at: now})
	p.awaited = slices.DeleteFunc(p.awaited, func(action mark) bool {
		reached := p.at.covers(action.place)
		if reached {
			action.link.remote.Add(now - action.at)
		}
		return reached
	})
}

// compare reports whether a key event is what the first player to get it got, and whether this is
// that player.
func (m *match) compare(e *pb.Event) (same, first bool) {
	digest := xxhash.Sum64(protocol.Marshal(nil, e))
	s, known := m.events[e.Seq]
	if !known {
		s.digest = digest
	}
	if s.by++; s.by < len(m.players) {
		m.events[e.Seq] = s
	} else {
		delete(m.events, e.Seq)
	}
	delete(m.events, e.Seq-maxEvents)
	first = e.Seq > m.lastEvent
	m.lastEvent = max(m.lastEvent, e.Seq)
	return s.digest == digest, first
}
