package protocol_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// FuzzPieces cuts any bytes into pieces, in any order. The receiver must give the messages that are in
// those bytes, as far as they have come without a gap.
func FuzzPieces(f *testing.F) {
	f.Add([]byte("\x03abc\x00\x02de"), []byte{4, 4, 0, 2, 1, 3})
	f.Add([]byte("\x01a\xff\xff\xff\xff\x7f"), []byte{0, 9})
	f.Fuzz(func(t *testing.T, stream, cuts []byte) {
		var r protocol.StreamReceiver
		arrived, rest := make([]bool, len(stream)+1), stream
		for ; len(cuts) >= 2; cuts = cuts[2:] {
			from := min(int(cuts[0]), len(stream))
			to := min(from+int(cuts[1]), len(stream))
			r.Add(uint64(from), stream[from:to])
			for i := from; i < to; i++ {
				arrived[i] = true
			}
			whole := slices.Index(arrived, false)
			if received, _ := r.Ack(nil); received != uint64(whole) {
				t.Fatalf("%d bytes have come without a gap, and it acknowledges %d", whole, received)
			}
			for {
				size, n := binary.Uvarint(rest[:whole-(len(stream)-len(rest))])
				tooLarge := n < 0 || size > protocol.MaxMessage
				complete := !tooLarge && n > 0 && len(stream)-len(rest)+n+int(size) <= whole
				got, ok, err := r.Next()
				if ok != complete || (err != nil) != tooLarge || ok && !bytes.Equal(got, rest[n:][:size]) {
					t.Fatalf("of %q it makes %q, %t, %v", rest, got, ok, err)
				}
				if !ok {
					break
				}
				rest = rest[n+len(got):]
			}
		}
	})
}
