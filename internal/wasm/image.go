package wasm

import (
	"bytes"
	"strconv"

	"github.com/tickmesh/tickmesh/internal/wasm/sandbox"
)

// An image is an instance just after its start. New instances are copies of it, which saves them the start,
// and on Linux every page of memory that they do not change.
type image struct {
	memory       *pages
	size         uint32 // of the memory, in pages
	globals      []savedGlobal
	buffer, room uint32
}

type savedGlobal struct {
	name  string
	value uint64
}

// maxImage is how much larger than its code a module's image may be. A node keeps the image of every version, so
// a small file must not make a large one.
const maxImage = 4 << 20

// takeImage returns nil if the instance has more state than its memory and its globals, or more than so many bytes.
func (in *instance) takeImage(most int) *image {
	if in.module.ExportedGlobal(sandbox.ExportCopyable) == nil {
		return nil
	}
	memory, _ := in.memory.Read(0, in.memory.Size())
	used := bytes.TrimRight(memory, "\x00")
	if len(used) > most {
		return nil
	}
	im := &image{memory: newPages(used), size: uint32(len(memory) / sandbox.PageSize), buffer: in.buffer, room: in.room}
	for i := 0; ; i++ {
		name := sandbox.ExportGlobal + strconv.Itoa(i)
		g := in.module.ExportedGlobal(name)
		if g == nil {
			return im
		}
		im.globals = append(im.globals, savedGlobal{name, g.Get()})
	}
}

// restore completes an instance whose memory came from allocate.
func (im *image) restore(in *instance) {
	in.memory.Grow(im.size - in.memory.Size()/sandbox.PageSize) // the first instance grew as far
	for _, g := range im.globals {
		in.global(g.name).Set(g.value)
	}
	in.buffer, in.room = im.buffer, im.room
}

// heapMemory is an instance's memory on Go's heap. Its bytes may be longer than the instance knows yet.
type heapMemory struct{ bytes []byte }

func (h *heapMemory) Reallocate(size uint64) []byte {
	if more := int(size) - len(h.bytes); more > 0 {
		h.bytes = append(h.bytes, make([]byte, more)...)
	}
	return h.bytes[:size:size]
}

func (h *heapMemory) Free() { h.bytes = nil }
