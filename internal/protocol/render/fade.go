package render

import (
	"math"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// fadeTime is the time constant of a correction: a twentieth of it is left after 100 ms.
const fadeTime = 33 * time.Millisecond

// Stats counts what a Scene has drawn.
type Stats struct {
	Views        uint64
	Extrapolated uint64 // views that were past the newest table
	Own, Others  Corrections
}

// Corrections sums up how far news has moved what was on the screen, in the game's unit of length.
// Teleports, and anything under one unit, are not counted.
type Corrections struct {
	Count    uint64
	Sum, Max float64
}

func (c *Corrections) add(size float64) {
	if size >= 1 {
		c.Count, c.Sum, c.Max = c.Count+1, c.Sum+size, max(c.Max, size)
	}
}

// Stats returns the counts so far.
func (s *Scene) Stats() Stats { return s.stats }

// drawn is an entity of the last view: where it belonged, and how far from there it was shown.
type drawn struct {
	Entity
	offset Vec
	turn   float64
}

// find drops what comes before an entity from a sorted list, and returns it if it is the same thing.
func find(list *[]drawn, e *game.Entity) *drawn {
	for len(*list) > 0 && (*list)[0].State.ID < e.ID {
		*list = (*list)[1:]
	}
	if len(*list) > 0 && same(&(*list)[0].State, e) {
		return &(*list)[0]
	}
	return nil
}

// absorb works out the last view again with what is known now. Whatever has moved is a correction,
// and goes into the entity's offset, so that nothing jumps on the screen.
func (s *Scene) absorb() {
	s.scratch = s.sample(s.scratch[:0], s.drawnPicture, s.drawnAt)
	// After a long pause between views, what the last was made from is gone.
	othersKept := len(s.tables) > 0 && s.drawnPicture >= s.time(s.tables[0].tick)
	ownKept := s.own.index(s.ticks(s.drawnAt+s.lead)) >= 0
	list := s.drawn
	for i := range s.scratch {
		e := &s.scratch[i]
		own := len(s.own.track) > 0 && e.State.AvatarOf(s.seat)
		d := find(&list, &e.State)
		if d == nil || own && !ownKept || !own && !othersKept {
			continue
		}
		d.offset = d.offset.Plus(d.Pos, 1).Plus(e.Pos, -1)
		d.turn = Wrap(d.turn + d.Angle - e.Angle)
		if !own {
			s.stats.Others.add(d.Pos.Distance(e.Pos))
		}
	}
	// The avatar is judged at a whole tick: new controls change the tick under way, and are no error.
	was := &s.drawnAvatar
	if is := s.own.before(float64(was.tick)); was.ok && is.ok && is.tick == was.tick && same(&was.Entity, &is.Entity) {
		s.stats.Own.add(VecOf(was.Pos).Distance(VecOf(is.Pos)))
	}
}

// fade adds to a view what is left of the offsets, and remembers it.
func (s *Scene) fade(view []Entity, elapsed time.Duration) {
	left := math.Exp(-float64(max(elapsed, 0)) / float64(fadeTime))
	list := s.drawn
	s.drawn, s.spare = s.spare[:0], s.drawn
	for i := range view {
		e := &view[i]
		now := drawn{Entity: *e}
		// An offset that is too small to see is dropped, before it decays into slow denormal numbers.
		if d := find(&list, &e.State); d != nil && d.offset.Distance(Vec{})+math.Abs(d.turn) > 1e-6 {
			now.offset, now.turn = Vec{}.Plus(d.offset, left), d.turn*left
			e.Pos, e.Angle = e.Pos.Plus(now.offset, 1), Wrap(e.Angle+now.turn)
		}
		s.drawn = append(s.drawn, now)
	}
}
