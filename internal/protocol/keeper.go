package protocol

import "slices"

// keeperBlock is how many bytes share an allocation.
const keeperBlock = 512

// A Keeper copies what is only lent. A few bytes each, its copies share a block that is freed as a whole.
type Keeper struct{ block []byte }

// Keep returns a copy, which nobody may change.
func (k *Keeper) Keep(data []byte) []byte {
	if len(data) > cap(k.block)-len(k.block) {
		k.block = make([]byte, 0, max(keeperBlock, len(data)))
	}
	start := len(k.block)
	k.block = append(k.block, data...)
	return slices.Clip(k.block[start:])
}
