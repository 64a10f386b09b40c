// Package render turns entity tables, which come late, unevenly or not at all, into a smooth picture
// for any moment and any frame rate.
//
// The other entities are drawn a little in the past, between two tables, and by dead reckoning when
// the next is missing. The player's own avatar is drawn in the present, by prediction. When news
// moves something that is already on the screen, the difference is faded out.
//
// All times are match time, in which the table of tick n is the world at n tick lengths.
package render

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

const defaultHorizon = 250 * time.Millisecond

// Scene is one player's picture of a match.
type Scene struct {
	tick    time.Duration
	timing  Timing
	seat    game.Seat
	horizon float64 // ticks
	lead    time.Duration
	stats   Stats

	tables []table // by tick
	free   [][]game.Entity
	delay  Delay
	own    prediction

	// What the last View drew, to tell a correction from movement.
	drawn, spare []drawn
	drawnAt      time.Duration
	drawnPicture time.Duration
	drawnAvatar  sample // at the last whole tick
	news         bool
	scratch      []Entity
}

type table struct {
	tick     game.Tick
	entities []game.Entity
	extras   []game.Extras
}

// New returns a scene for the player in a seat, or for a spectator if that is game.Nobody.
func New(r game.Reckoning, t Timing, seat game.Seat) *Scene {
	s := &Scene{tick: max(t.Tick, 1), timing: t, seat: seat}
	s.horizon = s.ticks(cmp.Or(r.Horizon, defaultHorizon))
	return s
}

// Reset forgets the match so far, for when its ticks or its time start again from an earlier point.
// It keeps the lead and the Stats.
func (s *Scene) Reset() {
	*s = Scene{tick: s.tick, timing: s.timing, seat: s.seat, horizon: s.horizon, lead: s.lead, stats: s.stats, own: prediction{move: s.own.move}}
}

// Add takes a copy of a tick's table and its extras, which are sorted by ID. Tables may come in any order,
// and one for a tick that is already there replaces it, as after a rollback.
func (s *Scene) Add(tick game.Tick, arrived time.Duration, entities []game.Entity, extras ...game.Extras) {
	i, known := slices.BinarySearchFunc(s.tables, tick, func(t table, tick game.Tick) int { return cmp.Compare(t.tick, tick) })
	if !known {
		if i == 0 && len(s.tables) > 0 {
			return // from before anything that can still be drawn
		}
		s.tables = slices.Insert(s.tables, i, table{tick: tick})
		if n := len(s.free); n > 0 {
			s.tables[i].entities, s.free = s.free[n-1], s.free[:n-1]
		}
		s.delay.Observe(arrived-s.time(tick), arrived, s.timing)
		s.advance(arrived)
	}
	s.tables[i].entities = append(s.tables[i].entities[:0], entities...)
	s.tables[i].extras, s.news = append(s.tables[i].extras[:0], extras...), true
	if i == len(s.tables)-1 {
		s.own.reconcile(tick, avatar(entities, s.seat), extras)
	}
	// The picture is never further behind the newest table than this.
	oldest := s.time(s.tables[len(s.tables)-1].tick) - maxJitter - maxSlew - 2*s.tick
	for len(s.tables) > 1 && s.time(s.tables[1].tick) <= oldest {
		s.free = append(s.free, s.tables[0].entities)
		s.tables = slices.Delete(s.tables, 0, 1)
	}
}

// View appends the picture for a moment to dst, in rising order of ID. The moments of successive
// calls should not go back.
func (s *Scene) View(dst []Entity, now time.Duration) []Entity {
	s.advance(now)
	if s.news {
		s.absorb()
	}
	from, picture := len(dst), now-s.delay.current
	dst = s.sample(dst, picture, now)
	s.fade(dst[from:], now-s.drawnAt)
	s.drawnAt, s.drawnPicture, s.news = now, picture, false
	s.drawnAvatar = s.own.before(s.ticks(now + s.lead))
	s.stats.Views++
	if n := len(s.tables); n > 0 && picture > s.time(s.tables[n-1].tick) {
		s.stats.Extrapolated++
	}
	return dst
}

