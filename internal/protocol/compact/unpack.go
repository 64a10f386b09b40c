package compact

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// ErrMalformed is returned for bytes that no Packer wrote.
var ErrMalformed = errors.New("the gateway sent a malformed compact payload")

// tagCompact is that of Up's field.
const tagCompact = 15 << 3

// An Unpacker is the client's end of one connection. The zero value is ready to use.
type Unpacker struct {
	kinds     [maxKinds]string
	known     uint32 // a bit for each of them
	settled   bool   // the gateway is not waiting for an acknowledgement
	out, data []byte
	up        []byte
}

// Up lends a marshalled Up as it is to be sent. Until the gateway has answered, that asks for compact payloads. Later it
// acknowledges the kinds that the gateway has spelled out.
func (u *Unpacker) Up(payload []byte) []byte {
	const most = 4
	if u.settled || len(payload)+most > protocol.MaxPayload {
		return payload
	}
	u.settled = u.known != 0 // if this is lost, the gateway spells them out again
	u.up = binary.AppendUvarint(append(append(u.up[:0], payload...), tagCompact), uint64(u.known<<1|1))
	return u.up
}

// Unpack lends the marshalled Down that a payload stands for, which is itself unless it is compact.
func (u *Unpacker) Unpack(payload []byte) ([]byte, error) {
	u.settled = u.settled || u.known == 0
	if len(payload) == 0 || payload[0]&mark != mark {
		return payload, nil
	}
	in, flags := reader{rest: payload[1:]}, payload[0]
	out := in.copyVarint(u.out[:0], flags&hasOffset, tagOffset)
	if flags&hasData != 0 {
		out = protowire.AppendBytes(append(out, tagData), u.updates(&in))
	}
	tail := u.data[:0] // what comes after the entities in a Down
	if flags&hasPong != 0 {
		present := in.byte()
		tail = append(tail, tagPong, 0)
		for i := range byte(pongFields) {
			tail = in.copyVarint(tail, present&(1<<i), (i+1)<<3)
		}
		in.setLength(tail, 1)
	}
	tail = in.copyVarint(tail, flags&hasApplied, tagApplied)
	tail = in.copyVarint(tail, flags&hasWelcomes, tagWelcomes)
	if flags&hasEntities != 0 {
		out = protowire.AppendBytes(append(out, tagEntities), in.take(len(in.rest)))
		if flags&hasWelcomes == 0 {
			tail = append(tail, tagWelcomes, 1)
		}
	}
	u.out, u.data = append(out, tail...), tail
	if in.failed || len(in.rest) > 0 || len(u.out) > protocol.MaxPayload {
		return nil, ErrMalformed
	}
	return u.out, nil
}

func (u *Unpacker) updates(in *reader) []byte {
	var tick []byte
	out := u.data[:0]
	for flags := byte(more); flags&more != 0; {
		flags = in.byte()
		at := len(out)
		out = append(out, 0)
		if flags&oneUnsealed != 0 {
			out = append(out, tagUnsealed, 1)
		}
		out = in.copyVarint(out, flags&hasUnsealed, tagUnsealed)
		if flags&hasHash != 0 {
			out = append(append(out, tagHash), in.take(4)...)
		}
		out = in.copyVarint(out, flags&hasUnfinal, tagUnfinal)
		if flags&hasEntries != 0 {
			out = protowire.AppendBytes(append(out, tagEntries), in.sized())
		}
		for another := flags&hasEvents != 0; another; {
			out, another = u.event(out, in, &tick)
		}
		if flags&hasRest != 0 {
			out = append(out, in.sized()...)
		}
		in.setLength(out, at)
	}
	u.data = out
	return out
}

func (u *Unpacker) event(out []byte, in *reader, tick *[]byte) (_ []byte, another bool) {
	flags, at := in.byte(), len(out)+1
	number := flags % maxKinds
	if flags&defines != 0 {
		u.kinds[number], u.known, u.settled = string(in.sized()), u.known|1<<number, false
	}
	if flags&sameTick == 0 {
		*tick = in.varint()
	}
	if u.kinds[number] == "" || len(u.kinds[number]) > maxKindSize || *tick == nil {
		in.fail()
	}
	out = protowire.AppendString(append(append(append(out, tagEvent, 0, tagTick), *tick...), tagKind), u.kinds[number])
	if seat := in.varint(); seat != nil && seat[0] != 0 {
		out = append(append(out, tagSeat), seat...)
	}
	if flags&hasRest != 0 {
		out = append(out, in.sized()...)
	}
	in.setLength(out, at)
	return out, flags&more != 0
}

// A reader yields zeroes from its first fault on.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) fail() { r.rest, r.failed = nil, true }

func (r *reader) take(n int) (b []byte) {
	if n > len(r.rest) {
		r.fail()
		return nil
	}
	b, r.rest = r.rest[:n], r.rest[n:]
	return b
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) sized() []byte { return r.take(int(r.byte())) }

func (r *reader) varint() []byte {
	n := varintSize(r.rest)
	if n == 0 {
		r.fail()
	}
	return r.take(n)
}

// copyVarint appends a field with the next varint, if its flag is set.
func (r *reader) copyVarint(out []byte, flag, tag byte) []byte {
	if flag == 0 {
		return out
	}
	return append(append(out, tag), r.varint()...)
}

// setLength writes at an index how many bytes follow it.
func (r *reader) setLength(out []byte, at int) {
	size := len(out) - at - 1
	if out[at] = byte(size); size > maxNested {
		r.fail()
	}
}
