package entity

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tickmesh/tickmesh/game"
)

// The field numbers of an ExtrasChange, beside fieldID. A GlobalsChange has its fields as fieldMore.
const (
	fieldMore    = 2
	fieldPrivate = 3
	fieldText    = 4
)

// appendExtras appends the changes from one list to another.
func (c *Encoder) appendExtras(last, next []game.Extras) {
	for len(last)+len(next) > 0 {
		var from, to game.Extras
		switch {
		case len(next) == 0 || len(last) > 0 && last[0].ID < next[0].ID:
			from, to.ID, last = last[0], last[0].ID, last[1:]
		case len(last) == 0 || next[0].ID < last[0].ID:
			from.ID, to, next = next[0].ID, next[0], next[1:]
		default:
			from, to, last, next = last[0], next[0], last[1:], next[1:]
		}
		c.appendExtrasChange(fieldExtras, &from, &to)
	}
}

func (c *Encoder) appendExtrasChange(field protowire.Number, from, to *game.Extras) {
	if *from == *to {
		return
	}
	b := c.change[:0]
	if to.ID != 0 {
		b = appendVarint(b, fieldID, uint64(to.ID))
	}
	b = appendNumbers(appendNumbers(b, fieldMore, from.More, to.More), fieldPrivate, from.Private, to.Private)
	if from.Text != to.Text {
		b = protowire.AppendString(protowire.AppendTag(b, fieldText, protowire.BytesType), to.Text)
	}
	c.change, c.out = b, appendBytes(c.out, field, b)
}

// appendNumbers appends the differences of two lists as a packed field, up to the last that is not zero.
func appendNumbers(b []byte, field protowire.Number, from, to game.Numbers) []byte {
	if from == to {
		return b
	}
	n := max(from.Len(), to.Len())
	for from.At(n-1) == to.At(n-1) {
		n--
	}
	packed := make([]byte, 0, 5*game.MaxNumbers)
	for i := range n {
		packed = protowire.AppendVarint(packed, protowire.EncodeZigZag(int64(to.At(i)-from.At(i))))
	}
	return appendBytes(b, field, packed)
}

// Extras lends those of the last table that are not empty, until the next is decoded.
func (d *Decoder) Extras() []game.Extras { return d.extras }

// Globals returns those of the last table.
func (d *Decoder) Globals() game.Globals {
	return game.Globals{Fields: d.globals.More, Text: d.globals.Text}
}

// mergeExtras applies the frame's changes to d.extras and d.globals.
func (d *Decoder) mergeExtras() error {
	if len(d.byGlobals) > 0 {
		var c extrasChange
		if err := c.read(d.byGlobals); err != nil {
			return err
		}
		c.apply(&d.globals)
	}
	if len(d.byExtras) == 0 {
		return nil
	}
	old, next, after := d.extras, d.nextExtras[:0], uint64(0)
	for _, b := range d.byExtras {
		var c extrasChange
		if err := c.read(b); err != nil {
			return err
		}
		if uint64(c.id) < after {
			return fmt.Errorf("the extras of entity %d are out of order", c.id)
		}
		after = uint64(c.id) + 1
		for ; len(old) > 0 && old[0].ID < c.id; old = old[1:] {
			next = append(next, old[0])
		}
		x := game.Extras{ID: c.id}
		if len(old) > 0 && old[0].ID == c.id {
			x, old = old[0], old[1:]
		}
		c.apply(&x)
		if !x.Empty() {
			next = append(next, x)
		}
	}
	d.extras, d.nextExtras = append(next, old...), d.extras
	if len(d.extras) > game.MaxEntities {
		return errTooMany
	}
	return nil
}

// extrasChange is an ExtrasChange or a GlobalsChange.
type extrasChange struct {
	id            game.EntityID
	more, private differences
	hasText       bool
	text          []byte
}

func (c *extrasChange) read(b []byte) (err error) {
	var f field
	for len(b) > 0 && err == nil {
		b, err = f.read(b)
		switch {
		case err != nil:
		case f.is(fieldID, protowire.VarintType):
			c.id = game.EntityID(f.varint)
		case f.number == fieldMore:
			err = c.more.read(&f)
		case f.number == fieldPrivate:
			err = c.private.read(&f)
		case f.is(fieldText, protowire.BytesType):
			c.hasText, c.text = true, f.bytes
			if len(c.text) > game.MaxText {
				err = fmt.Errorf("a text has %d bytes, and the limit is %d", len(c.text), game.MaxText)
			}
		}
	}
	return err
}

func (c *extrasChange) apply(x *game.Extras) {
	c.more.apply(&x.More)
	c.private.apply(&x.Private)
	if c.hasText {
		x.Text = string(c.text)
	}
}

// differences is a repeated sint32 field, which may come packed or not, and in several parts.
type differences struct {
	by [game.MaxNumbers]int32
	n  int
}

func (d *differences) read(f *field) error {
	if f.typ == protowire.VarintType {
		return d.add(f.varint)
	}
	for packed := f.bytes; f.typ == protowire.BytesType && len(packed) > 0; {
		v, n := protowire.ConsumeVarint(packed)
		if n < 0 {
			return protowire.ParseError(n)
		}
		if err := d.add(v); err != nil {
			return err
		}
		packed = packed[n:]
	}
	return nil
}

func (d *differences) add(v uint64) error {
	if d.n == len(d.by) {
		return fmt.Errorf("a list has more than the limit of %d numbers", game.MaxNumbers)
	}
	d.by[d.n] = int32(protowire.DecodeZigZag(uint64(uint32(v))))
	d.n++
	return nil
}

func (d *differences) apply(to *game.Numbers) {
	if d.n == 0 {
		return
	}
	for i := range to.Len() {
		d.by[i] += to.At(i)
	}
	*to = game.NumbersOf(d.by[:]...)
}
