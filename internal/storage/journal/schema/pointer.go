package schema

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// Whatever the number of streams, a zone's subject in its home stream decides where its journal is. It holds either the
// journal or a pointer to an added stream, and a conditional append lets only one of them be first. So nodes need not
// agree on the number, and one that knows of no pointers takes them for records of a newer format and keeps off.
//
//	0x80 | shard (2) | CRC-32C of those three bytes (4)
const (
	pointerFormat = 0x80
	pointerSize   = 7
)

// Choose returns the shard for a new journal among so many, given the zone's protocol.ZoneKey. A higher count moves a
// key only to one of the added shards, so most zones stay where this says.
func Choose(key string, count int) int {
	if count <= Shards || key == protocol.QueueKey {
		return Shard(key)
	}
	// Jump consistent hashing, by Lamping and Veach.
	shard := 0
	for next, state := 0, uint64(crc32.Checksum([]byte(key), castagnoli)); next < count; {
		shard, state = next, state*2862933555777941757+1
		next = int(int64(shard+1) << 31 / int64(state>>33+1))
	}
	if shard < Shards {
		return Shard(key)
	}
	return shard
}

// Pointer returns the write that leads from a zone's home stream to where id is. It follows the pointer with a sequence
// number, or with 0 nothing.
func (id ZoneID) Pointer(after uint64) streams.Write {
	b := binary.LittleEndian.AppendUint16([]byte{pointerFormat}, uint16(id.Added))
	w := id.Home().Write(Records, binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli)))
	w.LastOf, w.LastSeq = w.Subject, after
	return w
}

// PointsTo returns the shard that a message leads to, or 0 if it is no pointer.
func PointsTo(m streams.Message) int {
	b := m.Data
	if len(b) != pointerSize || b[0] != pointerFormat || binary.LittleEndian.Uint32(b[3:]) != crc32.Checksum(b[:3], castagnoli) {
		return 0
	}
	if shard := int(binary.LittleEndian.Uint16(b[1:])); shard >= Shards && shard < MaxShards {
		return shard
	}
	return 0
}
