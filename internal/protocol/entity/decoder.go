package entity

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tickmesh/tickmesh/game"
)

// ErrNoBase is the error for a delta when the decoder has no table to apply it to.
var ErrNoBase = errors.New("entities: waiting for a key frame")

var errTooMany = fmt.Errorf("more than the limit of %d", game.MaxEntities)

// Decoder follows one zone's tables. It cannot tell that a frame is missing: call Reset at a gap in
// the frames' numbers. The zero value is ready to use.
type Decoder struct {
	based       bool
	table, next []game.Entity
	changed     [][]byte
	removed     []game.EntityID

	extras, nextExtras []game.Extras
	globals            game.Extras // with their Fields as More
	byExtras           [][]byte
	byGlobals          []byte
}

// Decode applies a marshalled Entities, and returns the whole table in a new slice that the decoder
// never touches again. After any error it waits for a key frame.
func (d *Decoder) Decode(b []byte) ([]game.Entity, error) { return d.Append(nil, b) }

// Append is Decode with a slice to append the table to.
func (d *Decoder) Append(dst []game.Entity, b []byte) ([]game.Entity, error) {
	key, err := d.split(b)
	defer func() { // they point into b
		clear(d.changed)
		clear(d.byExtras)
	}()
	if err == nil && !key && !d.based {
		return dst, ErrNoBase
	}
	if key {
		d.table, d.extras, d.globals = d.table[:0], d.extras[:0], game.Extras{}
	}
	if err == nil {
		err = d.merge()
	}
	if err == nil {
		err = d.mergeExtras()
	}
	d.based = err == nil
	if err != nil {
		return dst, fmt.Errorf("entities: %w", err)
	}
	d.table, d.next = d.next, d.table
	return append(dst, d.table...), nil
}

// Reset forgets the table.
func (d *Decoder) Reset() { d.based = false }

// field is one field of a message. It holds a varint or bytes; no other type is in use.
type field struct {
	number protowire.Number
	typ    protowire.Type
	varint uint64
	bytes  []byte
}

func (f *field) is(number protowire.Number, typ protowire.Type) bool {
	return f.number == number && f.typ == typ
}

func (f *field) read(b []byte) (rest []byte, err error) {
	var n int
	if f.number, f.typ, n = protowire.ConsumeTag(b); n < 0 {
		return nil, protowire.ParseError(n)
	}
	b = b[n:]
	switch f.typ {
	case protowire.VarintType:
		f.varint, n = protowire.ConsumeVarint(b)
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(b)
	default:
		n = protowire.ConsumeFieldValue(f.number, f.typ, b)
	}
	if n < 0 {
		return nil, protowire.ParseError(n)
	}
	return b[n:], nil
}

// split sorts the fields of an Entities into the decoder's lists, and skips unknown ones.
func (d *Decoder) split(b []byte) (key bool, err error) {
	d.changed, d.removed, d.byExtras, d.byGlobals = d.changed[:0], d.removed[:0], d.byExtras[:0], d.byGlobals[:0]
	var f field
	for len(b) > 0 {
		if b, err = f.read(b); err != nil {
			return false, err
		}
		switch {
		case f.is(fieldKey, protowire.VarintType):
			key = f.varint != 0
		case f.is(fieldChanged, protowire.BytesType):
			d.changed = append(d.changed, f.bytes)
		case f.is(fieldRemoved, protowire.VarintType):
			d.removed = append(d.removed, game.EntityID(f.varint))
		case f.is(fieldRemoved, protowire.BytesType):
			for packed := f.bytes; len(packed) > 0 && len(d.removed) <= game.MaxEntities; {
				id, n := protowire.ConsumeVarint(packed)
				if n < 0 {
					return false, protowire.ParseError(n)
				}
				d.removed, packed = append(d.removed, game.EntityID(id)), packed[n:]
			}
		case f.is(fieldExtras, protowire.BytesType):
			d.byExtras = append(d.byExtras, f.bytes)
			if len(d.byExtras) > 2*game.MaxEntities { // those that go, and those that come
				return false, errTooMany
			}
		case f.is(fieldGlobals, protowire.BytesType):
			d.byGlobals = append(d.byGlobals, f.bytes...)
		}
		if max(len(d.changed), len(d.removed)) > game.MaxEntities {
			return false, errTooMany
		}
	}
	return key, nil
}

// merge builds d.next from d.table and the frame.
func (d *Decoder) merge() error {
	old, removed := d.table, d.removed
	if len(removed) > 0 {
		old = old[:0]
		for i := range d.table {
			if len(removed) > 0 && removed[0] == d.table[i].ID {
				removed = removed[1:]
			} else {
				old = append(old, d.table[i])
			}
		}
	}
	if len(removed) > 0 {
		return fmt.Errorf("entity %d is removed, but is unknown or out of order", removed[0])
	}
	d.next = d.next[:0]
	for _, b := range d.changed {
		var c change
		if err := c.read(b); err != nil {
			return err
		}
		for ; len(old) > 0 && old[0].ID <= c.id; old = old[1:] {
			d.next = append(d.next, old[0])
		}
		if n := len(d.next); n == 0 || d.next[n-1].ID < c.id {
			d.next = append(d.next, game.Entity{ID: c.id})
		}
		e := &d.next[len(d.next)-1]
		if e.ID != c.id {
			return fmt.Errorf("entity %d is out of order", c.id)
		}
		c.apply(e)
	}
	if d.next = append(d.next, old...); len(d.next) > game.MaxEntities {
		return errTooMany
	}
	return nil
}

// change is an EntityChange.
type change struct {
	id        game.EntityID
	by        Values
	hasSeenBy bool
	seenBy    []byte
}

func (c *change) read(b []byte) (err error) {
	var f field
	for len(b) > 0 {
		if b, err = f.read(b); err != nil {
			return err
		}
		switch {
		case f.is(fieldID, protowire.VarintType):
			c.id = game.EntityID(f.varint)
		case f.typ == protowire.VarintType && f.number < fieldSeenBy:
			c.by[f.number-fieldValues] = int32(protowire.DecodeZigZag(uint64(uint32(f.varint))))
		case f.is(fieldSeenBy, protowire.BytesType):
			if len(f.bytes) > game.MaxSeats/8 {
				return fmt.Errorf("seen_by has %d bytes, and the limit is %d", len(f.bytes), game.MaxSeats/8)
			}
			c.hasSeenBy, c.seenBy = true, f.bytes
		}
	}
	return nil
}

func (c *change) apply(e *game.Entity) {
	var v Values
	v.Load(e)
	for i := range v {
		v[i] += c.by[i]
	}
	v.Store(e)
	if c.hasSeenBy {
		var set [game.MaxSeats / 8]byte
		copy(set[:], c.seenBy)
		for i := range e.SeenBy {
			e.SeenBy[i] = binary.LittleEndian.Uint64(set[8*i:])
		}
	}
}
