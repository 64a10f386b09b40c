package player

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
)

// Avatar returns the player's avatar as it is predicted now, and its velocity for each second. It
// reports false where nothing predicts it: the zone's word is then the newest. It also does for a
// secret avatar, which only the zone may show to others.
func (s *Session) Avatar(now time.Duration) (e render.Entity, velocity render.Vec, ok bool) {
	at, flowing := s.sceneTime(now)
	if !flowing || s.parting || !s.predicts() {
		return e, velocity, false
	}
	perSecond := 1 / s.config.Tick.Seconds()
	if s.spec.StateReplication {
		if s.secret {
			return e, velocity, false
		}
		s.stampAll(now)
		s.handControls()
		s.lead(at)
		next, _ := s.scene.Avatar(at + s.config.Tick)
		e, ok = s.scene.Avatar(at)
		return e, render.Vec{}.Plus(next.Pos.Plus(e.Pos, -1), perSecond), ok
	}
	if s.sim == nil {
		return e, velocity, false
	}
	if _, viewer := s.sim.State().(game.Viewer); !viewer {
		return e, velocity, false
	}
	// The game has been run to the end of the tick that is under way.
	if s.predict(now); s.sim == nil {
		return e, velocity, false
	}
	s.predicted = s.sim.State().(game.Viewer).View(s.predicted[:0])
	for _, state := range s.predicted {
		if state.AvatarOf(s.seat) {
			velocity = render.Vec{}.Plus(render.VecOf(state.Vel), perSecond)
			early := s.config.End(s.config.TickAt(at)) - max(at, 0)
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
	at, flowing := s.sceneTime(now)
	if !flowing || s.scene == nil {
		return nil, 0
	}
	return s.newest, max(at+s.config.End(s.pace.Delay)-s.config.End(s.newestTick), 0)
}

// Tolerance returns how far the zone lets a player's picture of an entity stray.
func (s *Session) Tolerance() float64 { return float64(s.game.Reckoning.Threshold) }
