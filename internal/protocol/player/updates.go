package player

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// The tags of the fields of an Update that are in every frame.
const (
	tagSkipped  = 1<<3 | byte(protowire.VarintType)
	tagUnsealed = 2<<3 | byte(protowire.VarintType)
	tagHash     = 3<<3 | byte(protowire.Fixed32Type)
	tagUnfinal  = 4<<3 | byte(protowire.VarintType)
	tagEntries  = 5<<3 | byte(protowire.BytesType)
)

// updates decodes the stream's messages. The generated code would allocate for each optional field.
type updates struct {
	last          pb.Update
	hash, unfinal uint32
	entries       protocol.Slab
}

// decode lends an Update until the next call. Its Entries, Events, Status and Notice may be kept.
func (d *updates) decode(b []byte) (*pb.Update, error) {
	u := &d.last
	for *u = (pb.Update{}); len(b) > 0; {
		v, n := uint64(0), -1
		switch value := b[1:]; b[0] {
		case tagSkipped:
			v, n = protowire.ConsumeVarint(value)
			u.Skipped = int32(protowire.DecodeZigZag(uint64(uint32(v))))
		case tagUnsealed:
			v, n = protowire.ConsumeVarint(value)
			u.Unsealed = uint32(v)
		case tagHash:
			d.hash, n = protowire.ConsumeFixed32(value)
			u.Hash = &d.hash
		case tagUnfinal:
			v, n = protowire.ConsumeVarint(value)
			d.unfinal, u.Unfinal = uint32(v), &d.unfinal
		case tagEntries:
			value, n = protowire.ConsumeBytes(value)
			u.Entries = d.entries.Copy(value)
		}
		if n < 0 {
			return u, u.UnmarshalVT(b) // which merges the rest, or says what is wrong with it
		}
		b = b[1+n:]
	}
	return u, nil
}
