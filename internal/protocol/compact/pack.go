// Package compact shortens a gateway's payloads for clients on UDP, where netcode adds 19 bytes to each. It replaces
// protobuf's tags by flags, and the kinds of events by numbers. Unpacking gives the same bytes back, so nothing above it
// knows of it. docs/reference/protocol.md gives the format.
package compact

import (
	"bytes"
	"encoding/binary"
)

// The flags of a payload. No protobuf message begins with the mark, which is a wire type that does not exist.
const (
	hasOffset = 1 << iota
	_
	_
	hasData
	hasPong
	hasApplied
	hasWelcomes // else there has been one
	hasEntities

	mark = 6
)

// The flags of an update. The last two are also those of an event.
const (
	oneUnsealed = 1 << iota
	hasUnsealed
	hasHash
	hasUnfinal
	hasEntries
	hasEvents
	hasRest
	more // another of its sort follows
)

// The other flags of an event, above the number of its kind.
const (
	defines  = maxKinds << iota // the kind follows
	sameTick                    // as the event before it in the payload
)

const (
	maxKinds    = 16
	maxKindSize = 32
	// maxNested is the longest message whose length takes one byte.
	maxNested = 127
)

// The tags of Down, Update and Event.
const (
	tagOffset, tagData, tagEntities, tagPong, tagApplied, tagWelcomes = 1 << 3, 2<<3 | 2, 3<<3 | 2, 4<<3 | 2, 5 << 3, 6 << 3
	tagUnsealed, tagHash, tagUnfinal, tagEntries, tagEvent            = 2 << 3, 3<<3 | 5, 4 << 3, 5<<3 | 2, 6<<3 | 2
	tagTick, tagKind, tagSeat                                         = 2 << 3, 3<<3 | 2, 4 << 3
	// A Pong's fields are varints, numbered from 1.
	pongFields = 6
)

// A Packer is the gateway's end of one connection. Its zero value packs nothing until Ack.
type Packer struct {
	ack   uint32
	kinds []byte // by number, each after its length
}

// Ack takes an Up's field compact, which is zero if it has none.
func (p *Packer) Ack(ack uint32) { p.ack |= ack }

// Pack appends a marshalled Down in the compact form. It appends nothing if the client has not asked for that, or if the
// payload is not one of steady play, and should go as it is.
func (p *Packer) Pack(dst, payload []byte) []byte {
	if p.ack&1 == 0 {
		return dst
	}
	in, at := fields(payload), len(dst)
	out := append(dst, mark)
	out = put(out, at, hasOffset, in.varint(tagOffset))
	if data := in.sized(tagData); data != nil {
		out[at] |= hasData
		if out = p.updates(out, data); out == nil {
			return dst
		}
	}
	entities := in.sized(tagEntities)
	if pong := in.sized(tagPong); pong != nil {
		out[at] |= hasPong
		flags := len(out)
		out = append(out, 0)
		for i := range byte(pongFields) {
			out = put(out, flags, 1<<i, pong.varint((i+1)<<3))
		}
		if len(pong) > 0 {
			return dst
		}
	}
	out = put(out, at, hasApplied, in.varint(tagApplied))
	if entities != nil {
		welcomes := in.varint(tagWelcomes)
		if welcomes == nil {
			return dst
		} else if welcomes[0] != 1 {
			out = put(out, at, hasWelcomes, welcomes)
		}
		out = put(out, at, hasEntities, entities)
	}
	if len(in) > 0 || len(out)-at >= len(payload) {
		return dst
	}
	return out
}

// put appends a value unless it is nil, and then sets a flag in out[at].
func put(out []byte, at int, flag byte, value []byte) []byte {
	if value != nil {
		out[at] |= flag
	}
	return append(out, value...)
}

func putSized(out []byte, at int, flag byte, value []byte) []byte {
	out[at] |= flag
	return append(append(out, byte(len(value))), value...)
}

