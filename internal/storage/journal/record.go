package journal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// Kind says what a record is to a reader.
type Kind uint8

// The kinds of record.
const (
	Ticks      Kind = iota // follows from the records before it
	Checkpoint             // stands alone
	Closing                // a checkpoint that is the last record ever
)

// Entry is a record, and who wrote it.
type Entry struct {
	Epoch protocol.Epoch
	Owner string
	Kind  Kind
	Data  []byte
}

const (
	format    = 1
	fixedSize = 35
	maxOwner  = 255
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// record is an entry with its place in the zone's history.
type record struct {
	Entry
	index  uint64 // counts a zone's records from 0, so that a missing one shows
	base   uint64 // the stream sequence of the last checkpoint; 0 in a stored checkpoint
	writer uint64 // random, so that a writer knows its own records
	seq    uint64 // the stream sequence; known once stored
}

// checkpoint is the stream sequence at which loading starts when r is the tail.
func (r record) checkpoint() uint64 {
	if r.Kind == Ticks {
		return r.base
	}
	return r.seq
}

func (r record) encode() []byte {
	b := make([]byte, 5, fixedSize+len(r.Owner)+len(r.Data))
	b[0] = format
	b = append(b, byte(r.Kind))
	b = binary.LittleEndian.AppendUint32(b, uint32(r.Epoch))
	b = binary.LittleEndian.AppendUint64(b, r.index)
	b = binary.LittleEndian.AppendUint64(b, r.base)
	b = binary.LittleEndian.AppendUint64(b, r.writer)
	b = append(b, byte(len(r.Owner)))
	b = append(append(b, r.Owner...), r.Data...)
	binary.LittleEndian.PutUint32(b[1:], crc32.Checksum(b[5:], castagnoli))
	return b
}

func decode(m stored) (record, error) {
	b := m.Data
	if len(b) > 0 && b[0] > format {
		return record{}, fmt.Errorf("record %d has format %d: %w", m.Seq, b[0], ErrFormat)
	}
	if len(b) < fixedSize || b[0] != format || Kind(b[5]) > Closing || len(b) < fixedSize+int(b[34]) ||
		binary.LittleEndian.Uint32(b[1:]) != crc32.Checksum(b[5:], castagnoli) {
		return record{}, fmt.Errorf("%w: record %d is unreadable", ErrDamaged, m.Seq)
	}
	end := fixedSize + int(b[34])
	return record{
		Entry:  Entry{Kind: Kind(b[5]), Epoch: protocol.Epoch(binary.LittleEndian.Uint32(b[6:])), Owner: string(b[fixedSize:end]), Data: b[end:]},
		index:  binary.LittleEndian.Uint64(b[10:]),
		base:   binary.LittleEndian.Uint64(b[18:]),
		writer: binary.LittleEndian.Uint64(b[26:]),
		seq:    m.Seq,
	}, nil
}
