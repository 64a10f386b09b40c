package protocol

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"time"
)

// The stream carries messages to a player reliably and in order. Each piece also repeats as much of
// what is unacknowledged as fits, so in play a lost packet is made good by the next, with no round
// trip. What outgrows a packet, such as a snapshot, goes in chunks that are acknowledged selectively.

const (
	streamWindow = 256 << 10 // bytes beyond the first unacknowledged one
	maxRuns      = 16        // gaps that an acknowledgement describes
	maxAhead     = 4096      // pieces that wait behind a gap
	// reordering is by how much a piece must have been overtaken to count as lost.
	reordering = 15 * time.Millisecond
)

// Message is a protobuf message with vtprotobuf's methods.
type Message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

// Marshal appends a message to b.
func Marshal(b []byte, m Message) []byte {
	start, end := len(b), len(b)+m.SizeVT()
	b = slices.Grow(b, end-start)[:end]
	if _, err := m.MarshalToSizedBufferVT(b[start:]); err != nil {
		panic(err) // the buffer has the message's size, and nothing else can fail
	}
	return b
}

// StreamSender is the gateway's end of the stream.
type StreamSender struct {
	base    uint64 // the offset of data[0]
	data    []byte // everything unacknowledged
	sent    uint64
	roomy   int // acknowledgements in a row that found the buffer mostly empty
	flights []flight
	arrived time.Duration // when the newest piece that has been acknowledged was first sent
}

type flight struct {
	start, end uint64
	first, at  time.Duration // when it was first and last sent
}

// Write queues a message.
func (s *StreamSender) Write(m Message) {
	s.data = Marshal(binary.AppendUvarint(s.data, uint64(m.SizeVT())), m)
}

// Acknowledged returns how many bytes have arrived without a gap.
func (s *StreamSender) Acknowledged() uint64 { return s.base }

// Backlog returns how many bytes are unacknowledged.
func (s *StreamSender) Backlog() int { return len(s.data) }

// Ack takes what StreamReceiver.Ack returned.
func (s *StreamSender) Ack(received uint64, runs []uint32) {
	if received < s.base || received > s.sent {
		return
	}
	done := int(received - s.base)
	s.base = received
	if cap(s.data) > 4*MaxPayload {
		s.data = s.data[done:] // a snapshot's buffer is used up and freed, not shifted or kept
		if len(s.data) == 0 {
			s.data = nil
		}
	} else {
		s.data = s.data[:copy(s.data, s.data[done:])]
		s.shrink(len(s.data) + done)
	}
	s.flights = slices.DeleteFunc(s.flights, func(f flight) bool {
		end := received
		for i := 0; i+1 < min(len(runs), 2*maxRuns) && f.end > end; i += 2 {
			start := end + uint64(runs[i])
			end = start + uint64(runs[i+1])
			if f.start < start {
				return false
			}
		}
		if f.end <= end {
			s.arrived = max(s.arrived, f.first)
		}
		return f.end <= end
	})
}

// shrink gives up a buffer that a Welcome or spare tokens made several times as large as play needs.
func (s *StreamSender) shrink(used int) {
	const least, after = 256, 64
	s.roomy++
	if cap(s.data) <= least || used > cap(s.data)/4 {
		s.roomy = 0
	} else if s.roomy == after {
		s.data, s.roomy = append(make([]byte, 0, max(2*used, least)), s.data...), 0
	}
}

// Fresh lends the next piece that has unsent bytes, of at most room bytes, if the window allows one.
func (s *StreamSender) Fresh(now time.Duration, room int) (offset uint64, piece []byte) {
	end := min(s.sent+uint64(room), s.base+uint64(len(s.data)))
	if end == s.sent || end > s.base+streamWindow {
		return 0, nil
	}
	s.flights = append(s.flights, flight{s.sent, end, now, now})
	s.sent = end
	return s.piece(now, end-min(end-s.base, uint64(room)), end)
}

