package render

import (
	"bytes"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

const (
	// maxPrediction is how far past the newest table the MoveFunc takes the avatar. It then stands still.
	maxPrediction = time.Second
	// maxSamples bounds the ticks of the avatar that are kept, and maxControls the changes of controls.
	maxSamples  = 64
	maxControls = 1024
)

// prediction is the avatar's way through the latest ticks.
type prediction struct {
	move     game.MoveFunc
	handed   bool      // the track comes from Predict
	known    game.Tick // of the newest table
	track    []sample  // by tick
	controls []control // by tick
}

type sample struct {
	game.Entity
	extras game.Extras
	tick   game.Tick
	ok     bool
}

type control struct {
	game.Controls
	from game.Tick
}

// SetMove has the avatar predicted from its controls. Call it before the first table.
func (s *Scene) SetMove(move game.MoveFunc) { s.own.move = move }

// SetLead says how far ahead of match time the player's actions take effect, such as a playout
// delay. The avatar is drawn that far ahead, so that it answers at once.
func (s *Scene) SetLead(lead time.Duration) {
	s.news = s.news || lead != s.lead
	s.lead = lead
}

// Predict takes the avatar from a tick of the client's own simulation, and drops what was predicted
// for that tick and later ones. After a rollback, hand in at least the last two ticks, in order.
// From the first call on, Control and the MoveFunc play no part.
func (s *Scene) Predict(tick game.Tick, entities []game.Entity, extras ...game.Extras) {
	s.own.handed, s.news = true, true
	s.own.put(tick, avatar(entities, s.seat), extras)
}

// Control sets the player's controls from a tick on, in place of any for that tick or later. With
// them and the MoveFunc, the avatar is predicted from the newest table.
func (s *Scene) Control(from game.Tick, c game.Controls) {
	p := &s.own
	if p.handed || p.move == nil {
		return
	}
	for len(p.controls) > 0 && p.controls[len(p.controls)-1].from >= from {
		p.controls = p.controls[:len(p.controls)-1]
	}
	if len(p.controls) == maxControls {
		p.controls = slices.Delete(p.controls, 0, 1)
	}
	c.Data = bytes.Clone(c.Data)
	p.controls = append(p.controls, control{c, from})
	p.cut(max(from, p.known+1))
	s.news = true
}

func avatar(entities []game.Entity, seat game.Seat) *game.Entity {
	for i := range entities {
		if entities[i].AvatarOf(seat) {
			return &entities[i]
		}
	}
	return nil
}

// cut drops the track from a tick on.
func (p *prediction) cut(from game.Tick) {
	for len(p.track) > 0 && p.track[len(p.track)-1].tick >= from {
		p.track = p.track[:len(p.track)-1]
	}
}

func (p *prediction) put(tick game.Tick, e *game.Entity, extras []game.Extras) {
	if e == nil {
		p.track = p.track[:0]
		return
	}
	p.cut(tick)
	if len(p.track) >= maxSamples {
		p.track = slices.Delete(p.track, 0, len(p.track)-maxSamples/2)
	}
	p.track = append(p.track, sample{*e, game.FindExtras(extras, e.ID), tick, true})
}

// reconcile starts the prediction again from the avatar of the newest table.
func (p *prediction) reconcile(tick game.Tick, e *game.Entity, extras []game.Extras) {
	if p.handed || p.move == nil {
		return
	}
	// The ticks before move by the same error, so that all of it is faded and none interpolated.
	if was := p.before(float64(tick)); e != nil && was.ok && was.tick == tick {
		for i := range p.track {
			if t := &p.track[i]; same(&t.Entity, e) && same(&was.Entity, e) {
				t.Pos.X += e.Pos.X - was.Pos.X
				t.Pos.Y += e.Pos.Y - was.Pos.Y
				t.Pos.Z += e.Pos.Z - was.Pos.Z
				t.Angle += e.Angle - was.Angle
			}
		}
	}
	p.known = tick
	p.put(tick, e, extras)
	for len(p.controls) > 1 && p.controls[1].from <= tick {
		p.controls = slices.Delete(p.controls, 0, 1)
	}
}

// extend runs the MoveFunc until the track reaches past a moment, which is in ticks.
func (p *prediction) extend(to float64, length time.Duration) {
	limit := p.known + game.Tick(max(maxPrediction/length, 2))
	controls := p.controls
	var c game.Controls
	for last := &p.track[len(p.track)-1]; float64(last.tick) <= to && last.tick < limit; {
		p.track = append(p.track, *last)
		last = &p.track[len(p.track)-1]
		last.tick++
		for ; len(controls) > 0 && controls[0].from <= last.tick; controls = controls[1:] {
			c = controls[0].Controls
		}
		p.move(&last.Entity, &last.extras, c, length)
	}
}

// index returns the last sample at or before a moment, or -1.
func (p *prediction) index(at float64) int {
	i := len(p.track) - 1
	for i >= 0 && float64(p.track[i].tick) > at {
		i--
	}
	return i
}

func (p *prediction) before(at float64) sample {
	if i := p.index(at); i >= 0 {
		return p.track[i]
	}
	return sample{}
}

// Avatar returns the player's avatar as it is predicted for a moment, with nothing faded.
func (s *Scene) Avatar(now time.Duration) (Entity, bool) {
	return s.sampleAvatar(s.ticks(now + s.lead))
}

func (s *Scene) sampleAvatar(at float64) (Entity, bool) {
	p := &s.own
	if len(p.track) == 0 {
		return Entity{}, false
	}
	if !p.handed {
		p.extend(at, s.tick)
	}
	i := max(p.index(at), 0)
	a := &p.track[i]
	switch ticks := max(at-float64(a.tick), 0); {
	case i+1 < len(p.track):
		return s.place(&a.Entity, &p.track[i+1].Entity, ticks, float64(p.track[i+1].tick-a.tick)), true
	case p.handed:
		return s.place(&a.Entity, nil, ticks, 0), true
	default:
		return s.place(&a.Entity, nil, 0, 0), true
	}
}
