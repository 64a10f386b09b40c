package player

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// Picture says when the player draws a tick that has just come.
type Picture struct {
	Epoch protocol.Epoch
	render.Timing
	// Arrival is in match time. Where nothing is interpolated, its times and the Timing are zero.
	Arrival render.Arrival
	// Hints says that the player draws its team-mates' actions as soon as they come over the mesh.
	Hints bool
}

// arrivals is how late the others' ticks have come on a connection, since its last ping.
type arrivals struct {
	tick game.Tick
	late []uint32 // in milliseconds, up to that tick
}

// arrived notes a tick, and those that it stands in for.
func (l *GatewayConn) arrived(now time.Duration, tick game.Tick, config *zones.Config) {
	a := &l.arrivals
	for t := max(a.tick, tick-min(tick, protocol.MaxLate)); t < tick; t++ {
		if len(a.late) == protocol.MaxLate {
			a.late = slices.Delete(a.late, 0, 1)
		}
		a.late = append(a.late, protocol.Span(l.matchTime(now)-config.End(t+1))/1000)
	}
	a.tick = tick
}

// reportArrivals lends a ping what has arrived since the last.
func (s *Session) reportArrivals(l *GatewayConn, p *pb.Ping) {
	a := &l.arrivals
	p.Late, p.LateTick, a.late = a.late, uint32(a.tick), a.late[:0]
	if s.view.scene != nil {
		p.ViewDelay = protocol.Span(s.view.scene.Delay())
	}
}

// pictures is what Hooks.Picture takes.
type pictures struct {
	announced game.Tick
	// delay stands in for the scene's, where a bot does not draw.
	delay render.Delay
}

// announceFrame is for input replication. A scene has announced the tick already.
func (s *Session) announceFrame(now time.Duration) {
	if s.hooks.Picture == nil || s.zone.spec == nil || s.zone.spec.StateReplication {
		return
	}
	// Without the game it is not known whether there is anything to interpolate, so the worse is assumed.
	interpolates := true
	if s.replica.sim != nil {
		_, interpolates = s.replica.sim.State().(game.Viewer)
	}
	s.view.announce(now, s.zone.shown, s.zone.shown, false, interpolates)
}

// entitiesArrived is for state replication. Guessed is Down.Guessed.
func (s *Session) entitiesArrived(now time.Duration, tick game.Tick, guessed uint32, inScene bool) {
	s.clock.active.arrived(now, tick, &s.zone.config)
	whole := tick
	if s.view.timing().Guessed {
		whole -= min(tick, game.Tick(min(guessed, maxLeap))+1)
	}
	s.view.announce(now, tick, whole, inScene, true)
}

// skimEntities cannot read the update's tick, which is that of the last frame unless the stream has a gap.
func (s *Session) skimEntities(now time.Duration, l *GatewayConn, d *pb.Down) error {
	if l == s.clock.active && d.Welcomes == l.welcomes && !s.zone.closing {
		s.entitiesArrived(now, s.zone.shown, d.Guessed, false)
	}
	return l.entities.Skim(d.Entities)
}

// announce calls Hooks.Picture.
func (v *view) announce(now time.Duration, tick, whole game.Tick, inScene, interpolates bool) {
	a := &v.pictures
	if v.hooks.Picture == nil || tick <= a.announced {
		return
	}
	a.announced = tick
	p := Picture{Epoch: v.zone.epoch, Arrival: render.Arrival{Tick: tick, Whole: whole}, Hints: !interpolates && v.zone.predicts()}
	if at, flowing := v.clock.sceneTime(now); flowing && interpolates {
		p.Arrival.At, p.Timing = at, v.timing()
		if inScene {
			p.Arrival.Delay = v.scene.LongestDelay()
		} else {
			a.delay.Observe(at-v.zone.config.End(tick), at, p.Timing)
			a.delay.Advance(at)
			p.Arrival.Delay = a.delay.Longest()
		}
	}
	v.hooks.Picture(p)
}
