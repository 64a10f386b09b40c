package abi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/tickmesh/tickmesh/game"
)

var le = binary.LittleEndian

// Writer is a message being written. Its methods append, and return the result.
type Writer []byte

func (w Writer) u8(v uint8) Writer               { return append(w, v) }
func (w Writer) u16(v uint16) Writer             { return le.AppendUint16(w, v) }
func (w Writer) i32(v int32) Writer              { return w.U32(uint32(v)) }
func (w Writer) seat(v game.Seat) Writer         { return w.u16(uint16(v)) }
func (w Writer) count(n int) Writer              { return w.U32(uint32(n)) }
func (w Writer) duration(v time.Duration) Writer { return le.AppendUint64(w, uint64(v)) }

// U32 appends a number.
func (w Writer) U32(v uint32) Writer { return le.AppendUint32(w, v) }

// Bytes appends a size and bytes.
func (w Writer) Bytes(v []byte) Writer { return append(w.count(len(v)), v...) }

// Text appends a size and text.
func (w Writer) Text(v string) Writer { return append(w.count(len(v)), v...) }

// Texts appends a list of texts.
func (w Writer) Texts(list []string) Writer {
	w = w.count(len(list))
	for _, v := range list {
		w = w.Text(v)
	}
	return w
}

func (w Writer) bool(v bool) Writer {
	if v {
		return w.u8(1)
	}
	return w.u8(0)
}

// Reader consumes a message that may be hostile. After an error it gives zeros and empty lists.
type Reader struct {
	b   []byte
	at  int
	err error

	// Kinds, if it is set, spares Outcome an allocation for each event.
	Kinds *Kinds
}

// NewReader reads b. Only what Bytes returns, and the Data of a request, point into b.
func NewReader(b []byte) Reader { return Reader{b: b} }

// Err returns the first error.
func (r *Reader) Err() error { return r.err }

// Left returns how many bytes are unread.
func (r *Reader) Left() int { return len(r.b) - r.at }

var (
	errShort = errors.New("it is cut short")
	zeros    [entitySize]byte
)

func (r *Reader) fail(err error) {
	if r.at = len(r.b); r.err == nil {
		r.err = err
	}
}

// take returns n bytes, up to entitySize.
func (r *Reader) take(n int) []byte {
	if n > len(r.b)-r.at {
		r.fail(errShort)
		return zeros[:]
	}
	r.at += n
	return r.b[r.at-n:]
}

func (r *Reader) u8() uint8               { return r.take(1)[0] }
func (r *Reader) bool() bool              { return r.u8() != 0 }
func (r *Reader) u16() uint16             { return le.Uint16(r.take(2)) }
func (r *Reader) i32() int32              { return int32(r.U32()) }
func (r *Reader) u64() uint64             { return le.Uint64(r.take(8)) }
func (r *Reader) duration() time.Duration { return time.Duration(r.u64()) }

// U32 reads a number.
func (r *Reader) U32() uint32 { return le.Uint32(r.take(4)) }

func (r *Reader) seat() game.Seat { return r.checkSeat(r.u16()) }

func (r *Reader) checkSeat(v uint16) game.Seat {
	if v >= game.MaxSeats && game.Seat(v) != game.Nobody {
		r.fail(fmt.Errorf("there is no seat %d", v))
	}
	return game.Seat(v)
}

// unlimited is the limit of what only the size of the message bounds.
const unlimited = 1 << 30

// count reads the length of a list whose items take at least size bytes each.
func (r *Reader) count(what string, size, limit int) int {
	n := uint64(r.U32())
	switch {
	case n > uint64(limit):
		r.fail(fmt.Errorf("it has %d %s, and the limit is %d", n, what, limit))
	case n*uint64(size) > uint64(r.Left()):
		r.fail(errShort)
	default:
		return int(n)
	}
	return 0
}

// Bytes reads a size and bytes. It returns nil for none.
func (r *Reader) Bytes() []byte { return r.bytes("bytes", unlimited) }

func (r *Reader) bytes(what string, limit int) []byte {
	n := r.count(what, 1, limit)
	if n == 0 {
		return nil
	}
	r.at += n
	return r.b[r.at-n : r.at : r.at]
}

// Text reads a size and text.
func (r *Reader) Text() string {
	b := r.bytes("bytes in one text", maxText)
	if !utf8.Valid(b) {
		r.fail(fmt.Errorf("the text %.40q is not UTF-8", b))
	}
	return string(b)
}

// Texts reads a list of texts.
func (r *Reader) Texts() (list []string) {
	for range r.count("names in one list", 4, maxNames) {
		list = append(list, r.Text())
	}
	return list
}
