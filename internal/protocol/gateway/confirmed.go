package gateway

import (
	"slices"
	"sort"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A correction is a pb.Confirmed, unpacked: what takes the guess of some players' own inputs back out
// of a frame's entities.
type correction struct {
	*pb.Confirmed
	changed, avatars            []game.Entity
	changedExtras, avatarExtras []game.Extras
	globals                     game.Globals // if Globals is set
	usable                      bool
}

func (f *FrameDecoder) unpackCorrections(frame *DecodedFrame) {
	for i, raw := range frame.Confirmed {
		frame.corrections = slices.Grow(frame.corrections, 1)[:i+1]
		c := &frame.corrections[i]
		*c = correction{Confirmed: raw, changed: c.changed[:0], avatars: c.avatars[:0], changedExtras: c.changedExtras[:0], avatarExtras: c.avatarExtras[:0]}
		c.usable = !raw.Omitted && f.unpack(&c.avatars, &c.avatarExtras, raw.Avatars) && f.unpack(&c.changed, &c.changedExtras, raw.Changed)
		c.globals = f.keyFrames.Globals()
	}
}

func (f *FrameDecoder) unpack(table *[]game.Entity, extras *[]game.Extras, keyFrame []byte) (ok bool) {
	var err error
	f.keyFrames.Reset()
	if len(keyFrame) > 0 {
		*table, err = f.keyFrames.Append(*table, keyFrame)
		*extras = append(*extras, f.keyFrames.Extras()...)
	}
	return err == nil
}

// correctionFor returns nil for a seat whose input the frame does not guess.
func (f *DecodedFrame) correctionFor(seat game.Seat) *correction {
	for i := range f.corrections {
		if slices.Contains(f.corrections[i].Seats, uint32(seat)) {
			return &f.corrections[i]
		}
	}
	return nil
}

// centre returns where a seat's avatar was in its last confirmed tick.
func (c *correction) centre(seat game.Seat) (_ game.Vec, ok bool) {
	for rest := c.Centres; len(rest) >= 3; rest = rest[3:] {
		if rest[0] == int32(seat) {
			return game.Vec{X: rest[1], Y: rest[2]}, true
		}
	}
	return game.Vec{}, false
}

func find(table []game.Entity, id game.EntityID) (int, bool) {
	i := sort.Search(len(table), func(i int) bool { return table[i].ID >= id })
	return i, i < len(table) && table[i].ID == id
}

// amended is a frame's entities for one player: its World, less some and plus others.
type amended struct {
	added    []uint32
	replaced []game.Entity // by ID
	table    []game.Entity
}

// amend takes a correction, which may be nil.
func (a *amended) amend(f *DecodedFrame, c *correction, viewer game.Seat) {
	a.added, a.replaced = nil, a.replaced[:0]
	if c == nil {
		return
	}
	a.added, a.replaced = c.Added, append(a.replaced, c.changed...)
	for i := range a.replaced {
		e := &a.replaced[i]
		if j, ok := find(f.World, e.ID); ok && f.World[j].VisibleTo(viewer) && f.World[j].Teleports == e.Teleports && f.World[j].Kind == e.Kind {
			*e = entity.MovedAs(*e, &f.World[j])
		}
	}
	for j := range c.avatars {
		if own := &c.avatars[j]; own.AvatarOf(viewer) {
			if i, ok := find(a.replaced, own.ID); ok {
				a.replaced[i] = *own
			} else {
				a.replaced = slices.Insert(a.replaced, i, *own)
			}
		}
	}
}

// omits reports whether an entity of the World is not for the player as it is.
func (a *amended) omits(id game.EntityID) bool {
	_, added := slices.BinarySearch(a.added, uint32(id))
	_, replaced := find(a.replaced, id)
	return added || replaced
}

// whole lends all of the entities.
func (a *amended) whole(world []game.Entity) []game.Entity {
	if len(a.added)+len(a.replaced) == 0 {
		return world
	}
	rest, added := a.replaced, a.added
	a.table = a.table[:0]
	for i := range world {
		id, replaced := world[i].ID, false
		for ; len(rest) > 0 && rest[0].ID <= id; rest = rest[1:] {
			a.table, replaced = append(a.table, rest[0]), rest[0].ID == id
		}
		for len(added) > 0 && added[0] < uint32(id) {
			added = added[1:]
		}
		if !replaced && (len(added) == 0 || added[0] != uint32(id)) {
			a.table = append(a.table, world[i])
		}
	}
	a.table = append(a.table, rest...)
	return a.table
}
