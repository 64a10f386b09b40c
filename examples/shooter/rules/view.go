package rules

import (
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// The kinds of entities.
const (
	KindPlayer = iota + 1
	KindShot
)

// The fields of a player's entity. A shot has only the first.
const (
	Team = iota // 0 or 1
	Hero
	Health
	Bot // 1 while a bot plays
)

// senseRange is how near an opponent must come to see into a bush.
const senseRange = Tile * 3 / 2

func (s *state) inCover(p *player) bool { return s.level.At(p.Pos) == Bush && s.Now >= p.ExposedTill }

func (s *state) hiddenFromOpponents(p *player) bool {
	return s.inCover(p) && !slices.ContainsFunc(s.Players[:], func(o player) bool {
		return o.Here && o.Team != p.Team && o.Pos.Dist(p.Pos) < senseRange
	})
}

func (s *state) avatar(seat game.Seat) game.Entity {
	p := &s.Players[seat]
	e := game.Entity{ID: game.EntityID(seat), Kind: KindPlayer, Owner: seat, Avatar: true, Pos: p.Pos, Angle: p.Aim, Teleports: p.Spawns}
	e.Fields[Team], e.Fields[Hero], e.Fields[Health] = p.Team, p.Hero, p.Health
	if p.Bot {
		e.Fields[Bot] = 1
	}
	return e
}

// View lists the players, and then their shots.
func (s *state) View(dst []game.Entity) []game.Entity {
	for seat := range game.Seat(seats) {
		p := &s.Players[seat]
		if !p.Here {
			continue
		}
		e := s.avatar(seat)
		if e.Secret = s.inCover(p); e.Secret {
			hidden := s.hiddenFromOpponents(p)
			for other := range game.Seat(seats) {
				if o := &s.Players[other]; o.Here && (o.Team == p.Team || !hidden) {
					e.SeenBy.Add(other)
				}
			}
		}
		dst = append(dst, e)
	}
	id := game.EntityID(seats)
	for _, p := range s.Players {
		for _, b := range p.Shots {
			if s.Now < b.Until {
				e := game.Entity{ID: id, Kind: KindShot, Owner: game.Nobody, Pos: b.Pos, Vel: b.Vel, Teleports: uint8(b.Until)}
				e.Fields[Team] = p.Team
				dst = append(dst, e)
			}
			id++
		}
	}
	return dst
}

// Extras gives a player's name to whoever sees it, and its ammunition to that player alone.
func (s *state) Extras(dst []game.Extras) []game.Extras {
	for seat, p := range s.Players {
		if p.Here {
			dst = append(dst, game.Extras{ID: game.EntityID(seat), Text: p.name(), Private: game.NumbersOf(p.Ammo)})
		}
	}
	return dst
}

// Globals are the two scores, and the tick at which the time is up.
func (s *state) Globals() game.Globals {
	return game.Globals{Fields: game.NumbersOf(s.Score[0], s.Score[1], int32(s.endsAt))}
}
