package gateway

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/interest"
	"github.com/tickmesh/tickmesh/internal/protocol/replicate"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// farEvery is how often what is far is brought up to date. A node that sheds takes up to a heartbeat.
	farEvery = 200 * time.Millisecond
	// lookAroundEvery is how often a peer works out which zones its player is near.
	lookAroundEvery = 250 * time.Millisecond
	// maxNeighbours bounds the other zones that one player sees into.
	maxNeighbours = 8
	// A neighbour that is silent for longer than staleAfter is not shown.
	staleAfter = time.Second
	// awaitAvatar is how long a player who has changed zones keeps its last picture, until the new
	// zone shows its avatar.
	awaitAvatar = 500 * time.Millisecond
)

// sight is what a player sees of a game that has an Interest.
type sight struct {
	interest game.Interest
	layout   []*pb.Zone
	view     interest.View
	amended  amended

	centre    game.Vec // of the avatar, when it was last seen
	centred   bool
	avatar    int // where in the world it was last found
	arrivedAt time.Duration
	arriving  bool

	neighbours []neighbour // nearest first
	nearby     []neighbour // a spare buffer
	lookedAt   time.Duration
	rezoned    bool
}

type neighbour struct {
	zone     string
	frame    *DecodedFrame // its newest
	away     int64
	followed bool // before the last look around
}

// Zones appends the zones whose frames the peer needs, its own first, if they have changed since the
// last call. A main zone's name is empty.
func (p *PlayerConn) Zones(dst []string) (_ []string, changed bool) {
	if !p.rezoned {
		return dst, false
	}
	dst, p.rezoned = append(dst, p.zone), false
	for _, n := range p.neighbours {
		if n.zone != p.zone {
			dst = append(dst, n.zone)
		}
	}
	return dst, true
}

func (p *PlayerConn) beginSight(now time.Duration, w *pb.Welcome, moved bool) {
	p.interest, p.layout = game.Interest{}, nil
	if p.arriving, p.arrivedAt, p.lookedAt = moved, now, now-lookAroundEvery; !w.Spec.StateReplication {
		p.neighbours, p.rezoned = nil, true
		return
	}
	// Only a client that runs the game has a use for the layout.
	p.layout, w.Spec.Zones = w.Spec.Zones, nil
	if p.seat != game.Nobody {
		p.interest = game.Interest{Near: w.Reckoning.GetNear(), Far: w.Reckoning.GetFar()}
	}
}

// glimpse keeps the frame of a zone that the player may be near.
func (p *PlayerConn) glimpse(f *DecodedFrame) (kept bool) {
	for i := range p.neighbours {
		if n := &p.neighbours[i]; n.zone == f.Zone && f.HasWorld {
			n.frame, kept = f, true
		}
	}
	return kept
}

// lookAround asks for a zone's frames a little before the player can see into it, as its entities
// begin with a key frame, and lets go of them further out, so that pacing about changes nothing.
func (p *PlayerConn) lookAround() {
	far, own := int64(p.interest.Far), protocol.AreaOf(p.findZone(p.zone))
	near := p.nearby[:0]
	for _, z := range p.layout {
		n, limit := neighbour{zone: short(z.Name), away: interest.DistanceTo(p.centre, protocol.AreaOf(z))}, far*5/4
		if i := slices.IndexFunc(p.neighbours, func(o neighbour) bool { return o.zone == n.zone }); i >= 0 {
			n.frame, n.followed, limit = p.neighbours[i].frame, true, far*3/2
		}
		if n.zone == p.zone { // it is among them, and so is not let go of when the player leaves it
			n.away = -1
		}
		if n.away <= limit && z.Tick == p.spec.Tick && own != (game.Area{}) {
			near = append(near, n)
		}
	}
	slices.SortStableFunc(near, func(a, b neighbour) int { return cmp.Compare(a.away, b.away) })
	near = near[:min(len(near), 1+maxNeighbours)]
	p.rezoned = p.rezoned || len(near) != len(p.neighbours) || slices.ContainsFunc(near, func(n neighbour) bool { return !n.followed })
	clear(p.neighbours)
	p.neighbours, p.nearby = near, p.neighbours
}

func (p *PlayerConn) findZone(name string) *pb.Zone {
	if i := slices.IndexFunc(p.layout, func(z *pb.Zone) bool { return short(z.Name) == name }); i >= 0 {
		return p.layout[i]
	}
	return nil
}

// see lends the entities that the player is to have at a frame, unless it is to keep what it has.
func (p *PlayerConn) see(now time.Duration, f *DecodedFrame) (_ []game.Entity, ok bool) {
	eyes, c := p.eyes(), f.correctionFor(p.seat)
	if c != nil && !c.usable {
		return nil, false
	}
	p.amended.amend(f, c, eyes)
	if centre, found := p.findAvatar(f, c); found {
		p.centre, p.centred, p.arriving = centre, true, false
	}
	if p.arriving = p.arriving && now-p.arrivedAt < awaitAvatar; p.arriving || p.interest.Far <= 0 {
		return p.amended.whole(f.World), !p.arriving
	}
	reach, tick := p.interest.Far, protocol.Micros(p.spec.Tick)
	if !p.centred {
		reach = -1
	} else if now-p.lookedAt >= lookAroundEvery {
		p.lookedAt = now
		p.lookAround()
	}
	p.view.Own(&f.index, eyes, p.centre, reach, p.amended.omits)
	p.view.Add(p.amended.replaced, eyes, p.centre, reach)
	for _, n := range p.neighbours {
		if n.zone != p.zone && n.frame != nil && now-n.frame.Received < staleAfter {
			p.view.Next(&n.frame.index, p.behind(n.frame, f, tick), p.centre, reach)
		}
	}
	every := uint64(farEvery / tick)
	if p.thin {
		every *= 3
	}
	p.sender.SetFocus(replicate.Focus{Centre: p.centre, Near: p.interest.Near, Every: every})
	return p.view.Table(), true
}

// findAvatar returns where the player's own inputs are known to have taken its avatar.
func (p *PlayerConn) findAvatar(f *DecodedFrame, c *correction) (_ game.Vec, found bool) {
	eyes := p.eyes()
	if c != nil {
		return c.centre(eyes)
	}
	if p.avatar < 0 || p.avatar >= len(f.World) || !f.World[p.avatar].AvatarOf(eyes) {
		p.avatar = -1
		for i := 0; i < len(f.World) && (p.arriving || p.interest.Far > 0); i++ {
			if f.World[i].AvatarOf(eyes) {
				p.avatar = i
			}
		}
	}
	if p.avatar < 0 {
		return game.Vec{}, false
	}
	return f.World[p.avatar].Pos, true
}

// behind returns by how many ticks a neighbour's frame is older than the player's own. Going by the
// ticks' times, and not by which frame came first, keeps what moves steadily there steady here.
func (p *PlayerConn) behind(next, own *DecodedFrame, tick time.Duration) int8 {
	const slack = 2 * time.Millisecond // zones that tick together must not fall now on one side, now on the other
	offset, _ := p.out.Offset(next.Node)
	gap := p.origin - (protocol.Micros(next.Origin) - offset) + tick*time.Duration(int64(own.Shown)-int64(next.Shown))
	return int8(min(max((gap+slack+tick)/tick-1, -1), 8))
}
