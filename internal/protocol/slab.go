package protocol

import "slices"

// slabSize is how many bytes share an allocation.
const slabSize = 512

// A Slab copies what is only lent. A few bytes each, its copies share a block that is freed as a whole.
type Slab struct{ block []byte }

// Copy returns a copy, which nobody may change.
func (s *Slab) Copy(data []byte) []byte {
	if len(data) > cap(s.block)-len(s.block) {
		s.block = make([]byte, 0, max(slabSize, len(data)))
	}
	start := len(s.block)
	s.block = append(s.block, data...)
	return slices.Clip(s.block[start:])
}