// Overdue lends a piece that has not been acknowledged, and was last sent before the time given, or
// before one that has.
func (s *StreamSender) Overdue(now, before time.Duration, room int) (offset uint64, piece []byte) {
	for i := range s.flights {
		if f := &s.flights[i]; f.at < max(before, s.arrived-reordering) {
			start := max(f.start, s.base)
			end := min(start+uint64(room), s.sent)
			if end < f.end { // it was sent when there was more room
				s.flights = slices.Insert(s.flights, i+1, flight{end, f.end, f.first, f.at})
				s.flights[i].end = end
			}
			return s.piece(now, start, end)
		}
	}
	return 0, nil
}

func (s *StreamSender) piece(now time.Duration, start, end uint64) (uint64, []byte) {
	for i := range s.flights {
		if f := &s.flights[i]; max(f.start, s.base) >= start && f.end <= end {
			f.at = now
		}
	}
	return start, s.data[start-s.base : end-s.base]
}

// StreamReceiver is the player's end of the stream.
type StreamReceiver struct {
	received uint64
	data     []byte // in order, and not yet returned by Next from `read` on
	read     int
	ahead    []piece // by offset
}

type piece struct {
	offset uint64
	data   []byte
}

// Add takes a piece, in any order and any number of times. It copies what it keeps.
func (r *StreamReceiver) Add(offset uint64, data []byte) {
	if offset > r.received {
		i, found := slices.BinarySearchFunc(r.ahead, offset, func(p piece, o uint64) int { return cmp.Compare(p.offset, o) })
		if found && len(data) > len(r.ahead[i].data) {
			r.ahead[i].data = slices.Clone(data)
		} else if !found && offset < r.received+streamWindow && len(r.ahead) < maxAhead && len(data) > 0 {
			r.ahead = slices.Insert(r.ahead, i, piece{offset, slices.Clone(data)})
		}
		return
	}
	if r.read > 0 {
		r.data, r.read = r.data[:copy(r.data, r.data[r.read:])], 0
		if len(r.data) == 0 && cap(r.data) > streamWindow {
			r.data = nil
		}
	}
	r.extend(offset, data)
	used := 0
	for ; used < len(r.ahead) && r.ahead[used].offset <= r.received; used++ {
		r.extend(r.ahead[used].offset, r.ahead[used].data)
	}
	r.ahead = slices.Delete(r.ahead, 0, used)
}

func (r *StreamReceiver) extend(offset uint64, data []byte) {
	if end := offset + uint64(len(data)); end > r.received {
		r.data, r.received = append(r.data, data[r.received-offset:]...), end
	}
}

// Next lends the next whole message until the next Add, or returns false.
func (r *StreamReceiver) Next() ([]byte, bool, error) {
	rest := r.data[r.read:]
	size, n := binary.Uvarint(rest)
	if n < 0 || size > MaxMessage {
		return nil, false, errors.New("a message of the stream is over the limit")
	}
	if n == 0 || uint64(len(rest)-n) < size {
		return nil, false, nil
	}
	r.read += n + int(size)
	return rest[n : n+int(size)], true, nil
}

// Gap reports whether pieces are waiting for one that has not come.
func (r *StreamReceiver) Gap() bool { return len(r.ahead) > 0 }

// Ack returns how much has arrived without a gap, and appends the lengths of the missing and
// arrived runs beyond it.
func (r *StreamReceiver) Ack(runs []uint32) (uint64, []uint32) {
	end := r.received
	for _, p := range r.ahead {
		if p.offset > end {
			if len(runs) == 2*maxRuns {
				break
			}
			runs, end = append(runs, uint32(p.offset-end), 0), p.offset
		}
		if to := p.offset + uint64(len(p.data)); to > end {
			runs[len(runs)-1] += uint32(to - end)
			end = to
		}
	}
	return r.received, runs
}
