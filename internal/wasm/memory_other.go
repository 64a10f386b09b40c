//go:build !linux || !(amd64 || arm64)

package wasm

import (
	"bytes"

	"github.com/tetratelabs/wazero/experimental"
)

// pages is the content of an image's memory, without the zeros at its end.
type pages struct{ bytes []byte }

func newPages(content []byte) *pages { return &pages{bytes.Clone(content)} }

// allocate returns the memory of a new instance, which is empty if the image is nil.
func (im *image) allocate(uint64) experimental.LinearMemory {
	if im == nil {
		return &heapMemory{}
	}
	return &heapMemory{bytes.Clone(im.memory.bytes)}
}
