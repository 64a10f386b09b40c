package player

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
)

// Avatar returns the player's avatar as it is predicted now, and its velocity for each second. It
// reports false where nothing predicts it: the zone's entities are then the newest. It also does for a
// secret avatar, which only the zone may show to others.
func (s *Session) Avatar(now time.Duration) (e render.Entity, velocity render.Vec, ok bool) {
	at, flowing := s.clock.sceneTime(now)
	if !flowing || s.zone.closing || !s.zone.predicts() {
		return e, velocity, false
	}
	perSecond := 1 / s.zone.config.Tick.Seconds()
	if s.zone.spec.StateReplication {
		if s.steering.secret {
			return e, velocity, false
		}
		s.actions.stampAll(now)
		s.steering.flushControls()
		s.view.setLead(at)
		next, _ := s.view.scene.Avatar(at + s.zone.config.Tick)
		e, ok = s.view.scene.Avatar(at)
		return e, render.Vec{}.Plus(next.Pos.Plus(e.Pos, -1), perSecond), ok
	}
	if s.replica.sim == nil {
		return e, velocity, false
	}
	if _, viewer := s.replica.sim.State().(game.Viewer); !viewer {
		return e, velocity, false
	}
	// The game has been run to the end of the tick that is under way.
	s.replica.predict(now)
	if s.replica.sim == nil {
		return e, velocity, false
	}
	defer s.view.failure.catch("View")
	s.view.predicted = s.replica.sim.State().(game.Viewer).View(s.view.predicted[:0])
	for _, state := range s.view.predicted {
		if state.AvatarOf(s.zone.seat) {
			velocity = render.Vec{}.Plus(render.VecOf(state.Vel), perSecond)
			early := s.zone.config.End(s.zone.config.TickAt(at)) - max(at, 0)
			e = render.Still(&state)
			e.Pos = e.Pos.Plus(velocity, -early.Seconds())
			return e, velocity, true
		}
	}
	return e, velocity, false
}

// Truth lends the newest entities that the zone has shown, and returns how far a player's own
// prediction is ahead of them. There are none for a client that draws only the game's State.
func (s *Session) Truth(now time.Duration) (entities []game.Entity, behind time.Duration) {
	at, flowing := s.clock.sceneTime(now)
	if !flowing || s.view.scene == nil {
		return nil, 0
	}
	return s.view.newest, max(at+s.zone.config.End(s.zone.pace.Delay)-s.zone.config.End(s.view.newestTick), 0)
}

// Tolerance returns how far the zone lets a player's picture of an entity stray.
func (s *Session) Tolerance() float64 { return float64(s.view.game.Reckoning.Threshold) }
