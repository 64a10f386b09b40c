package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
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
	fixedSize = 35
	// MaxOwner bounds the length of an owner's name.
	MaxOwner = 255
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Record is an entry with its place in the zone's history.
type Record struct {
	Entry
	Index  uint64 // counts a zone's records from 0, so that a missing one shows
	Base   uint64 // the stream sequence of the last checkpoint; 0 in a stored checkpoint
	Writer uint64 // random, so that a writer knows its own records
	Seq    uint64 // the stream sequence; known once stored
}

// LoadFrom is the stream sequence at which loading starts when r is the tail.
func (r Record) LoadFrom() uint64 {
	if r.Kind == Ticks {
		return r.Base
	}
	return r.Seq
}

// Follow gives r its place after a tail, whose Seq is 0 if the journal is empty.
func (r *Record) Follow(tail Record) {
	r.Index, r.Base = 0, 0
	if tail.Seq != 0 {
		r.Index = tail.Index + 1
	}
	if r.Kind == Ticks {
		r.Base = tail.LoadFrom()
	}
}

// Encode returns the record as it is stored.
func (r Record) Encode() []byte {
	b := make([]byte, 5, fixedSize+len(r.Owner)+len(r.Data))
	b[0] = Format
	b = append(b, byte(r.Kind))
	b = binary.LittleEndian.AppendUint32(b, uint32(r.Epoch))
	b = binary.LittleEndian.AppendUint64(b, r.Index)
	b = binary.LittleEndian.AppendUint64(b, r.Base)
	b = binary.LittleEndian.AppendUint64(b, r.Writer)
	b = append(b, byte(len(r.Owner)))
	b = append(append(b, r.Owner...), r.Data...)
	binary.LittleEndian.PutUint32(b[1:], crc32.Checksum(b[5:], castagnoli))
	return b
}

// Decode reads a stored record.
func Decode(m streams.Message) (Record, error) {
	b := m.Data
	if len(b) > 0 && b[0] > Format {
		return Record{}, fmt.Errorf("record %d has format %d: %w", m.Seq, b[0], ErrFormat)
	}
	if len(b) < fixedSize || b[0] != Format || Kind(b[5]) > Closing || len(b) < fixedSize+int(b[34]) ||
		binary.LittleEndian.Uint32(b[1:]) != crc32.Checksum(b[5:], castagnoli) {
		return Record{}, fmt.Errorf("%w: record %d is unreadable", ErrDamaged, m.Seq)
	}
	end := fixedSize + int(b[34])
	return Record{
		Entry:  Entry{Kind: Kind(b[5]), Epoch: protocol.Epoch(binary.LittleEndian.Uint32(b[6:])), Owner: string(b[fixedSize:end]), Data: b[end:]},
		Index:  binary.LittleEndian.Uint64(b[10:]),
		Base:   binary.LittleEndian.Uint64(b[18:]),
		Writer: binary.LittleEndian.Uint64(b[26:]),
		Seq:    m.Seq,
	}, nil
}

// Running reports whether a zone's last message, which may be none, is one that a node could go on from.
func Running(last streams.Message) bool {
	r, err := Decode(last)
	return errors.Is(err, ErrFormat) && PointsTo(last) == 0 || err == nil && r.Kind != Closing
}

// History is the end of a zone's journal. Any replica may have answered, so it can be a little stale;
// a claim then fails with ErrFenced.
type History struct {
	ID      ZoneID
	Epoch   protocol.Epoch
	Owner   string
	Closed  bool
	Records [][]byte // from the last checkpoint on
	Last    Record
	Written time.Time // when Last was, by the store's clock
}

// Earlier is a closed journal whose id a later match has taken.
type Earlier struct {
	Nonce   uint64
	Request []byte // the digest of the request that made it
	Closing uint64 // the stream sequence of its last record; known once stored
}

// Note returns the write which says that the closed journal h was e's.
func (e Earlier) Note(h *History) streams.Write {
	data := append(binary.LittleEndian.AppendUint64(nil, e.Nonce), e.Request...)
	return h.ID.Write(Reuses, Record{Entry: Entry{Kind: Closing, Data: data}, Base: h.Last.Seq}.Encode())
}
