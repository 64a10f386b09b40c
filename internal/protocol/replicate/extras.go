package replicate

import (
	"cmp"
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// globalsKey is where the Globals are among the records: after every entity.
const globalsKey = 1 << 32

// extras is the part of a record that most games leave empty. A nil one is empty, and none is ever changed,
// so records share them. The Fields of the Globals are kept as more.
type extras struct {
	more, private game.Numbers
	text          string
}

func (x *extras) get() extras {
	if x == nil {
		return extras{}
	}
	return *x
}

// replace returns a pointer to next, which is x itself if nothing has changed.
func (x *extras) replace(next extras) *extras {
	switch next {
	case extras{}:
		return nil
	case x.get():
		return x
	}
	return new(next)
}

func (x *extras) equal(y *extras) bool { return x == y || x != nil && y != nil && *x == *y }

func (x *extras) hash(h uint32) uint32 {
	for _, list := range [...]game.Numbers{x.more, x.private} {
		h = mix(h, uint32(list.Len()))
		for i := range list.Len() {
			h = mix(h, uint32(list.At(i)))
		}
	}
	for i := range len(x.text) {
		h = mix(h, uint32(x.text[i]))
	}
	return h
}

// writeExtras writes the end of an update, for those of its slots that need one.
func writeExtras(w *writer, slots []*pick) {
	globals := len(slots) > 0 && slots[len(slots)-1].key == globalsKey
	if !globals && !slices.ContainsFunc(slots, (*pick).hasNewExtras) {
		return
	}
	w.flag(true)
	w.flag(globals)
	if globals {
		last := slots[len(slots)-1]
		writeDifference(w, last.acked.get().extras.get(), last.extras.get())
		slots = slots[:len(slots)-1]
	}
	var after uint64 // the last ID, plus 1
	for _, sl := range slots {
		if sl.hasNewExtras() {
			w.golomb(sl.key+1-after, 3)
			writeDifference(w, sl.acked.get().extras.get(), sl.extras.get())
			after = sl.key + 1
		}
	}
	w.golomb(0, 3)
}

func (sl *pick) hasNewExtras() bool { return sl.now != nil && !sl.extras.equal(sl.acked.get().extras) }

// readExtras applies the end of an update to r.changes, and returns by how much that changes the hash.
func (r *Receiver) readExtras(in *reader, tick game.Tick, base []record) (hash uint32) {
	if !in.flag() {
		in.failed = true
		return 0
	}
	changes := r.changes
	var globals record
	if in.flag() {
		var old record
		if n := len(base); n > 0 && base[n-1].key == globalsKey {
			old = base[n-1]
		}
		globals = record{key: globalsKey, tick: tick, live: true, extras: readDifference(in, old.extras)}
		hash = globals.hash() - old.hash()
	}
	var after uint64
	for gap := in.golomb(3); gap != 0; gap = in.golomb(3) {
		after += gap
		i, found := slices.BinarySearchFunc(changes, after-1, func(c record, key uint64) int { return cmp.Compare(c.key, key) })
		if !found || !changes[i].live {
			in.failed = true
			return 0
		}
		c := &changes[i]
		hash -= c.hash()
		c.extras = readDifference(in, c.extras)
		hash += c.hash()
	}
	if globals.live {
		r.changes = append(r.changes, globals)
	}
	return hash
}

func writeDifference(w *writer, from, to extras) {
	writeNumbers(w, from.more, to.more)
	writeNumbers(w, from.private, to.private)
	w.flag(from.text != to.text)
	if from.text != to.text {
		w.golomb(uint64(len(to.text)), 3)
		for i := range len(to.text) {
			w.bits(uint64(to.text[i]), 8)
		}
	}
}

func readDifference(in *reader, from *extras) *extras {
	x := from.get()
	x.more, x.private = readNumbers(in, x.more), readNumbers(in, x.private)
	if in.flag() {
		var text [game.MaxText]byte
		n := in.golomb(3)
		if n > game.MaxText {
			in.failed = true
			return nil
		}
		for i := range n {
			text[i] = byte(in.bits(8))
		}
		x.text = string(text[:n])
	}
	return from.replace(x)
}

func writeNumbers(w *writer, from, to game.Numbers) {
	after := 0 // the last index, plus 1
	for i := range max(from.Len(), to.Len()) {
		if d := to.At(i) - from.At(i); d != 0 {
			w.golomb(uint64(i+1-after), 0)
			w.difference(d, 2)
			after = i + 1
		}
	}
	w.golomb(0, 0)
}

func readNumbers(in *reader, from game.Numbers) game.Numbers {
	gap := in.golomb(0)
	if gap == 0 {
		return from
	}
	var values [game.MaxNumbers]int32
	from.Append(values[:0])
	for after := gap; gap != 0; after += gap {
		if after > game.MaxNumbers {
			in.failed = true
			return from
		}
		values[after-1] += in.difference(2)
		gap = in.golomb(0)
	}
	return game.NumbersOf(values[:]...)
}
