package lab

import (
	"math"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
)

// frameEvery is the frame time of the player whose screen is watched.
const frameEvery = time.Second / 60

// Jerk is how unevenly the others' avatars move on a screen of 60 Hz: the root mean square of the change from one
// frame's step to the next's. The players' own changes of course are part of it, so compare it only between runs.
type Jerk struct {
	Position float64 `json:"position"` // in the game's unit of length
	Degrees  float64 `json:"degrees"`
}

// motion measures Jerk.
type motion struct {
	frame          int
	tracks         map[game.EntityID]track
	position, turn average // of squares
}

type track struct {
	render.Entity
	frame, steps int
	step         render.Vec
	turn         float64
}

// note takes the next frame.
func (m *motion) note(view []render.Entity, own game.Seat) {
	if m.tracks == nil {
		m.tracks = map[game.EntityID]track{}
	}
	m.frame++
	for _, e := range view {
		if !e.State.Avatar || e.State.Owner == own {
			continue
		}
		is := track{Entity: e, frame: m.frame}
		if was, ok := m.tracks[e.State.ID]; ok && was.frame == m.frame-1 && was.State.Teleports == e.State.Teleports {
			is.steps, is.step, is.turn = was.steps+1, e.Pos.Plus(was.Pos, -1), render.Wrap(e.Angle-was.Angle)
			if was.steps > 0 {
				moved, turned := is.step.Distance(was.step), (is.turn-was.turn)*180/math.Pi
				m.position.add(moved * moved)
				m.turn.add(turned * turned)
			}
		}
		m.tracks[e.State.ID] = is
	}
}

func (m *motion) jerk() *Jerk {
	if m.position.count == 0 {
		return nil
	}
	root := func(a average) float64 { return math.Round(math.Sqrt(a.sum/a.count)*100) / 100 }
	return &Jerk{Position: root(m.position), Degrees: root(m.turn)}
}
