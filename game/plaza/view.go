package plaza

import (
	"cmp"
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// The kinds of entities. A player's ID is twice its game.Join.Visitor, and an item's is odd.
const (
	KindPlayer = iota + 1
	KindItem
)

// The fields of a player's entity.
const (
	FieldTeam  = iota // a number from 1 that team-mates share, or 0
	FieldItems        // how many it carries
	FieldEdge         // the side of the square in which it walks
)

func (s *state) View(dst []game.Entity) []game.Entity {
	start := len(dst)
	for i := range s.walkers {
		dst = append(dst, s.entity(&s.walkers[i], s.walkers[i].seat))
	}
	for i := range s.shadows {
		dst = append(dst, s.entity(&s.shadows[i], game.Nobody))
	}
	for _, it := range s.ground {
		dst = append(dst, game.Entity{ID: game.EntityID(it.id)*2 + 1, Kind: KindItem, Owner: game.Nobody, Pos: it.pos.vec()})
	}
	slices.SortFunc(dst[start:], func(a, b game.Entity) int { return cmp.Compare(a.ID, b.ID) })
	return dst
}

func (s *state) entity(w *walker, owner game.Seat) game.Entity {
	return game.Entity{
		ID: game.EntityID(w.visitor) * 2, Kind: KindPlayer, Owner: owner, Avatar: owner != game.Nobody, Priority: 1,
		Pos: w.pos.vec(), Vel: w.vel.vec(), Angle: w.angle, Teleports: w.jumps,
		Fields: [game.EntityFields]int32{FieldTeam: int32(w.team), FieldItems: int32(w.held), FieldEdge: s.edge},
	}
}
