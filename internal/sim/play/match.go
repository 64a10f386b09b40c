package play

import (
	"maps"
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

// maxWitnesses is how many of a zone's players time an action, in turn.
const maxWitnesses = 8

// match is the players of one match.
type match struct {
	id      string
	players []*Player
	zones   map[string]*zone // the only one of a match has no name

	started            bool
	startedAt, endedAt time.Duration
	ending             string
}

// zone is what players are compared by, as they share its frames and key events.
type zone struct {
	many    bool // it is one of many, so a player is told only some of its key events
	players []*Player
	witness int // the last player who was asked to time an action

	events    map[uint64]receivedEvent // until every player has had them
	lastEvent uint64
}

// move puts a player in a zone, of which it has seen nothing yet.
func (p *Player) move(name string) {
	if p.zone != nil {
		p.zone.players = slices.DeleteFunc(p.zone.players, func(o *Player) bool { return o == p })
	}
	if p.zone = p.match.zones[name]; p.zone == nil {
		p.zone = &zone{many: name != "", events: map[uint64]receivedEvent{}}
		p.match.zones[name] = p.zone
	}
	p.zone.players = append(p.zone.players, p)
	p.at, p.seen, p.awaited, p.arrivals = place{}, p.seen[:0], p.awaited[:0], p.arrivals[:0]
	p.nextEvent, p.origin, p.earlier = 0, origin{}, origin{}
}

type receivedEvent struct {
	digest uint64
	by     int
}

// place is a frame's place in a match.
type place struct {
	epoch protocol.Epoch
	shown game.Tick
}

func (a place) covers(b place) bool { return a.epoch >= b.epoch && a.shown >= b.shown }
func (a place) before(b place) bool {
	return a.epoch < b.epoch || a.epoch == b.epoch && a.shown < b.shown
}

// compare reports whether a key event is what the first player to get it got, and whether this is
// that player.
func (z *zone) compare(e *pb.Event) (same, first bool) {
	digest := xxhash.Sum64(protocol.Marshal(nil, e))
	s, known := z.events[e.Seq]
	if !known {
		s.digest = digest
	}
	s.by++
	if z.many || s.by < len(z.players) {
		z.events[e.Seq] = s
	} else {
		delete(z.events, e.Seq)
	}
	if len(z.events) > maxEvents {
		maps.DeleteFunc(z.events, func(seq uint64, _ receivedEvent) bool { return seq+maxEvents/2 <= z.lastEvent })
	}
	first = e.Seq > z.lastEvent
	z.lastEvent = max(z.lastEvent, e.Seq)
	return s.digest == digest, first
}
