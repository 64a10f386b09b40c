package protocol

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// HideSeed completes the main zone's spec of a new match. The players of a zone that replicates inputs
// learn its seed. So if other zones replicate state, it gets a one-way hash of theirs.
func HideSeed(main *pb.Spec) {
	mixed := func(z *pb.Zone) bool { return z.Scheme != nil && z.Scheme.StateReplication != main.StateReplication }
	if !slices.ContainsFunc(main.Zones, mixed) {
		return
	}
	sum := sha256.Sum256(binary.BigEndian.AppendUint64([]byte("tickmesh seed"), main.Seed))
	other := binary.BigEndian.Uint64(sum[:]) >> 11 // a JSON number holds 53 bits
	if !main.StateReplication {
		main.Seed, other = other, main.Seed
	}
	for _, z := range main.Zones {
		if mixed(z) {
			z.Seed = &other
		}
	}
}

// MatchSeed returns the seed that a match was created with, given its main zone's spec.
func MatchSeed(main *pb.Spec) uint64 {
	for _, z := range main.Zones {
		if z.Seed != nil && !main.StateReplication {
			return *z.Seed
		}
	}
	return main.Seed
}
