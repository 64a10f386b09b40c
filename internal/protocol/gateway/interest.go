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
	// neighboursEvery is how often a peer works out which zones its player is near.
	neighboursEvery = 250 * time.Millisecond
	// maxNeighbours bounds the other zones that one player sees into.
	maxNeighbours = 8
	// A neighbour that is silent for longer than staleAfter is not shown.
	staleAfter = time.Second
	// awaitAvatar is how long a player who has changed zones keeps its last picture, until the new
	// zone shows its avatar.
	awaitAvatar = 500 * time.Millisecond
)

// areaOfInterest is what a player sees of a game that has an Interest.
type areaOfInterest struct {
	out    Driver
	client *clientState
	zone   *subscription
	work   *Workspace

	radius game.Interest
	layout []*pb.Zone

	centre    game.Vec // of the avatar, when it was last seen
	centred   bool
	avatar    int // where in the world it was last found
	arrivedAt time.Duration
	arriving  bool

	neighbours   []neighbour // nearest first
	nearby       []neighbour // a spare buffer
	lookedAt     time.Duration
	zonesChanged bool
}

type neighbour struct {
	zone     string
	frame    *DecodedFrame // its newest
	away     int64
	followed bool // before findNeighbours last ran
}

// Zones appends the zones whose frames the peer needs, its own first, if they have changed since the
// last call. A main zone's name is empty.
func (p *PlayerConn) Zones(dst []string) (_ []string, changed bool) {
	if !p.interest.zonesChanged {
		return dst, false
	}
	dst, p.interest.zonesChanged = append(dst, p.zone.name), false
	for _, n := range p.interest.neighbours {
		if n.zone != p.zone.name {
			dst = append(dst, n.zone)
		}
	}
	if p.manyZones() && !slices.Contains(dst, "") { // for the other zones' key events
		dst = append(dst, "")
	}
	return dst, true
}

func (a *areaOfInterest) welcome(now time.Duration, w *pb.Welcome, moved bool) {
	a.radius, a.layout = game.Interest{}, nil
	a.arriving, a.arrivedAt, a.lookedAt = moved, now, now-neighboursEvery
	if !w.Spec.StateReplication {
		a.neighbours, a.zonesChanged = nil, true
		return
	}
	// Only a client that runs the game has a use for the layout.
	a.layout, w.Spec.Zones = w.Spec.Zones, nil
	if a.client.seat != game.Nobody {
		a.radius = game.Interest{Near: w.Reckoning.GetNear(), Far: w.Reckoning.GetFar()}
	}
}

// keepNeighbour keeps the frame of a zone that the player may be near.
func (a *areaOfInterest) keepNeighbour(f *DecodedFrame) (kept bool) {
	for i := range a.neighbours {
		if n := &a.neighbours[i]; n.zone == f.Zone && f.HasWorld {
			n.frame, kept = f, true
		}
	}
	return kept
}

// findNeighbours asks for a zone's frames a little before the player can see into it, as its entities
// begin with a key frame, and lets go of them further out, so that pacing about changes nothing.
func (a *areaOfInterest) findNeighbours() {
	far, own := int64(a.radius.Far), protocol.AreaOf(a.findZone(a.zone.name))
	near := a.nearby[:0]
	for _, z := range a.layout {
		n, limit := neighbour{zone: localName(z.Name), away: interest.DistanceTo(a.centre, protocol.AreaOf(z))}, far*5/4
		if i := slices.IndexFunc(a.neighbours, func(o neighbour) bool { return o.zone == n.zone }); i >= 0 {
			n.frame, n.followed, limit = a.neighbours[i].frame, true, far*3/2
		}
		if n.zone == a.zone.name { // it is among them, and so is not let go of when the player leaves it
			n.away = -1
		}
		if n.away <= limit && z.Tick == a.client.spec.Tick && own != (game.Area{}) {
			near = append(near, n)
		}
	}
	slices.SortStableFunc(near, func(n, o neighbour) int { return cmp.Compare(n.away, o.away) })
	near = near[:min(len(near), 1+maxNeighbours)]
	a.zonesChanged = a.zonesChanged || len(near) != len(a.neighbours) || slices.ContainsFunc(near, func(n neighbour) bool { return !n.followed })
	clear(a.neighbours)
	a.neighbours, a.nearby = near, a.neighbours
}

func (a *areaOfInterest) findZone(name string) *pb.Zone {
	if i := slices.IndexFunc(a.layout, func(z *pb.Zone) bool { return localName(z.Name) == name }); i >= 0 {
		return a.layout[i]
	}
	return nil
}

// visible lends the entities that the player is to have at a frame, unless it is to keep what it has.
func (a *areaOfInterest) visible(now time.Duration, f *DecodedFrame, sender *replicate.Sender, shedding bool) (_ []game.Entity, ok bool) {
	viewer, c := a.client.viewer(), f.correctionFor(a.client.seat)
	if c != nil && !c.usable {
		return nil, false
	}
	a.work.amended.amend(f, c, viewer)
	if centre, found := a.findAvatar(f, c); found {
		a.centre, a.centred, a.arriving = centre, true, false
	}
	if a.arriving = a.arriving && now-a.arrivedAt < awaitAvatar; a.arriving || a.radius.Far <= 0 {
		return a.work.amended.whole(f.World), !a.arriving
	}
	reach, tick := a.radius.Far, protocol.Micros(a.client.spec.Tick)
	if !a.centred {
		reach = -1
	} else if now-a.lookedAt >= neighboursEvery {
		a.lookedAt = now
		a.findNeighbours()
	}
	a.work.view.Own(&f.index, viewer, a.centre, reach, a.work.amended.omits)
	a.work.view.Add(a.work.amended.replaced, viewer, a.centre, reach)
	for _, n := range a.neighbours {
		if n.zone != a.zone.name && n.frame != nil && now-n.frame.Received < staleAfter {
			a.work.view.Next(&n.frame.index, a.behind(n.frame, f, tick), a.centre, reach)
		}
	}
	every := uint64(farEvery / tick)
	if shedding {
		every *= 3
	}
	sender.SetFocus(replicate.Focus{Centre: a.centre, Near: a.radius.Near, Every: every})
	return a.work.view.Table(), true
}

// findAvatar returns where the player's own inputs are known to have taken its avatar.
func (a *areaOfInterest) findAvatar(f *DecodedFrame, c *correction) (_ game.Vec, found bool) {
	viewer := a.client.viewer()
	if c != nil {
		return c.centre(viewer)
	}
	if a.avatar < 0 || a.avatar >= len(f.World) || !f.World[a.avatar].AvatarOf(viewer) {
		a.avatar = -1
		for i := 0; i < len(f.World) && (a.arriving || a.radius.Far > 0); i++ {
			if f.World[i].AvatarOf(viewer) {
				a.avatar = i
			}
		}
	}
	if a.avatar < 0 {
		return game.Vec{}, false
	}
	return f.World[a.avatar].Pos, true
}

// behind returns by how many ticks a neighbour's frame is older than the player's own. Going by the
// ticks' times, and not by which frame came first, keeps what moves steadily there steady here.
func (a *areaOfInterest) behind(next, own *DecodedFrame, tick time.Duration) int8 {
	const slack = 2 * time.Millisecond // zones that tick together must not fall now on one side, now on the other
	offset, _ := a.out.Offset(next.Node)
	gap := a.client.origin - (protocol.Micros(next.Origin) - offset) + tick*time.Duration(int64(own.Shown)-int64(next.Shown))
	return int8(min(max((gap+slack+tick)/tick-1, -1), 8))
}
