package game

import (
	"cmp"
	"fmt"
	"sort"
)

const (
	// MaxText is the most bytes that the Text of Extras, or of the Globals, may have.
	MaxText = 64
	// MaxViewExtras is the most bytes that all the Extras of a view may take. Each number up to a list's Len
	// counts as four.
	MaxViewExtras = 512 << 10
)

// Extras is what an entity has beyond the fields of Entity. They are apart so that Entity keeps its fixed
// size, and a game without them pays nothing.
type Extras struct {
	ID EntityID
	// More continues the entity's Fields.
	More Numbers
	// Private holds what only the entity's Owner is sent, such as its ammunition. Like Secret, it needs
	// state replication to keep anything from a player.
	Private Numbers
	// Text is a short byte string, such as a name.
	Text string
}

// Empty reports whether x has nothing but its ID.
func (x *Extras) Empty() bool { return len(x.More.packed)|len(x.Private.packed)|len(x.Text) == 0 }

// ExtrasViewer is a Viewer whose entities have Extras.
type ExtrasViewer interface {
	Viewer
	// Extras appends those of View's entities to dst, in rising order of ID. It may leave out the empty
	// ones. It must not change the state.
	Extras(dst []Extras) []Extras
}

// ExtrasOf appends a state's Extras to dst, if it is an ExtrasViewer.
func ExtrasOf(s State, dst []Extras) []Extras {
	if v, ok := s.(ExtrasViewer); ok {
		return v.Extras(dst)
	}
	return dst
}

// FindExtras returns an entity's from a list in rising order of ID. They are empty if the list lacks them.
func FindExtras(list []Extras, id EntityID) Extras {
	if i := sort.Search(len(list), func(i int) bool { return list[i].ID >= id }); i < len(list) && list[i].ID == id {
		return list[i]
	}
	return Extras{ID: id}
}

// Globals is the part of a view that belongs to no entity, such as the score, the phase and a timer.
// Every player and spectator gets it.
type Globals struct {
	Fields Numbers
	Text   string
}

// GlobalViewer is a Viewer that also has Globals.
type GlobalViewer interface {
	Viewer
	// Globals must not change the state.
	Globals() Globals
}

// GlobalsOf returns a state's Globals, which are zero unless it is a GlobalViewer.
func GlobalsOf(s State) Globals {
	if v, ok := s.(GlobalViewer); ok {
		return v.Globals()
	}
	return Globals{}
}

// CheckExtras returns an error if the extras break a limit, or are not those of the view's entities in
// their order.
func CheckExtras(view []Entity, extras []Extras) error {
	size := 0
	for i := range extras {
		x := &extras[i]
		for len(view) > 0 && view[0].ID < x.ID {
			view = view[1:]
		}
		if len(view) == 0 || view[0].ID != x.ID {
			return fmt.Errorf("the extras of entity %d are repeated or out of order, or the view lacks that entity", x.ID)
		}
		if err := cmp.Or(checkNumbers("More", x.More), checkNumbers("Private", x.Private), checkText(x.Text)); err != nil {
			return fmt.Errorf("in entity %d, %w", x.ID, err)
		}
		view, size = view[1:], size+4*(x.More.Len()+x.Private.Len())+len(x.Text)
	}
	if size > MaxViewExtras {
		return fmt.Errorf("the view has %d bytes of extras, and the limit is %d", size, MaxViewExtras)
	}
	return nil
}

// CheckGlobals returns an error if the globals break a limit.
func CheckGlobals(g Globals) error {
	if err := cmp.Or(checkNumbers("Fields", g.Fields), checkText(g.Text)); err != nil {
		return fmt.Errorf("in the globals, %w", err)
	}
	return nil
}

func checkNumbers(field string, n Numbers) error {
	if n.Len() > MaxNumbers {
		return fmt.Errorf("%s has %d numbers, and the limit is %d", field, n.Len(), MaxNumbers)
	}
	return nil
}

func checkText(text string) error {
	if len(text) > MaxText {
		return fmt.Errorf("the Text has %d bytes, and the limit is %d", len(text), MaxText)
	}
	return nil
}
