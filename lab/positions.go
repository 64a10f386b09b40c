package lab

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/zones"
)

// positions keeps where avatars were drawn, until the final history can say where they were.
type positions struct {
	sightings      []sighting
	looks          int
	present, drawn average
}

type sighting struct {
	at        time.Duration // the match time to compare with
	into      *average
	id        game.EntityID
	teleports uint8
	pos       render.Vec
}

type average struct{ sum, count float64 }

func (a *average) add(x float64) { a.sum, a.count = a.sum+x, a.count+1 }

func (a *average) value() float64 { return math.Round(a.sum/max(a.count, 1)*100) / 100 }

// note samples one of the other avatars in a view, picked at random.
func (p *positions) note(view []render.Entity, own game.Seat, now time.Duration, picture func(game.Seat) time.Duration) {
	p.looks++
	var pick *render.Entity
	others := 0
	for i := range view {
		if e := &view[i]; e.State.Avatar && e.State.Owner != own {
			// Each is as likely to be the last one picked.
			others++
			if new(game.Rand(p.looks<<16+others)).IntN(others) == 0 {
				pick = e
			}
		}
	}
	if pick != nil {
		s := sighting{now, &p.present, pick.State.ID, pick.State.Teleports, pick.Pos}
		p.sightings = append(p.sightings, s)
		s.at, s.into = picture(pick.State.Owner), &p.drawn
		p.sightings = append(p.sightings, s)
	}
}

// judge replays a match, and measures the error of each sampled position, except across a teleport.
func (p *positions) judge(m *sim.Match) error {
	rest := p.sightings
	p.sightings = nil
	if len(rest) == 0 {
		return nil
	}
	slices.SortStableFunc(rest, func(a, b sighting) int { return cmp.Compare(a.at, b.at) })
	var before, after []game.Entity
	return m.Replay(func(t zones.Sealed, state game.State) {
		before, after = after, state.(game.Viewer).View(before[:0])
		end := m.Zone().End(t.Tick)
		for ; len(rest) > 0 && rest[0].at <= end; rest = rest[1:] {
			s := &rest[0]
			from, wasThere := s.find(before)
			if to, isThere := s.find(after); wasThere && isThere {
				k := float64(end-s.at) / float64(m.Zone().Tick)
				mix := func(a, b int32) float64 { return float64(a)*k + float64(b)*(1-k) }
				s.into.add(s.pos.Distance(render.Vec{X: mix(from.X, to.X), Y: mix(from.Y, to.Y), Z: mix(from.Z, to.Z)}))
			}
		}
	})
}

func (s *sighting) find(table []game.Entity) (game.Vec, bool) {
	for i := range table {
		if e := &table[i]; e.ID == s.id {
			return e.Pos, e.Teleports == s.teleports
		}
	}
	return game.Vec{}, false
}

func (p *positions) mean() *PositionError {
	if p.present.count == 0 || p.drawn.count == 0 {
		return nil
	}
	return &PositionError{Present: p.present.value(), Drawn: p.drawn.value()}
}
