package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"
)

// FuzzChecksummedRecord gets behind the checksum, which stops nearly all of FuzzRecord's inputs.
func FuzzChecksummedRecord(f *testing.F) {
	const checked = 5 // the format and the checksum come first
	sound := record{Entry: Entry{Epoch: 3, Owner: "owner", Kind: Checkpoint, Data: []byte("data")}, index: 4, base: 5, writer: 6}.encode()
	f.Add(sound[checked:])
	f.Fuzz(func(t *testing.T, rest []byte) {
		data := append(binary.LittleEndian.AppendUint32([]byte{sound[0]}, crc32.Checksum(rest, crc32.MakeTable(crc32.Castagnoli))), rest...)
		r, err := decode(stored{Data: data})
		if err == nil && !bytes.Equal(r.encode(), data) || err != nil && (!errors.Is(err, ErrDamaged) || bytes.Equal(data, sound)) {
			t.Fatalf("% x gives %+v, %v", data, r, err)
		}
	})
}
