// Package interest finds the entities that are near a player, in its own zone and in those next to it.
package interest

import (
	"cmp"
	"math"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
)

const (
	// side is how many cells an index has each way.
	side = 16
	// few entities are quicker to read through than to index.
	few = 32
)

// Index is a grid over one table of entities. It spans just those, so it needs no setting.
type Index struct {
	// Extras are those of the table. The index only keeps them for its users.
	Extras []game.Extras

	table      []game.Entity
	x, y       axis
	starts     []uint16 // by cell, into members; and then the end
	members    []uint16
	everywhere []uint16
}

type axis struct{ from, cell int64 }

func (a axis) at(v int64) int { return int(min(max((v-a.from)/a.cell, 0), side-1)) }

// Build indexes a table that passes game.CheckView, and that nobody changes while the index is in use.
func (ix *Index) Build(table []game.Entity) {
	ix.table, ix.everywhere = table, ix.everywhere[:0]
	if len(table) <= few {
		return
	}
	lo, hi := game.Vec{X: math.MaxInt32, Y: math.MaxInt32}, game.Vec{X: math.MinInt32, Y: math.MinInt32}
	for i := range table {
		if e := &table[i]; !e.Everywhere {
			lo.X, lo.Y, hi.X, hi.Y = min(lo.X, e.Pos.X), min(lo.Y, e.Pos.Y), max(hi.X, e.Pos.X), max(hi.Y, e.Pos.Y)
		}
	}
	span := func(lo, hi int32) axis { return axis{int64(lo), max(int64(hi)-int64(lo), 0)/side + 1} }
	ix.x, ix.y = span(lo.X, hi.X), span(lo.Y, hi.Y)
	ix.starts = append(ix.starts[:0], make([]uint16, side*side+1)...)
	ix.members = slices.Grow(ix.members[:0], len(table))[:len(table)]
	for i := range table {
		if e := &table[i]; e.Everywhere {
			ix.everywhere = append(ix.everywhere, uint16(i))
		} else {
			ix.starts[ix.cell(e)]++
		}
	}
	for c := range side * side {
		ix.starts[c+1] += ix.starts[c]
	}
	for i := range table {
		if e := &table[i]; !e.Everywhere {
			c := ix.cell(e)
			ix.starts[c]--
			ix.members[ix.starts[c]] = uint16(i)
		}
	}
}

func (ix *Index) cell(e *game.Entity) int {
	return ix.y.at(int64(e.Pos.Y))*side + ix.x.at(int64(e.Pos.X))
}

// around visits, in no order, the entities within a distance of a point, and those that are everywhere.
func (ix *Index) around(p game.Vec, reach int32, visit func(*game.Entity)) {
	try := func(e *game.Entity) {
		if e.Everywhere || entity.Distance(p, e.Pos) <= int64(reach) {
			visit(e)
		}
	}
	if len(ix.table) <= few {
		for i := range ix.table {
			try(&ix.table[i])
		}
		return
	}
	x, y, r := int64(p.X), int64(p.Y), int64(reach)
	left, right := ix.x.at(x-r), ix.x.at(x+r)
	for row := ix.y.at(y - r); row <= ix.y.at(y+r) && r >= 0; row++ {
		for _, i := range ix.members[ix.starts[row*side+left]:ix.starts[row*side+right+1]] {
			try(&ix.table[i])
		}
	}
	for _, i := range ix.everywhere {
		visit(&ix.table[i])
	}
}

// DistanceTo returns how far a point is from an area, which is endless if that is empty.
func DistanceTo(p game.Vec, a game.Area) int64 {
	if a.MinX >= a.MaxX || a.MinY >= a.MaxY {
		return math.MaxInt64
	}
	return entity.Distance(p, game.Vec{X: min(max(p.X, a.MinX), a.MaxX-1), Y: min(max(p.Y, a.MinY), a.MaxY-1)})
}

// View gathers what one player sees. It keeps its buffers from one use to the next.
type View struct {
	found   []candidate
	table   []game.Entity
	zones   []*Index // that Next was given
	foreign []Foreign
}

// Foreign is an entity that is seen from another zone.
type Foreign struct {
	ID   game.EntityID
	From *Index
}

// Foreign lends those of the last Table, in rising order of ID.
func (v *View) Foreign() []Foreign { return v.foreign }

type candidate struct {
	*game.Entity
	order  uint64 // the ID, and then which of several with that ID is shown
	zone   uint8  // 0 for the own, and then as in View.zones
	behind int8
}

// Own adds what is within reach in the player's own zone, where it has a seat. It leaves out the
// entities for which omit, if that is not nil, reports true.
func (v *View) Own(ix *Index, seat game.Seat, p game.Vec, reach int32, omit func(game.EntityID) bool) {
	ix.around(p, reach, func(e *game.Entity) {
		if e.VisibleTo(seat) && (omit == nil || !omit(e.ID)) {
			v.found = append(v.found, candidate{Entity: e, order: order(e, 0)})
		}
	})
}

// Add is Own for a few entities that are in no index. The player's avatar is always within reach.
func (v *View) Add(table []game.Entity, seat game.Seat, p game.Vec, reach int32) {
	for i := range table {
		if e := &table[i]; e.VisibleTo(seat) && (e.Everywhere || e.AvatarOf(seat) || entity.Distance(p, e.Pos) <= int64(reach)) {
			v.found = append(v.found, candidate{Entity: e, order: order(e, 0)})
		}
	}
}

// Next adds what is within reach in another zone, whose table is some ticks behind the player's.
// Seats mean nothing across a border, so what is secret there stays so, and nothing has an owner.
func (v *View) Next(ix *Index, behind int8, p game.Vec, reach int32) {
	v.zones = append(v.zones, ix)
	ix.around(p, reach, func(e *game.Entity) {
		if !e.Secret && !e.Everywhere {
			v.found = append(v.found, candidate{Entity: e, order: order(e, 1), zone: uint8(len(v.zones)), behind: behind})
		}
	})
}

// Two zones have an ID while a thing crosses between them. An avatar is the real one.
func order(e *game.Entity, zone uint64) uint64 {
	if e.Avatar {
		return uint64(e.ID)<<2 | zone
	}
	return uint64(e.ID)<<2 | 2 | zone
}

// Table lends all that was added since its last call, in rising order of ID.
func (v *View) Table() []game.Entity {
	slices.SortFunc(v.found, func(a, b candidate) int { return cmp.Compare(a.order, b.order) })
	clear(v.foreign)
	v.table, v.foreign = v.table[:0], v.foreign[:0]
	for i, s := range v.found {
		if i > 0 && v.found[i-1].ID == s.ID || len(v.table) == game.MaxEntities {
			continue
		}
		v.table = append(v.table, *s.Entity)
		if e := &v.table[len(v.table)-1]; s.zone > 0 {
			v.foreign = append(v.foreign, Foreign{e.ID, v.zones[s.zone-1]})
			e.Owner, e.Avatar = game.Nobody, false
			if s.behind >= 0 {
				e.Coast(uint16(s.behind))
			} else {
				e.Pos = game.Vec{X: e.Pos.X - e.Vel.X, Y: e.Pos.Y - e.Vel.Y, Z: e.Pos.Z - e.Vel.Z}
			}
		}
	}
	clear(v.found)
	clear(v.zones)
	v.found, v.zones = v.found[:0], v.zones[:0]
	return v.table
}
