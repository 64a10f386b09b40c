package schema

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"

	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// FuzzChecksummedRecord gets behind the checksum, which stops nearly all of FuzzRecord's inputs.
func FuzzChecksummedRecord(f *testing.F) {
	const checked = 5 // the format and the checksum come first
	sound := Record{Entry: Entry{Epoch: 3, Owner: "owner", Kind: Checkpoint, Data: []byte("data")}, Index: 4, Base: 5, Writer: 6}.Encode()
	f.Add(sound[checked:])
	f.Fuzz(func(t *testing.T, rest []byte) {
		data := append(binary.LittleEndian.AppendUint32([]byte{sound[0]}, crc32.Checksum(rest, crc32.MakeTable(crc32.Castagnoli))), rest...)
		r, err := Decode(streams.Message{Data: data})
		if err == nil && !bytes.Equal(r.Encode(), data) || err != nil && (!errors.Is(err, ErrDamaged) || bytes.Equal(data, sound)) {
			t.Fatalf("% x gives %+v, %v", data, r, err)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add(Record{Entry: Entry{3, "owner", Checkpoint, []byte("data")}, Index: 4, Base: 5, Writer: 6}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := Decode(streams.Message{Data: data}); err == nil && !bytes.Equal(r.Encode(), data) {
			t.Fatalf("%+v", r)
		}
	})
}
