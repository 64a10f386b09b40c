package mates

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// freshFor is how long a position is drawn from. After that the zone's picture takes over.
	freshFor = 250 * time.Millisecond
	// lostAfter is how long an avatar may be out of sight, as it is while it crosses a border.
	lostAfter = time.Second
	// margin is added to the time by which the zone's entities are behind, for a mate's uplink.
	margin = 150 * time.Millisecond
	// headroom is how much faster a mate may claim to be than any avatar that the zone has shown.
	headroom = 1.5
	// The time constants with which a correction is faded: from one position to the next, and between
	// the mate's position and the zone's, which are further apart.
	quickFade, slowFade = 33 * time.Millisecond, 120 * time.Millisecond
)

// A reportedPose is a position that a mate has sent, and that has been found plausible.
type reportedPose struct {
	pos, velocity render.Vec
	angle         float64
	teleports     uint8
	at            time.Duration
	serial        int // from 1
}

func (c *reportedPose) posAt(now time.Duration) render.Vec {
	return c.pos.Plus(c.velocity, min(max(now-c.at, 0), freshFor).Seconds())
}

// A avatar is how a mate's avatar is drawn.
type remoteAvatar struct {
	entity   game.EntityID
	reported reportedPose
	seenAt   time.Duration // when the zone last showed the entity

	// What the last view was drawn from, which is the zone's picture if it has no serial, and how far
	// from that it was drawn.
	basis       reportedPose
	drawnAt     time.Duration
	teleports   uint8
	quick, slow offset
}

type offset struct {
	render.Vec
	turn float64
}

func (o *offset) add(from, to render.Entity) {
	o.Vec, o.turn = o.Plus(from.Pos, 1).Plus(to.Pos, -1), render.Wrap(o.turn+from.Angle-to.Angle)
}

func (o *offset) fade(elapsed, constant time.Duration) {
	left := math.Exp(-float64(elapsed) / float64(constant))
	o.Vec, o.turn = (render.Vec{}).Plus(o.Vec, left), o.turn*left
	if o.Distance(render.Vec{})+math.Abs(o.turn) < 1e-6 {
		*o = offset{}
	}
}

func round(v float64) int32 { return int32(min(max(math.Round(v), math.MinInt32), math.MaxInt32)) }

func (m *Mesh) position(now time.Duration) *pb.Position {
	e, v, ok := m.session.Avatar(now)
	if !ok {
		return nil
	}
	return &pb.Position{Entity: uint32(e.State.ID), Teleports: uint32(e.State.Teleports), X: round(e.Pos.X), Y: round(e.Pos.Y), Z: round(e.Pos.Z),
		Vx: round(v.X), Vy: round(v.Y), Vz: round(v.Z), Angle: uint32(round(e.Angle/render.Radians)) & 0xffff}
}

// acceptPosition judges a position by the zone's newest entities, and reports whether it is taken. It must be
// of the mate's own avatar, in the same life, and within reach of where the zone has that.
func (m *Mesh) acceptPosition(now time.Duration, o *mate, seat game.Seat, p *pb.Position, at time.Duration) bool {
	truth, behind := m.session.Truth(now)
	i, seen := slices.BinarySearchFunc(truth, game.EntityID(p.Entity), func(e game.Entity, id game.EntityID) int { return cmp.Compare(e.ID, id) })
	if !seen || seat == game.Nobody && o.avatar.reported.serial == 0 {
		return false
	}
	info := m.session.Info()
	e, tick := &truth[i], protocol.Micros(info.Spec.Tick)
	speed := m.config.Speed
	if speed == 0 {
		for i := range truth {
			if truth[i].Avatar {
				m.fastest = max(m.fastest, render.VecOf(truth[i].Vel).Distance(render.Vec{})/tick.Seconds())
			}
		}
		speed = m.fastest * headroom
	}
	c := reportedPose{pos: render.VecOf(game.Vec{X: p.X, Y: p.Y, Z: p.Z}), velocity: render.VecOf(game.Vec{X: p.Vx, Y: p.Vy, Z: p.Vz}),
		angle: render.Wrap(float64(game.Angle(p.Angle)) * render.Radians), teleports: e.Teleports, at: at, serial: o.avatar.reported.serial + 1}
	reach := speed*(min(behind, time.Second)+tick+margin).Seconds() + 2*(m.session.Tolerance()+1)
	if !o.avatar.owns(e, seat) || e.AvatarOf(info.Seat) || p.Teleports != uint32(e.Teleports) || c.pos.Distance(render.VecOf(e.Pos)) > reach {
		m.Stats.Implausible++
		return false
	}
	if claimed := c.velocity.Distance(render.Vec{}); claimed > speed {
		c.velocity = render.Vec{}.Plus(c.velocity, speed/claimed)
	}
	if o.avatar.entity != e.ID {
		o.avatar = remoteAvatar{entity: e.ID}
	}
	o.avatar.reported, o.avatar.seenAt = c, now
	m.Stats.Positions++
	return true
}

// owns reports whether an entity is the avatar of the mate in a seat. Seen from the next zone an avatar
// has no owner, so there a mate can move only the one that it has had here.
func (f *remoteAvatar) owns(e *game.Entity, seat game.Seat) bool {
	return e.AvatarOf(seat) || f.reported.serial > 0 && e.ID == f.entity && e.Owner == game.Nobody
}

// forgetIfUnseen forgets an avatar that the zone no longer shows, as its ID may come to be another entity's.
func (f *remoteAvatar) forgetIfUnseen(now time.Duration, truth []game.Entity) {
	if f.reported.serial == 0 || len(truth) == 0 {
		return
	}
	if slices.ContainsFunc(truth, func(e game.Entity) bool { return e.ID == f.entity }) {
		f.seenAt = now
	} else if now-f.seenAt >= lostAfter {
		*f = remoteAvatar{}
	}
}

// Draw moves the mates' avatars to where they say that they are, for the session. All else about
// them stays the zone's.
func (m *Mesh) Draw(now time.Duration, view []render.Entity) {
	for _, o := range m.mates {
		i, seen := slices.BinarySearchFunc(view, o.avatar.entity, func(e render.Entity, id game.EntityID) int { return cmp.Compare(e.State.ID, id) })
		if seen && o.avatar.reported.serial > 0 {
			o.avatar.draw(now, &view[i])
		}
	}
}

func (f *remoteAvatar) draw(now time.Duration, e *render.Entity) {
	pose := func(c *reportedPose) render.Entity {
		if c.serial == 0 {
			return *e
		}
		return render.Entity{Pos: c.posAt(now), Angle: c.angle, State: e.State}
	}
	var basis reportedPose
	if now-f.reported.at < freshFor && f.reported.teleports == e.State.Teleports {
		basis = f.reported
	}
	f.quick.fade(max(now-f.drawnAt, 0), quickFade)
	f.slow.fade(max(now-f.drawnAt, 0), slowFade)
	switch to := pose(&basis); {
	case e.State.Teleports != f.teleports || f.basis.serial > 0 && now-f.drawnAt > freshFor:
		f.quick, f.slow = offset{}, offset{}
	case basis.serial > 0 && f.basis.serial > 0:
		f.quick.add(pose(&f.basis), to)
	default:
		f.slow.add(pose(&f.basis), to)
	}
	*e, f.basis, f.drawnAt, f.teleports = pose(&basis), basis, now, e.State.Teleports
	e.Pos, e.Angle = e.Pos.Plus(f.quick.Vec, 1).Plus(f.slow.Vec, 1), render.Wrap(e.Angle+f.quick.turn+f.slow.turn)
}
