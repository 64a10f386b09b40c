package abi

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// entitySize is the bytes that every entity has.
const entitySize = 76

// The flags of an entity.
const (
	flagAvatar = 1 << iota
	flagEverywhere
	flagSecret
	flagSeenBy
	flagMore
	flagPrivate
	flagText
	knownFlags = flagText<<1 - 1
)

func flag(bit uint32, set bool) uint32 {
	if set {
		return bit
	}
	return 0
}

// Entity appends an entity and its extras, which may be nil.
func (w Writer) Entity(e *game.Entity, x *game.Extras) Writer {
	flags := flag(flagAvatar, e.Avatar) | flag(flagEverywhere, e.Everywhere) | flag(flagSecret, e.Secret) |
		flag(flagSeenBy, e.SeenBy[0]|e.SeenBy[1]|e.SeenBy[2]|e.SeenBy[3] != 0)
	if x != nil {
		flags |= flag(flagMore, x.More.Len() > 0) | flag(flagPrivate, x.Private.Len() > 0) | flag(flagText, x.Text != "")
	}
	w = slices.Grow(w, entitySize)[:len(w)+entitySize]
	b := (*[entitySize]byte)(w[len(w)-entitySize:])
	le.PutUint32(b[0:], uint32(e.ID))
	le.PutUint16(b[4:], e.Kind)
	le.PutUint16(b[6:], uint16(e.Owner))
	putVec((*[12]byte)(b[8:]), &e.Pos)
	putVec((*[12]byte)(b[20:]), &e.Vel)
	putVec((*[12]byte)(b[32:]), &e.Acc)
	le.PutUint16(b[44:], uint16(e.Angle))
	b[46], b[47] = e.Teleports, e.Priority
	putVec((*[12]byte)(b[48:]), &game.Vec{X: e.Fields[0], Y: e.Fields[1], Z: e.Fields[2]})
	putVec((*[12]byte)(b[60:]), &game.Vec{X: e.Fields[3], Y: e.Fields[4], Z: e.Fields[5]})
	le.PutUint32(b[72:], flags)
	if flags&flagSeenBy != 0 {
		w = w.seats(&e.SeenBy)
	}
	if flags&flagMore != 0 {
		w = w.numbers(x.More)
	}
	if flags&flagPrivate != 0 {
		w = w.numbers(x.Private)
	}
	if flags&flagText != 0 {
		w = w.Text(x.Text)
	}
	return w
}

func putVec(b *[12]byte, v *game.Vec) {
	le.PutUint32(b[0:], uint32(v.X))
	le.PutUint32(b[4:], uint32(v.Y))
	le.PutUint32(b[8:], uint32(v.Z))
}

func vec(b []byte) game.Vec {
	return game.Vec{X: int32(le.Uint32(b)), Y: int32(le.Uint32(b[4:])), Z: int32(le.Uint32(b[8:]))}
}

// Entity replaces e and x with what it reads.
func (r *Reader) Entity(e *game.Entity, x *game.Extras) { *x = r.extras(r.entity(e)) }

// entity returns the ID and the flags, which say what extras follow.
func (r *Reader) entity(e *game.Entity) (game.EntityID, uint32) {
	b := (*[entitySize]byte)(r.take(entitySize))
	flags := le.Uint32(b[72:])
	e.SeenBy = game.Seats{}
	e.ID, e.Kind, e.Owner = game.EntityID(le.Uint32(b[0:])), le.Uint16(b[4:]), r.checkSeat(le.Uint16(b[6:]))
	e.Pos, e.Vel, e.Acc = vec(b[8:]), vec(b[20:]), vec(b[32:])
	e.Angle, e.Teleports, e.Priority = game.Angle(le.Uint16(b[44:])), b[46], b[47]
	for i := range e.Fields {
		e.Fields[i] = int32(le.Uint32(b[48+4*i:]))
	}
	e.Avatar, e.Everywhere, e.Secret = flags&flagAvatar != 0, flags&flagEverywhere != 0, flags&flagSecret != 0
	if flags&flagSeenBy != 0 {
		e.SeenBy = r.seats()
	}
	return e.ID, flags
}

func (r *Reader) extras(id game.EntityID, flags uint32) game.Extras {
	x := game.Extras{ID: id}
	if flags > knownFlags {
		r.fail(fmt.Errorf("entity %d has the unknown flags %#x", id, flags&^knownFlags))
	}
	if flags&flagMore != 0 {
		x.More = r.numbers()
	}
	if flags&flagPrivate != 0 {
		x.Private = r.numbers()
	}
	if flags&flagText != 0 {
		x.Text = r.shortText()
	}
	return x
}

// View appends a list of entities. The extras must be those of some of them, in the same order.
func (w Writer) View(view []game.Entity, extras []game.Extras) Writer {
	w = w.count(len(view))
	for i := range view {
		var x *game.Extras
		if len(extras) > 0 && extras[0].ID == view[i].ID {
			x, extras = &extras[0], extras[1:]
		}
		w = w.Entity(&view[i], x)
	}
	return w
}

// View appends the entities that it reads to dst. It also returns their extras, in the room of reuse.
func (r *Reader) View(dst []game.Entity, reuse []game.Extras) ([]game.Entity, []game.Extras) {
	extras := reuse[:0]
	first, n := len(dst), r.count("entities", entitySize, game.MaxEntities)
	dst = slices.Grow(dst, n)[:first+n]
	for i := first; i < len(dst); i++ {
		if id, flags := r.entity(&dst[i]); flags >= flagMore {
			extras = append(extras, r.extras(id, flags))
		}
	}
	if err := cmp.Or(game.CheckView(dst[first:]), game.CheckExtras(dst[first:], extras)); err != nil {
		r.fail(err)
	}
	return dst, extras
}

// Globals appends a view's globals.
func (w Writer) Globals(g game.Globals) Writer { return w.numbers(g.Fields).Text(g.Text) }

// Globals reads a view's globals.
func (r *Reader) Globals() game.Globals {
	return game.Globals{Fields: r.numbers(), Text: r.shortText()}
}

// Move appends the arguments of a move.
func (w Writer) Move(e *game.Entity, x *game.Extras, c game.Controls, tick time.Duration) Writer {
	return w.Entity(e, x).U32(c.Buttons).Bytes(c.Data).duration(tick)
}

// Move reads the arguments of a move.
func (r *Reader) Move(e *game.Entity, x *game.Extras) (game.Controls, time.Duration) {
	r.Entity(e, x)
	return game.Controls{Buttons: r.U32(), Data: r.Bytes()}, r.duration()
}

func (r *Reader) shortText() string { return string(r.bytes("bytes of text in a view", game.MaxText)) }

func (w Writer) numbers(n game.Numbers) Writer {
	w = w.count(n.Len())
	for i := range n.Len() {
		w = w.i32(n.At(i))
	}
	return w
}

func (r *Reader) numbers() game.Numbers {
	var room [game.MaxNumbers]int32
	values := room[:r.count("numbers in one list", 4, game.MaxNumbers)]
	for i := range values {
		values[i] = r.i32()
	}
	return game.NumbersOf(values...)
}

func (w Writer) seats(s *game.Seats) Writer {
	for _, word := range s {
		w = le.AppendUint64(w, word)
	}
	return w
}

func (r *Reader) seats() (s game.Seats) {
	for i := range s {
		s[i] = r.u64()
	}
	return s
}
