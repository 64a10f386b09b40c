package disk

import (
	"encoding/binary"
	"iter"
	"time"
)

// What a change in a Raft log begins with: the type of a normal entry, and then an operation.
const (
	normalEntry    = 0
	assignStreamOp = 0
	purgeStreamOp  = 5
	updateStreamOp = 11
)

// walk yields a block's records with their bytes, as far as their lengths fit. It checks no checksum.
func walk(block []byte) iter.Seq2[record, []byte] {
	return func(yield func(record, []byte) bool) {
		for r, ok := split(block); ok && yield(r, block[:r.size]); r, ok = split(block) {
			block = block[r.size:]
		}
	}
}

// stamp returns a record's sequence, with its flags, and its time.
func stamp(raw []byte) (uint64, time.Time) {
	return binary.LittleEndian.Uint64(raw[4:]), time.Unix(0, int64(binary.LittleEndian.Uint64(raw[12:])))
}

// A batch is the data of a record in a Raft log. Each entry begins with its type.
//
//	leader (8) | term, commit, previous term, previous index (8 each) | count (2) | {length (4) | entry} | rest
type batch struct {
	head    []byte
	entries [][]byte
	rest    []byte
}

// splitBatch leaves in rest whatever does not have that shape, so that bytes returns the data as it was.
func splitBatch(data []byte) batch {
	const head = 42
	if len(data) < head {
		return batch{rest: data}
	}
	b := batch{head: data[:head], rest: data[head:]}
	for range binary.LittleEndian.Uint16(data[head-2:]) {
		if len(b.rest) < 4 || uint64(binary.LittleEndian.Uint32(b.rest)) > uint64(len(b.rest)-4) {
			break
		}
		end := 4 + int(binary.LittleEndian.Uint32(b.rest))
		b.entries, b.rest = append(b.entries, b.rest[4:end]), b.rest[end:]
	}
	return b
}

func (b batch) bytes() []byte {
	data := append([]byte{}, b.head...)
	for _, entry := range b.entries {
		data = append(binary.LittleEndian.AppendUint32(data, uint32(len(entry))), entry...)
	}
	return append(data, b.rest...)
}

// operation returns the body of an entry that is that operation, or nil.
func operation(entry []byte, op byte) []byte {
	if len(entry) > 2 && entry[0] == normalEntry && entry[1] == op {
		return entry[2:]
	}
	return nil
}
