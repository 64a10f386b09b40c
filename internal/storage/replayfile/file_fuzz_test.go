package replayfile

import (
	"bytes"
	"errors"
	"hash/crc32"
	"testing"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// FuzzChecksummedBlock gets behind the checksums, which stop nearly all of FuzzFile's inputs. What is
// read must be written as the same file.
func FuzzChecksummedBlock(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x00\x01\x03a@1data"))
	f.Add([]byte("\x01\x00\x00\x00\x00\xffa"))
	f.Fuzz(func(t *testing.T, body []byte) {
		file := order.AppendUint16([]byte(magic), version)
		sum := crc32.Checksum(file, castagnoli)
		for _, part := range [][]byte{order.AppendUint32(nil, uint32(len(body))), body, make([]byte, 4)} {
			sum = crc32.Update(sum, castagnoli, part)
			file = order.AppendUint32(append(file, part...), sum)
		}
		blocks, err := decoded(file)
		if err != nil {
			if !errors.Is(err, ErrDamaged) || len(body) > bodyHeader+255 && schema.Kind(body[4]) <= Module {
				t.Fatalf("the error is %v", err)
			}
			return
		}
		if again := encoded(blocks...); !bytes.Equal(again, file) {
			t.Fatalf("% x is read as %+v, and written as % x", file, blocks, again)
		}
	})
}
