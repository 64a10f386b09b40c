package protocol

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/zones"
)

// Entries and actions are most of the traffic, so they are packed by hand inside protobuf's bytes
// fields: an input of three bytes takes six, where a message would take sixteen. docs/reference/protocol.md
// gives the format.

// ErrPacking is returned for bytes that no tickmesh wrote.
var ErrPacking = errors.New("malformed entries")

const (
	kindMask = 0x07
	keyBit   = 0x08 // of a command; of a join, that an arrival follows
	farBack  = 15   // in the head's upper four bits: the distance follows
	longData = 7    // in an input's lower three bits: the length follows
	maxAge   = 1 << 40
)

// A disguise is how one of the later kinds is packed: as an entry that has the same effect on the snapshot, with
// zero bytes at the end of its seat's varint. Version 0.1.0, which refuses an unknown kind, reads it as that entry.
type disguise struct {
	kind    zones.Kind
	padding int
}

var disguises = [...]disguise{zones.Disconnect: {zones.Absent, 1}, zones.Reconnect: {zones.Present, 1}, zones.End: {zones.Absent, 2}}

// AppendEntry packs an entry whose tick is not after base.
func AppendEntry(b []byte, base game.Tick, e *zones.Entry) []byte {
	if e.Kind > zones.Present {
		d := disguises[e.Kind]
		b = AppendEntry(b, base, &zones.Entry{Tick: e.Tick, Seat: min(e.Seat, MaxPlayers-1), Kind: d.kind})
		for range d.padding {
			b[len(b)-1] |= 0x80
			b = append(b, 0)
		}
		return b
	}
	back := uint64(base - e.Tick)
	b = append(b, head(e)|byte(min(back, farBack))<<4)
	if back >= farBack {
		b = binary.AppendUvarint(b, back)
	}
	return appendBody(binary.AppendUvarint(b, uint64(e.Seat+1)), e) // Nobody wraps to 0
}

// AppendEntries packs entries with AppendEntry.
func AppendEntries(b []byte, base game.Tick, entries []zones.Entry) []byte {
	for i := range entries {
		b = AppendEntry(b, base, &entries[i])
	}
	return b
}

// AppendAction packs an input or a command that was stamped `age` before its packet's `through`.
func AppendAction(b []byte, e *zones.Entry, age time.Duration) []byte {
	return appendBody(binary.AppendUvarint(append(b, head(e)), uint64(age.Microseconds())), e)
}

func head(e *zones.Entry) byte {
	if e.Key || e.Arrival != nil {
		return byte(e.Kind) | keyBit
	}
	return byte(e.Kind)
}

func appendBody(b []byte, e *zones.Entry) []byte {
	switch e.Kind {
	case zones.Input:
		b = binary.AppendUvarint(b, uint64(e.Buttons)<<3|uint64(min(len(e.Data), longData)))
		if len(e.Data) >= longData {
			return appendSized(b, e.Data)
		}
		return append(b, e.Data...)
	case zones.Command:
		return appendSized(append(b, e.Rewind), e.Data)
	case zones.Dropped:
		return append(b, byte(e.Reason))
	case zones.Join:
		b = binary.AppendUvarint(b, uint64(e.Ticket))
		b = appendSized(appendSized(appendSized(b, e.Player), e.Team), e.Data)
		if a := e.Arrival; a != nil {
			number := uint64(a.Visitor) << 1
			if a.TurnedAway {
				number++
			}
			b = appendSized(binary.AppendUvarint(b, number), a.From)
			return appendSized(binary.AppendUvarint(b, uint64(a.Held.Buttons)), a.Held.Data)
		}
	}
	return b
}

func appendSized[T string | []byte](b []byte, data T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(data))), data...)
}

// ParseEntries appends the entries in b to dst. Their data points into b.
func ParseEntries(dst []zones.Entry, base game.Tick, b []byte) ([]zones.Entry, error) {
	for r := (reader{rest: b}); len(r.rest) > 0; {
		h := r.byte()
		back := uint64(h >> 4)
		if back == farBack {
			back = r.number(math.MaxUint32)
		}
		before := len(r.rest)
		seat := game.Seat(r.number(MaxPlayers)) - 1
		padding := before - len(r.rest) - protowire.SizeVarint(uint64(seat+1))
		e := r.body(h)
		if r.bad || back >= uint64(base) || seat == game.Nobody && e.Kind != zones.Command {
			return dst, ErrPacking
		}
		e.Tick, e.Seat = base-game.Tick(back), seat
		if padding > 0 {
			unmask(&e, padding)
		}
		dst = append(dst, e)
	}
	return dst, nil
}

// unmask leaves an entry as it is if it is in no known disguise.
func unmask(e *zones.Entry, padding int) {
	if kind := slices.Index(disguises[:], disguise{e.Kind, padding}); kind >= 0 {
		e.Kind = zones.Kind(kind)
	}
	if e.Kind == zones.End {
		e.Seat = game.Nobody
	}
}

// ParseActions appends the actions in b to dst, with their stamps. Their data points into b.
func ParseActions(dst []zones.Action, through time.Duration, b []byte) ([]zones.Action, error) {
	for r := (reader{rest: b}); len(r.rest) > 0; {
		h := r.byte()
		age := Micros(int64(r.number(maxAge)))
		e := r.body(h)
		if r.bad || h>>4 != 0 || e.Kind > zones.Command {
			return dst, ErrPacking
		}
		dst = append(dst, zones.Action{Entry: e, Sent: through - age})
	}
	return dst, nil
}

// A reader yields zeroes from its first fault on.
type reader struct {
	rest []byte
	bad  bool
}

func (r *reader) fail() { r.rest, r.bad = nil, true }

func (r *reader) number(limit uint64) uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 || v > limit {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.fail()
	}
	if r.bad || n == 0 {
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) sized(limit uint64) []byte { return r.take(r.number(limit)) }

func (r *reader) body(head byte) zones.Entry {
	e := zones.Entry{Kind: zones.Kind(head & kindMask), Key: head&keyBit != 0}
	switch e.Kind {
	case zones.Input:
		v := r.number(math.MaxUint32<<3 | longData)
		size := v & longData
		if size == longData {
			size = r.number(zones.MaxControls)
		}
		e.Buttons, e.Data = uint32(v>>3), r.take(size)
	case zones.Command:
		e.Rewind, e.Data = r.byte(), r.sized(MaxCommand)
	case zones.Dropped:
		if e.Reason = zones.Drop(r.byte()); e.Reason == 0 {
			r.fail()
		}
	case zones.Join:
		e.Ticket = uint32(r.number(math.MaxUint32))
		e.Player, e.Team, e.Data = string(r.sized(MaxName)), string(r.sized(MaxName)), r.sized(MaxJoinData)
		if e.Key {
			number := r.number(math.MaxUint32<<1 | 1)
			e.Key, e.Arrival = false, &zones.Arrival{Visitor: uint32(number >> 1), TurnedAway: number&1 == 1, From: string(r.sized(MaxName)),
				Held: game.Controls{Buttons: uint32(r.number(math.MaxUint32)), Data: r.sized(zones.MaxControls)}}
		}
	}
	if e.Kind > zones.Present || e.Key && e.Kind != zones.Command {
		r.fail()
	}
	return e
}
