package entitytest

import (
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// Decorated is a whole view.
type Decorated struct {
	Table   []game.Entity
	Extras  []game.Extras // none is empty
	Globals game.Globals
}

// Churn replaces the view as the function Churn does, and changes some extras and globals to anything within
// their limits. It also hands entities to seats 0 and 1, and takes them away.
func (d *Decorated) Churn(r *game.Rand) {
	numbers := func(n game.Numbers) game.Numbers {
		for range [...]int{1, 1, 3, 40}[r.IntN(4)] {
			n = n.With(r.IntN(game.MaxNumbers), [...]int32{0, 0, 1, -1, 1<<31 - 1, -1 << 31, int32(r.Uint64())}[r.IntN(7)])
		}
		return n
	}
	text := func() string {
		b := make([]byte, [...]int{0, 1, 5, game.MaxText}[r.IntN(4)])
		for i := range b {
			b[i] = byte(r.Uint64())
		}
		return string(b)
	}
	old := d.Extras
	d.Table, d.Extras = Churn(r, d.Table), nil
	for i := range d.Table {
		e := &d.Table[i]
		x := game.FindExtras(old, e.ID)
		switch r.IntN(60) {
		case 0:
			x.More = numbers(x.More)
		case 1:
			x.Private = numbers(x.Private)
		case 2:
			x.Text = text()
		case 3:
			x = game.Extras{}
		case 4, 5:
			if !e.Avatar {
				e.Owner = [...]game.Seat{0, 1, game.Nobody}[r.IntN(3)]
			}
		}
		if !x.Empty() {
			d.Extras = append(d.Extras, x)
		}
	}
	switch r.IntN(12) {
	case 0, 1:
		d.Globals.Fields = numbers(d.Globals.Fields)
	case 2:
		d.Globals.Text = text()
	case 3:
		d.Globals = game.Globals{}
	}
}

// ExtrasFor returns the extras that a seat may know of.
func (d *Decorated) ExtrasFor(seat game.Seat) (extras []game.Extras) {
	for _, x := range d.Extras {
		e := d.Table[slices.IndexFunc(d.Table, func(e game.Entity) bool { return e.ID == x.ID })]
		if e.Owner != seat || seat == game.Nobody {
			x.Private = game.Numbers{}
		}
		if e.VisibleTo(seat) && !x.Empty() {
			extras = append(extras, x)
		}
	}
	return extras
}