// Extras returns those of an entity that View has just returned, from the same tick as its State.
func (s *Scene) Extras(e *game.Entity) game.Extras {
	if p := &s.own; len(p.track) > 0 && e.AvatarOf(s.seat) {
		return p.track[max(p.index(s.ticks(s.drawnAt+s.lead)), 0)].extras
	}
	if len(s.tables) == 0 {
		return game.Extras{ID: e.ID}
	}
	return game.FindExtras(s.tables[s.tableAt(s.drawnPicture)].extras, e.ID)
}

// tableAt returns the table whose entities and fields a picture has: the last in which those are not from after it,
// or else the first.
func (s *Scene) tableAt(picture time.Duration) int {
	i := len(s.tables) - 1
	for i > 0 && s.time(s.tables[i].tick) > picture+s.timing.ahead() {
		i--
	}
	return i
}

// Delay returns how far the picture of the others is behind match time.
func (s *Scene) Delay() time.Duration { return s.delay.current }

// LongestDelay returns the most that Delay will be, until the next table.
func (s *Scene) LongestDelay() time.Duration { return s.delay.Longest() }

// Rewind returns the Command.Rewind for a command that is issued now: how many ticks the picture of
// the others is older than the tick in which the command will run.
func (s *Scene) Rewind(now time.Duration) uint8 {
	if len(s.tables) == 0 {
		return 0
	}
	s.advance(now)
	runs := math.Floor(s.ticks(now+s.lead)) + 1
	picture := min(s.ticks(now-s.delay.current), float64(s.tables[len(s.tables)-1].tick)+s.horizon)
	return uint8(min(max(math.Round(runs-picture), 0), math.MaxUint8))
}

func (s *Scene) time(tick game.Tick) time.Duration { return time.Duration(tick) * s.tick }
func (s *Scene) ticks(d time.Duration) float64     { return float64(d) / float64(s.tick) }

func (s *Scene) advance(now time.Duration) {
	if jump := s.delay.Advance(now); jump != 0 {
		s.drawnPicture, s.news = s.drawnPicture-jump, true
	}
}

// sample appends the others as of one time and the avatar as of another, with nothing faded.
func (s *Scene) sample(dst []Entity, picture, now time.Duration) []Entity {
	own, predicted := s.sampleAvatar(s.ticks(now + s.lead))
	pending := predicted
	if len(s.tables) > 0 {
		i := s.tableAt(picture)
		a, b := s.tables[i], table{}
		ticks := s.ticks(picture - s.time(a.tick))
		var past [2]table
		switch {
		case ticks < 0 && i == 0:
			ticks = 0
		case ticks < 0:
			b = s.tables[i-1]
		case i+1 < len(s.tables):
			b = s.tables[i+1]
		case i >= 2 && s.timing.cut() > 0:
			past = [2]table{s.tables[i-1], s.tables[i-2]}
		}
		span := float64(b.tick) - float64(a.tick)
		for j := range a.entities {
			e := &a.entities[j]
			if pending && own.State.ID <= e.ID {
				dst, pending = append(dst, own), false
			}
			if predicted && (e.ID == own.State.ID || e.AvatarOf(s.seat)) {
				continue
			}
			placed := s.place(e, b.seek(e), ticks, span)
			if p, q := past[0].seek(e), past[1].seek(e); p != nil && q != nil {
				placed.carryOn(p, q, min(ticks, s.ticks(s.timing.cut())))
			}
			dst = append(dst, placed)
		}
	}
	if pending {
		dst = append(dst, own)
	}
	return dst
}

// seek drops what comes before an entity from a copy of a table, and returns it if it is the same thing there.
func (t *table) seek(e *game.Entity) *game.Entity {
	for len(t.entities) > 0 && t.entities[0].ID < e.ID {
		t.entities = t.entities[1:]
	}
	if len(t.entities) > 0 && same(e, &t.entities[0]) {
		return &t.entities[0]
	}
	return nil
}
