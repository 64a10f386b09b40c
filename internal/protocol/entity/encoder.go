package entity

import (
	"bytes"
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tickmesh/tickmesh/game"
)

// Encoder writes one zone's tables, frame after frame. The zero value is ready to use.
type Encoder struct {
	started              bool
	last                 []game.Entity
	lastExtras           []game.Extras
	globals, lastGlobals game.Extras // with their Fields as More
	out, change, removed []byte
}

// SetGlobals applies to the frames from now on. They must pass game.CheckGlobals.
func (c *Encoder) SetGlobals(g game.Globals) { c.globals.More, c.globals.Text = g.Fields, g.Text }

// Encode returns a marshalled Entities, in a buffer that is lent until the next call. It is a key
// frame if key is set or it is the first, and empty if nothing changed. The view must pass
// game.CheckView and its extras game.CheckExtras. Neither is kept.
func (c *Encoder) Encode(view []game.Entity, key bool, extras ...game.Extras) []byte {
	c.out, c.removed = c.out[:0], c.removed[:0]
	last := c.last
	if key || !c.started {
		c.out = appendVarint(c.out, fieldKey, 1)
		last, c.lastExtras, c.lastGlobals = nil, c.lastExtras[:0], game.Extras{}
	}
	var blank game.Entity
	for i := range view {
		e := &view[i]
		for ; len(last) > 0 && last[0].ID < e.ID; last = last[1:] {
			c.removed = protowire.AppendVarint(c.removed, uint64(last[0].ID))
		}
		if len(last) == 0 || last[0].ID != e.ID {
			c.appendChange(&blank, e)
			continue
		}
		if last[0] != *e {
			c.appendChange(&last[0], e)
		}
		last = last[1:]
	}
	for i := range last {
		c.removed = protowire.AppendVarint(c.removed, uint64(last[i].ID))
	}
	if len(c.removed) > 0 {
		c.out = appendBytes(c.out, fieldRemoved, c.removed)
	}
	if len(c.lastExtras)+len(extras) > 0 || !c.globals.Empty() || !c.lastGlobals.Empty() {
		c.appendExtras(c.lastExtras, extras)
		c.appendExtrasChange(fieldGlobals, &c.lastGlobals, &c.globals)
		c.lastExtras, c.lastGlobals = append(c.lastExtras[:0], extras...), c.globals
	}
	c.started, c.last = true, append(c.last[:0], view...)
	return c.out
}

// Reset makes the next frame a key frame.
func (c *Encoder) Reset() { c.started = false }

func (c *Encoder) appendChange(from, to *game.Entity) {
	b := c.change[:0]
	if to.ID != 0 {
		b = appendVarint(b, fieldID, uint64(to.ID))
	}
	var before, after Values
	before.Load(from)
	after.Load(to)
	for i := range after {
		if d := after[i] - before[i]; d != 0 {
			b = appendVarint(b, protowire.Number(fieldValues+i), protowire.EncodeZigZag(int64(d)))
		}
	}
	if from.SeenBy != to.SeenBy {
		var set [game.MaxSeats / 8]byte
		for i, word := range to.SeenBy {
			binary.LittleEndian.PutUint64(set[8*i:], word)
		}
		b = appendBytes(b, fieldSeenBy, bytes.TrimRight(set[:], "\x00"))
	}
	c.change, c.out = b, appendBytes(c.out, fieldChanged, b)
}

func appendVarint(b []byte, field protowire.Number, v uint64) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(b, protowire.EncodeTag(field, protowire.VarintType)), v)
}

func appendBytes(b []byte, field protowire.Number, v []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), v)
}