// updates returns nil unless a piece of the stream reads as whole short messages.
func (p *Packer) updates(out, data []byte) []byte {
	var tick []byte
	for {
		if len(data) == 0 || data[0] > maxNested || int(data[0]) >= len(data) {
			return nil
		}
		in, at := fields(data[1:1+data[0]]), len(out)
		data, out = data[1+len(in):], append(out, 0)
		if unsealed := in.varint(tagUnsealed); len(unsealed) == 1 && unsealed[0] == 1 {
			out[at] |= oneUnsealed
		} else {
			out = put(out, at, hasUnsealed, unsealed)
		}
		out = put(out, at, hasHash, in.fixed32(tagHash))
		out = put(out, at, hasUnfinal, in.varint(tagUnfinal))
		if entries := in.sized(tagEntries); entries != nil {
			out = putSized(out, at, hasEntries, entries)
		}
		for last, flag := at, byte(hasEvents); ; flag = more {
			rest, next := in, len(out)
			if out = p.event(out, rest.sized(tagEvent), &tick); len(out) == next {
				break
			}
			out[last] |= flag
			in, last = rest, next
		}
		if len(in) > 0 {
			out = putSized(out, at, hasRest, in)
		}
		if len(data) == 0 {
			return out
		}
		out[at] |= more
	}
}

// event appends nothing unless it is a cosmetic event whose kind has a number.
func (p *Packer) event(out []byte, in fields, lastTick *[]byte) []byte {
	tick, kind, seat := in.varint(tagTick), in.sized(tagKind), in.varint(tagSeat)
	if tick == nil || len(kind) == 0 || len(kind) > maxKindSize || seat != nil && seat[0] == 0 {
		return out
	}
	number, at := p.number(kind), len(out)
	if number == maxKinds {
		return out
	}
	out = append(out, number)
	if p.ack>>(number+1)&1 == 0 {
		out = putSized(out, at, defines, kind)
	}
	if bytes.Equal(tick, *lastTick) {
		out[at] |= sameTick
	} else {
		out, *lastTick = append(out, tick...), tick
	}
	if out = append(out, seat...); seat == nil {
		out = append(out, 0)
	}
	if len(in) > 0 {
		out = putSized(out, at, hasRest, in)
	}
	return out
}

// number gives each kind the next one for good, so that the order in which payloads arrive does not matter. It returns
// maxKinds if there is none left.
func (p *Packer) number(kind []byte) (n byte) {
	for rest := p.kinds; len(rest) > 0; rest, n = rest[1+rest[0]:], n+1 {
		if bytes.Equal(rest[1:1+rest[0]], kind) {
			return n
		}
	}
	if n < maxKinds {
		p.kinds = append(append(p.kinds, byte(len(kind))), kind...)
	}
	return n
}

// fields is the rest of a protobuf message. Each method takes the next field if it has a tag, and else returns nil.
type fields []byte

func (f *fields) take(skip, size int) []byte {
	value := (*f)[skip : skip+size]
	*f = (*f)[skip+size:]
	return value
}

func (f *fields) varint(tag byte) []byte {
	if len(*f) > 1 && (*f)[0] == tag {
		if n := varintSize((*f)[1:]); n > 0 {
			return f.take(1, n)
		}
	}
	return nil
}

func (f *fields) fixed32(tag byte) []byte {
	if len(*f) > 4 && (*f)[0] == tag {
		return f.take(1, 4)
	}
	return nil
}

// sized leaves a field whose length is padded, since that would not come back.
func (f *fields) sized(tag byte) fields {
	if len(*f) > 1 && (*f)[0] == tag {
		if size, n := binary.Uvarint((*f)[1:]); n > 0 && (n == 1 || (*f)[n] != 0) && size <= uint64(len(*f)-1-n) {
			return f.take(1+n, int(size))
		}
	}
	return nil
}

// varintSize returns 0 if b does not begin with a varint.
func varintSize(b []byte) int {
	for i := range min(len(b), binary.MaxVarintLen64) {
		if b[i] < 0x80 {
			return i + 1
		}
	}
	return 0
}
