package schema

import (
	"bytes"
	"errors"
	"testing"

	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

func FuzzPointer(f *testing.F) {
	id := ZoneID{Match: "m", Zone: "z"}
	f.Add(id.In(MaxShards - 1).Pointer(0).Data)
	f.Add(id.In(MaxShards).Pointer(0).Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		m := streams.Message{Seq: 1, Data: data}
		shard := PointsTo(m)
		if shard == 0 {
			return
		}
		if _, err := Decode(m); shard >= MaxShards || !bytes.Equal(id.In(shard).Pointer(0).Data, data) || !errors.Is(err, ErrFormat) || Running(m) {
			t.Fatalf("%x leads to shard %d", data, shard)
		}
	})
}
