package gateway

import (
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// extrasOf lends the extras for the table that visible has returned. Each entity's come from the same tick of
// the same zone as the entity itself, since that says who its owner is.
func (a *areaOfInterest) extrasOf(f *DecodedFrame, table []game.Entity) []game.Extras {
	c := f.correctionFor(a.client.seat)
	if c == nil && len(a.work.view.Foreign()) == 0 {
		return f.Extras
	}
	inNeighbour := func(n neighbour) bool { return n.frame != nil && len(n.frame.Extras) > 0 }
	if len(f.Extras) == 0 && (c == nil || len(c.changedExtras)+len(c.avatarExtras) == 0) && !slices.ContainsFunc(a.neighbours, inNeighbour) {
		return nil
	}
	foreign, viewer := a.work.view.Foreign(), a.client.viewer()
	a.work.extras = a.work.extras[:0]
	for i := range table {
		id, source := table[i].ID, f.Extras
		if len(foreign) > 0 && foreign[0].ID == id {
			source, foreign = foreign[0].From.Extras, foreign[1:]
		} else if c != nil {
			if j, ok := find(c.avatars, id); ok && c.avatars[j].AvatarOf(viewer) {
				source = c.avatarExtras
			} else if _, ok := find(c.changed, id); ok {
				source = c.changedExtras
			}
		}
		if x := game.FindExtras(source, id); !x.Empty() {
			a.work.extras = append(a.work.extras, x)
		}
	}
	return a.work.extras
}

// globalsFor returns the globals of a seat's last confirmed tick.
func (f *DecodedFrame) globalsFor(seat game.Seat) game.Globals {
	if c := f.correctionFor(seat); c != nil && c.Globals {
		return c.globals
	}
	return f.Globals
}
