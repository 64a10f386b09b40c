package replayfile

import (
	"errors"
	"hash/crc32"
	"strings"
	"testing"
)

func TestTheLargestRecordInAFile(t *testing.T) {
	data := make([]byte, 64<<20-bodyHeader+1)
	if entries, err := decoded(encoded(Block{Data: data[1:]})); err != nil || len(entries[0].Data) != len(data)-1 {
		t.Errorf("64 MiB give %v", err)
	}
	if _, err := new(Encoder).Block(Block{Data: data}); err == nil || !strings.Contains(err.Error(), "too large for a file") {
		t.Errorf("writing one byte more gives %v", err)
	}
	// A reader goes by the length, and refuses before it looks for so many bytes.
	for size, want := range map[uint32]error{64 << 20: ErrTruncated, 64<<20 + 1: ErrDamaged} {
		file := order.AppendUint32(order.AppendUint16([]byte(magic), version), size)
		if _, err := decoded(order.AppendUint32(file, crc32.Checksum(file, castagnoli))); !errors.Is(err, want) {
			t.Errorf("a length of %d gives %v", size, err)
		}
	}
}
